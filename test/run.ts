// npm test [-- [--full] [--sample] [--no-skip] [TIER...] [JEST ARGUMENT...]]
// By itself it runs the main paths. With --full, a tier or an argument for Jest, it chooses among all the files.
// With --sample it runs one of each group of the longest files, by the seed.
// It names the tiers that this machine cannot run. With --no-skip, or when tiers are named, that is a failure.
import { basename } from 'node:path';
import build from './support/build.js';
import { listFiles, type Outcome, runFiles } from './support/runner/jest.js';
import { nameOf, priorityOf } from './support/runner/order.js';
import { limitsOfThisMachine, Queue } from './support/runner/queue.js';
import { unsampled } from './support/runner/sample.js';
import { type Tier, TIERS } from './support/runner/tiers.js';
import { sweepSeed } from './support/sweep.js';

const OWN_FLAGS = ['--full', '--sample', '--no-skip'];

const args = process.argv.slice(2);
const named = TIERS.filter(({ name }) => args.includes(name));
const jestArgs = args.filter((arg) => !OWN_FLAGS.includes(arg) && !named.some(({ name }) => name === arg));
const isQuick = args.every((arg) => arg === '--no-skip');
const maySkip = named.length === 0 && !args.includes('--no-skip');

// The tests' Go programs are small and many. Collecting garbage seldom, and on one thread, saves much of their CPU time.
process.env.GOGC ??= '400';
process.env.GOMAXPROCS ??= '1';
// Chosen once, so that a commit in mid-run changes no sample.
process.env.YURTCTL_SEED = sweepSeed();

const leftOutOfSample = args.includes('--sample') ? unsampled() : [];

interface Selection {
  tier: Tier;
  files: string[];
  /** How many more files --full would run. */
  leftOut: number;
}

async function select(tier: Tier): Promise<Selection> {
  const among = (files: string[], names: string[]) => {
    const chosen = files.filter((file) => names.includes(basename(nameOf(file))));
    if (jestArgs.length === 0 && chosen.length < names.length)
      throw new Error(`The tier ${tier.name} names a file that is gone, one of ${names.join(', ')}`);
    return chosen;
  };
  const listed = (await listFiles(tier, jestArgs)).filter((file) => !leftOutOfSample.includes(nameOf(file)));
  const all = tier.files ? among(listed, tier.files) : listed;
  const files = isQuick && tier.quick !== 'all' ? among(all, tier.quick) : all;
  return { tier, files, leftOut: all.length - files.length };
}

const jobsOf = ({ tier, files }: Selection) => (tier.isOneJob ? [files] : files.map((file) => [file]));

const tiers = named.length > 0 ? named : TIERS.filter(({ isOptIn }) => !isOptIn);
const selections = await Promise.all(tiers.map(select));
const chosen = selections.filter(({ files }) => files.length > 0);
if (chosen.length === 0) {
  console.error(`No test file matches ${args.join(' ')}`);
  process.exit(1);
}

const limits = limitsOfThisMachine();
const queue = new Queue(limits);
// Jest's own output can go straight to the terminal only while no other job writes there.
const isLive = limits.jobs === 1 || chosen.flatMap(jobsOf).length === 1;
const outcomes: (Outcome & { title: string })[] = [];

async function runJob(tier: Tier, files: string[]): Promise<Outcome> {
  const version = tier.env?.KUBERNETES_VERSION;
  const title = tier.isOneJob ? tier.name : nameOf(files[0]) + (version ? ` on Kubernetes ${version}` : '');
  const isWatched = isLive || tier.load === 'whole machine';
  const outcome = { title, ...(await runFiles(tier, files, jestArgs, isWatched)) };
  if (tier.files && outcome.passed + outcome.failed === 0) {
    outcome.output += `${title} ran no test. Put ON_OLDER_TOO in the title of one.\n`;
    outcome.isSuccess = false;
  }
  if (!outcome.isSuccess) process.exitCode = 1;
  if (!outcome.isSuccess || args.includes('--verbose')) process.stdout.write(outcome.output);
  console.log(`${outcome.isSuccess ? 'PASS' : 'FAIL'} ${title} (${outcome.seconds} s)`);
  outcomes.push(outcome);
  return outcome;
}

const sum = (counted: Outcome[], count: 'passed' | 'failed' | 'notRun') =>
  counted.reduce((total, outcome) => total + outcome[count], 0);

/** Gives the tier's line of the summary. */
async function runTier(selection: Selection): Promise<string> {
  const { tier } = selection;
  const prepared = tier.prepare();
  const runIfAble = async (files: string[]) => ((await prepared) ? [] : [await runJob(tier, files)]);
  const enqueue = (files: string[]) =>
    queue.run(tier.load, priorityOf(tier, files[0]), prepared, () => runIfAble(files));
  const own = (await Promise.all(jobsOf(selection).map(enqueue))).flat();
  const whyNot = await prepared;
  if (whyNot) {
    if (!maySkip) process.exitCode = 1;
    return `${tier.name}: ${maySkip ? 'SKIPPED' : 'CANNOT RUN'}, because ${whyNot}`;
  }
  const [passed, failed, notRun] = [sum(own, 'passed'), sum(own, 'failed'), sum(own, 'notRun')];
  return `${tier.name} (${tier.about}): ${passed} of ${passed + failed}${notRun > 0 ? `, ${notRun} not run` : ''}`;
}

build();
const summary = await Promise.all(chosen.map(runTier));

console.log('');
for (const { seconds, title, isSuccess } of outcomes.toSorted((a, b) => b.seconds - a.seconds))
  console.log(`${String(seconds).padStart(5)} s  ${title}${isSuccess ? '' : '  FAILED'}`);
console.log(`\n${summary.join('\n')}`);
if (isQuick) {
  console.log('\n`npm test -- --full` adds:');
  for (const { tier, leftOut } of selections.filter(({ leftOut }) => leftOut > 0))
    console.log(`  ${leftOut} ${leftOut === 1 ? 'file' : 'files'} of ${tier.name} (${tier.about})`);
}
if (leftOutOfSample.length > 0) console.log(`\n--sample left out ${leftOutOfSample.join(', ')}`);
// Last, since a log may be cut to its end.
for (const { title, cause } of outcomes.filter(({ isSuccess }) => !isSuccess))
  console.log(`\nFAILED ${title}: ${cause}`);
const totals = `${sum(outcomes, 'passed')} passed, ${sum(outcomes, 'failed')} failed`;
console.log(`\n${totals} in ${Math.round(process.uptime())} s, with YURTCTL_SEED=${process.env.YURTCTL_SEED}`);
