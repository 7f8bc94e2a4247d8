import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import type { Json } from '../control-plane/index.js';
import { mustRun } from '../run.js';
import { ROOT } from '../yurtctl.js';
import type { Tier } from './tiers.js';

export interface Outcome {
  isSuccess: boolean;
  passed: number;
  failed: number;
  notRun: number;
  seconds: number;
  /** Empty if it went to the terminal. */
  output: string;
  /** The gist of its first failure. */
  cause: string;
}

const JEST = [
  '--experimental-vm-modules',
  '--disable-warning=ExperimentalWarning',
  `${ROOT}node_modules/jest/bin/jest.js`,
];

const scratch = mkdtempSync(join(tmpdir(), 'yurtctl-results-'));
const running = new Set<ChildProcess>();
let runs = 0;

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const)
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
process.on('exit', () => {
  for (const { pid } of running) process.kill(-pid!, 'SIGTERM');
  rmSync(scratch, { recursive: true, force: true });
});

const commandLine = (tier: Tier, args: string[]) => [
  ...JEST,
  ...args,
  ...(tier.jestArgs ?? []),
  '--json',
  `--selectProjects=${tier.project ?? tier.name}`,
];

/** The paths of the files in the tier's project that these arguments select. */
export async function listFiles(tier: Tier, args: string[]): Promise<string[]> {
  return JSON.parse(await mustRun(process.execPath, [...commandLine(tier, args), '--listTests'], { cwd: ROOT }));
}

/** Runs these files in one Jest process. The bundle must have been built. */
export async function runFiles(tier: Tier, files: string[], args: string[], isLive: boolean): Promise<Outcome> {
  const outputFile = join(scratch, `${++runs}.json`);
  // A failed test may leave a timer or a socket behind, which must not hold up the run.
  const own = [
    '--runInBand',
    '--forceExit',
    `--outputFile=${outputFile}`,
    ...files.map((file) => `--testMatch=${file}`),
  ];
  const startedAt = Date.now();
  const child = spawn(process.execPath, [...commandLine(tier, args), ...own], {
    cwd: ROOT,
    env: { ...process.env, ...tier.env, YURTCTL_IS_BUILT: 'yes' },
    stdio: isLive ? ['ignore', 'inherit', 'inherit'] : ['ignore', 'pipe', 'pipe'],
    // Linux shares a busy CPU out by session, so with one each no file starves another.
    detached: true,
  });
  running.add(child);
  child.on('exit', () => running.delete(child));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream?.setEncoding('utf8').on('data', (text) => (output += text));
  const [code, signal] = await once(child, 'close');
  const seconds = Math.round((Date.now() - startedAt) / 1000);

  const report = await readFile(outputFile, 'utf8').then(JSON.parse, () => undefined);
  if (!report) {
    output += `Jest ended with ${signal ?? `exit code ${code}`}, and wrote no report.\n`;
    return { isSuccess: false, passed: 0, failed: 1, notRun: 0, seconds, output, cause: gistOf(output) };
  }
  const failed = report.numFailedTests + report.numRuntimeErrorTestSuites;
  const counts = { passed: report.numPassedTests, failed, notRun: report.numPendingTests };
  const failures = report.testResults.flatMap(({ assertionResults, message }: Json) => [
    ...assertionResults.flatMap(({ title, failureMessages }: Json) =>
      failureMessages.map((text: string) => `${title}\n${text}`),
    ),
    message,
  ]);
  return { isSuccess: code === 0, ...counts, seconds, output, cause: gistOf(failures.find(Boolean) ?? '') };
}

/** yurtctl's output ends with its error, and a failed expectation begins with its own. */
function gistOf(message: string): string {
  const lines = stripVTControlCharacters(message)
    .split('\n')
    .filter((line) => line.trim() && !/^\s+at (?!.*\.test\.ts)/.test(line))
    .map((line) => line.slice(0, 300));
  return (lines.length > 20 ? [...lines.slice(0, 8), '...', ...lines.slice(-12)] : lines).join('\n');
}
