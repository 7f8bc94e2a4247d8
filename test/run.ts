// npm test [-- TIER...]: runs every tier that this machine can, and names those that it cannot.
// With --no-skip, or when tiers are named, a tier that cannot run is a failure.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { whyNoControlPlane } from './support/binaries/index.js';
import { whyNoKubeadmCluster } from './support/kubeadm/index.js';
import { whyNoVirtualMachines } from './support/kubeadm/virtual-host.js';
import { ON_OLDER_TOO } from './support/older.js';

const hub = process.env.OPENYURT_BIN_DIR ? 'the real OpenYurt binaries' : 'stand-ins for the OpenYurt binaries';

interface Tier {
  name: string;
  about: string;
  whyNot: () => Promise<string | undefined>;
  jestArgs: string[];
  /** The Jest project, if its name is not the tier's. */
  project?: string;
  kubernetes?: string;
  /** Each of these must run a test. */
  files?: string[];
  /** It runs only when it is named. */
  isOptIn?: true;
  env?: Record<string, string>;
}

/** The main paths alone, on the oldest Kubernetes that each OpenYurt line works on. */
const older = (kubernetes: string, files: string[]): Tier => ({
  name: 'older',
  about: `a selection of the integration tier, on Kubernetes ${kubernetes}`,
  whyNot: async () =>
    process.env.KUBERNETES_BIN_DIR ? 'KUBERNETES_BIN_DIR fixes the version' : whyNoControlPlane(kubernetes),
  jestArgs: [`--testNamePattern=${ON_OLDER_TOO}`, '--maxWorkers=2'],
  files: files.map((file) => `test/integration/${file}.test.ts`),
  project: 'integration',
  kubernetes,
});

const TIERS: Tier[] = [
  { name: 'unit', about: 'no cluster', whyNot: async () => undefined, jestArgs: [] },
  {
    name: 'integration',
    about: 'real control plane, simulated kubelets',
    whyNot: whyNoControlPlane,
    // These tests mostly wait, so more of them than cores is quicker.
    jestArgs: ['--maxWorkers=3'],
  },
  older('1.18', ['old-line', 'pods']),
  older('1.22', ['convert']),
  { name: 'e2e', about: `real kubeadm cluster, ${hub}`, whyNot: whyNoKubeadmCluster, jestArgs: ['--maxWorkers=3'] },
  // It runs alone, since its tills keep a core busy, and the tier before has deadlines to meet.
  { name: 'shop', about: `a site through outages, ${hub}`, whyNot: whyNoKubeadmCluster, jestArgs: [] },
  {
    name: 'vm',
    about: `power cuts of virtual machines, ${hub}`,
    whyNot: whyNoVirtualMachines,
    jestArgs: ['--runInBand', '--testTimeout=3600000'],
    isOptIn: true,
    env: { YURTCTL_SLOWNESS: '6' },
  },
];

interface JestResults {
  testResults: { name: string; assertionResults: { status: string }[] }[];
}

const ranATest = ({ testResults }: JestResults, file: string) =>
  testResults.some(
    ({ name, assertionResults }) =>
      name.endsWith(file) && assertionResults.some(({ status }) => ['passed', 'failed'].includes(status)),
  );

// The tests' clusters are small, so their Go programs may spend memory to save the time of collecting garbage.
process.env.GOGC ??= '400';

const args = process.argv.slice(2);
const named = TIERS.filter(({ name }) => args.includes(name));
const jestArgs = args.filter((arg) => arg !== '--no-skip' && !named.some(({ name }) => name === arg));
const maySkip = named.length === 0 && !args.includes('--no-skip');

const scratch = mkdtempSync(join(tmpdir(), 'yurtctl-results-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));
const summary: string[] = [];
const total = { passed: 0, failed: 0 };

for (const tier of named.length > 0 ? named : TIERS.filter(({ isOptIn }) => !isOptIn)) {
  const whyNot = await tier.whyNot();
  if (whyNot) {
    summary.push(`${tier.name}: ${maySkip ? 'SKIPPED' : 'CANNOT RUN'}, because ${whyNot}`);
    if (!maySkip) process.exitCode = 1;
    continue;
  }
  const outputFile = join(scratch, `${tier.name}.json`);
  const startedAt = Date.now();
  const { status, signal } = spawnSync(
    'npm',
    [
      'run',
      '--silent',
      'jest',
      '--',
      ...jestArgs,
      ...(tier.files ?? []),
      ...tier.jestArgs,
      '--json',
      `--outputFile=${outputFile}`,
      '--selectProjects',
      tier.project ?? tier.name,
    ],
    {
      stdio: 'inherit',
      env: { ...process.env, ...tier.env, ...(tier.kubernetes && { KUBERNETES_VERSION: tier.kubernetes }) },
    },
  );
  if (signal) process.exit(130);
  if (status !== 0) process.exitCode = 1;
  const results = JSON.parse(readFileSync(outputFile, 'utf8'));
  const failed = results.numFailedTests + results.numRuntimeErrorTestSuites;
  total.passed += results.numPassedTests;
  total.failed += failed;
  const seconds = Math.round((Date.now() - startedAt) / 1000);
  const notRun = results.numPendingTests > 0 ? `, ${results.numPendingTests} not run` : '';
  summary.push(
    `${tier.name} (${tier.about}): ${results.numPassedTests} of ${results.numPassedTests + failed} in ${seconds} s${notRun}`,
  );
  for (const file of (tier.files ?? []).filter((file) => !ranATest(results, file))) {
    summary.push(`${tier.name}: FAILED, because ${file} ran no test. Put ON_OLDER_TOO in the title of one.`);
    process.exitCode = 1;
  }
}

console.log(`\n${summary.join('\n')}\n${total.passed} passed, ${total.failed} failed`);
