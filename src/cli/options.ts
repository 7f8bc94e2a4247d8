import { CHECK_NAMES } from '../checks/check.js';
import type { NodeFilter } from '../commands/nodes/read.js';
import type { FailureBudget } from '../engine/nodes/rollout.js';
import { usageError } from '../errors.js';
import type { Arguments } from '../flags/arguments.js';
import { isObjectName, isPoolName, POOL_NAME_RULE } from '../names.js';
import {
  type AutonomyOptions,
  type ConvertOptions,
  RESTART_MODES,
  type RevertOptions,
  type RunOptions,
} from '../plan/options.js';
import { quoted } from '../text.js';
import { readAutonomy, readSettings } from './settings.js';

const FIVE_MINUTES_MS = 300_000;
const CHECKS: readonly string[] = [...CHECK_NAMES, 'all'];

export function nodeFilter(args: Arguments): NodeFilter {
  const [name] = args.words;
  if (name !== undefined && !isObjectName(name)) {
    throw usageError(`${quoted(name)} is not the name of a node`, 'Give one name, or filter with -l or --node-pool.');
  }
  const pool = args.text('node-pool', { test: isPoolName, hint: POOL_NAME_RULE });
  return { name, selector: runOptions(args).selector, pool };
}

function runOptions(args: Arguments): RunOptions {
  const selector = args.text('selector');
  if (selector?.trim() === '') throw emptyFlag('selector');
  return { dryRun: args.toggle('dry-run') ?? false, yes: args.toggle('yes') ?? false, selector };
}

export function revertOptions(args: Arguments): RevertOptions {
  const knownCheck = { test: (name: string) => CHECKS.includes(name), hint: `Use any of: ${CHECKS.join(', ')}.` };
  return {
    ...runOptions(args),
    edgeNodes: nodeList(args, 'edge-nodes'),
    canary: args.integer('canary', 0) ?? 1,
    concurrency: args.integer('concurrency', 1) ?? 50,
    maxFailures: failureBudget(args),
    jobTimeoutMs: args.duration('wait-servant-job-timeout', 1000) ?? FIVE_MINUTES_MS,
    readyTimeoutMs: args.duration('wait-ready-timeout', 1000) ?? FIVE_MINUTES_MS,
    restartPods: args.choice('restart-pods', RESTART_MODES),
    skipUnready: args.toggle('skip-unready') ?? false,
    ignoredChecks: args.list('ignore-preflight-errors', knownCheck) ?? [],
    settings: readSettings(args),
  };
}

export function convertOptions(args: Arguments): ConvertOptions {
  const options = revertOptions(args);
  const autonomousNodes = args.list('autonomous-nodes');
  return {
    ...options,
    cloudNodes: args.list('cloud-nodes') ?? [],
    // The Go yurtctl reads an empty list as "not given", and scripts rely on that.
    autonomousNodes: autonomousNodes?.length ? autonomousNodes : undefined,
  };
}

export function autonomyOptions(args: Arguments): AutonomyOptions {
  return { ...runOptions(args), autonomousNodes: nodeList(args, 'autonomous-nodes'), autonomy: readAutonomy(args) };
}

/** An empty list is most likely an unset shell variable, and must not widen a run to the whole fleet. */
function nodeList(args: Arguments, name: string): string[] | undefined {
  const names = args.list(name);
  if (names?.length === 0) throw emptyFlag(name);
  return names;
}

function emptyFlag(name: string): Error {
  return usageError(`--${name} is empty`, 'Give it a value, or leave it out to act on every node.');
}

function failureBudget(args: Arguments): FailureBudget {
  const test = (text: string): boolean => /^(\d{1,9}|(100|\d{1,2}(\.\d+)?)%)$/.test(text);
  const text =
    args.text('max-failures', { test, hint: 'Give a number of nodes, such as 3, or a share, such as 10%.' }) ?? '10%';
  return text.endsWith('%') ? { percent: parseFloat(text) } : { nodes: Number(text) };
}
