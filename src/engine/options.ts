import { usageError } from '../errors.js';
import { PREFLIGHT_CHECK_NAMES } from '../findings/check.js';
import type { Arguments } from '../flags/arguments.js';
import { type Extras, type Flag, list, notEmpty, toggle, value, type Values, withDefault } from '../flags/flag.js';
import { ANY_TEXT, anyOf, duration, oneOf, SPAN } from '../flags/forms.js';
import type { Settings } from '../settings/core.js';
import { POOL_NAME } from '../settings/nodes.js';
import { RESTART_MODES } from './nodes/restarts.js';
import type { FailureBudget } from './pace/failure-budget.js';
import { RECORDED_FLAGS } from './pace/flags.js';
import { NO_PACE, type Pace, type Paced, pacedBy, type PaceFlags, paceFlagsIn } from './pace/recorded.js';
import type { RolloutState } from './pace/rollout-state.js';
import { readSettings } from './settings.js';

export const NODES_GO_IN_FLAGS = 'Nodes go in flags, separated by commas. ';
const EVERY_NODE = 'Give it a value, or leave it out to act on every node.';

const { windows, canary, canaryWaitMs, concurrency, maxPerPool, maxFailures, jobTimeoutMs } = RECORDED_FLAGS;

/** A flag that lists nodes. An empty value is refused, so that it cannot widen a run to the whole fleet. */
export function nodeList(name: string, describe: string, extras: Extras): Flag<string[] | undefined> {
  return notEmpty(list(name, describe, ANY_TEXT, extras), EVERY_NODE);
}

export const SELECTION_FLAGS = {
  edgeNodes: nodeList('edge-nodes', 'Act only on these nodes', { shownDefault: 'all but the cloud nodes' }),
  selector: notEmpty(
    value('selector', 'Act only on nodes that match this label selector', ANY_TEXT, { alias: 'l' }),
    EVERY_NODE,
  ),
  inPools: notEmpty(list('in-pool', 'Act only on the nodes of these pools', POOL_NAME), EVERY_NODE),
};
export type Selection = Partial<Values<typeof SELECTION_FLAGS>>;

/** The selection flags, worded for a read-only command. */
export const VIEW_SELECTION_FLAGS = {
  edgeNodes: { ...SELECTION_FLAGS.edgeNodes, describe: 'Show only these nodes', shownDefault: undefined },
  selector: { ...SELECTION_FLAGS.selector, describe: 'Show only nodes that match this label selector' },
  inPools: { ...SELECTION_FLAGS.inPools, describe: 'Show only the nodes of these pools' },
};

export function isNarrowed({ edgeNodes, selector, inPools }: Selection): boolean {
  return [edgeNodes, selector, inPools].some((flag) => flag !== undefined);
}

export const PLAN_FLAGS = {
  dryRun: toggle('dry-run', 'Print the plan and write nothing'),
  yes: toggle('yes', 'Do not ask for confirmation, which is asked only on a terminal', { alias: 'y' }),
};

export const ROLLOUT_FLAGS = {
  ...PLAN_FLAGS,
  canary,
  concurrency,
  maxFailures,
  jobTimeoutMs,
  readyTimeoutMs: withDefault(
    '5m',
    value('wait-ready-timeout', 'Time limit for the shared components', duration(1000)),
  ),
  restartPods: value(
    'restart-pods',
    'Which pods to restart so that they use the new path: system, all or none',
    oneOf(RESTART_MODES),
    { shownDefault: 'system' },
  ),
  skipUnready: toggle('skip-unready', 'Exit 0 even if NotReady nodes were left alone'),
  ignoredChecks: withDefault(
    '',
    list(
      'ignore-preflight-errors',
      'Names of checks whose errors become warnings, or all',
      anyOf([...PREFLIGHT_CHECK_NAMES, 'all']),
    ),
  ),
};

export const PACE_FLAGS = {
  followMs: value(
    'follow',
    'Wait this long for nodes that are offline or outside their window, such as 8h or 7d',
    SPAN,
  ),
  windows,
  maxPerPool,
  canaryWaitMs,
};

export const DETAILED_EXIT_CODE = toggle('detailed-exitcode', 'With --dry-run, exit 3 if there is something to change');

/** The options of a run that sends servants to nodes. */
export interface RunOptions extends Values<typeof SELECTION_FLAGS>, Values<typeof ROLLOUT_FLAGS>, Paced {
  followMs?: number;
  /** Only the settings that the command line gives. */
  settings: Partial<Settings>;
  /** Only the pace flags that the command line gives. `withPace` adds the recorded ones to the other options. */
  typedPace: PaceFlags;
  /** Ignore the maintenance windows, for a plan that is only displayed. */
  ignoresWindows?: boolean;
  /** Shared by all the rollouts of the run. */
  failureBudget?: FailureBudget;
  /** What the earlier passes of --follow have done. */
  rolloutState?: RolloutState;
}

export function runOptions(args: Arguments): RunOptions {
  const options = args.readAll({ ...SELECTION_FLAGS, ...ROLLOUT_FLAGS, followMs: PACE_FLAGS.followMs });
  if (args.read(DETAILED_EXIT_CODE) && !options.dryRun)
    throw usageError('--detailed-exitcode is for a dry run', 'Add --dry-run, or leave it out.');
  const typedPace = paceFlagsIn(args);
  return { ...options, ...pacedBy(NO_PACE, typedPace), typedPace, settings: readSettings(args) };
}

export function withPace<O extends RunOptions>(options: O, recorded: Pace | undefined): O {
  const { schedule, ...paced } = pacedBy(recorded, options.typedPace);
  return { ...options, ...paced, schedule: options.ignoresWindows ? undefined : schedule };
}
