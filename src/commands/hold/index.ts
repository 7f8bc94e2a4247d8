import type { Command } from '../../cli/command.js';
import { showChange } from '../../cli/context.js';
import { changeHolds } from '../../cluster/nodes/holds.js';
import { changeCluster, type Plan, type Session } from '../../engine/change-cluster.js';
import { gatherFacts } from '../../engine/facts.js';
import { HOLD_REASON, placeHold } from '../../engine/nodes/holding.js';
import { isNarrowed, NODES_GO_IN_FLAGS, PLAN_FLAGS, SELECTION_FLAGS } from '../../engine/options.js';
import { usageError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import { toggle } from '../../flags/flag.js';
import { unlessStatus } from '../../kube/api-error.js';
import { cancelJobs } from './cancel.js';
import { type HoldOptions, planHold, planUnhold } from './plan.js';

const FLAGS = {
  ...SELECTION_FLAGS,
  edgeNodes: { ...SELECTION_FLAGS.edgeNodes, shownDefault: undefined },
  fleet: toggle('fleet', 'Hold every worker, those that join later too'),
  reason: HOLD_REASON,
  ...PLAN_FLAGS,
};

const CHOOSE = 'Choose nodes with --in-pool, --edge-nodes or -l, or give --fleet.';

export const holdCommand: Command = {
  name: 'hold',
  summary: 'Keep runs from changing some nodes, until unhold',
  note: 'It stops a run that is at work too. A later run still changes a held node that its --edge-nodes names. A held pool holds the nodes that come to it later.',
  groups: { Options: FLAGS },
  examples: [
    ['--in-pool store-7 --reason INC-4411', 'Leave one site as it is'],
    ['--fleet --reason stocktaking', 'Freeze all of them'],
  ],
  strayHint: NODES_GO_IN_FLAGS,
  run(call) {
    const options = holdOptions(call.args);
    const { reason, fleet } = options;
    if (!fleet && !isNarrowed(options)) throw usageError('hold needs a selection', CHOOSE);
    if (reason === undefined) throw usageError('hold needs --reason', 'Say why, for whoever finds these nodes held.');
    return showChange(call, (context) =>
      changeCluster(context, {
        command: 'hold',
        needsNoLock: true,
        options,
        observe: ({ reader }) => gatherFacts(reader, options),
        plan: (facts) => planHold(facts, options, reason),
        async apply(plan, session) {
          if (plan.hold) await placeHold(session, plan.hold);
          reportDone(plan, session, 'held');
          await unlessStatus(cancelJobs(session, new Set(plan.planSummary.nodes.map(({ name }) => name))), 403);
        },
      }),
    );
  },
};

export const unholdCommand: Command = {
  name: 'unhold',
  summary: 'End the holds on some nodes',
  note: 'It changes no host. The next convert does what the holds kept it from.',
  groups: {
    Options: {
      ...FLAGS,
      fleet: { ...FLAGS.fleet, describe: 'End the holds on the whole fleet, and leave those on single sites' },
      reason: { ...HOLD_REASON, describe: 'End only the holds that have this reason' },
    },
  },
  examples: [
    ['--in-pool store-7', 'Let one site catch up'],
    ['--reason stocktaking', 'End that hold, and leave the others'],
  ],
  strayHint: NODES_GO_IN_FLAGS,
  run(call) {
    const options = holdOptions(call.args);
    if (!options.fleet && !isNarrowed(options) && options.reason === undefined)
      throw usageError('unhold needs a selection, or --reason', CHOOSE);
    return showChange(call, (context) =>
      changeCluster(context, {
        command: 'unhold',
        needsNoLock: true,
        options,
        observe: ({ reader }) => gatherFacts(reader, options),
        plan: (facts) => planUnhold(facts, options),
        async apply(plan, session) {
          await changeHolds(session.client, plan.before, plan.holds);
          reportDone(plan, session, 'unheld');
        },
      }),
    );
  },
};

function holdOptions(args: Arguments): HoldOptions {
  const options = args.readAll(FLAGS);
  if (options.fleet && isNarrowed(options)) throw usageError('--fleet takes no selection', 'Give only one of them.');
  return options;
}

function reportDone({ planSummary }: Plan, { report }: Session, state: 'held' | 'unheld'): void {
  for (const node of planSummary.nodes) if (node.state === 'planned') report.setNode({ ...node, state });
}
