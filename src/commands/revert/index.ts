import type { Command } from '../../cli/command.js';
import { showChange } from '../../cli/context.js';
import type { Conclusion } from '../../engine/change-cluster.js';
import type { Context } from '../../engine/connect.js';
import {
  DETAILED_EXIT_CODE,
  NODES_GO_IN_FLAGS,
  PACE_FLAGS,
  ROLLOUT_FLAGS,
  SELECTION_FLAGS,
} from '../../engine/options.js';
import { changeNodes } from '../../engine/pace/follow.js';
import { COMPONENT_SETTINGS } from '../../settings/components.js';
import { IMAGE_FLAGS, IMAGE_SETTINGS } from '../../settings/images.js';
import { applyRevert } from './apply.js';
import { observeForRevert } from './observe.js';
import { HOLD_FLAGS, type RevertOptions, revertOptions } from './options.js';
import { planRevert } from './plan.js';

const IMAGE_GROUP = {
  yurthub: {
    ...IMAGE_FLAGS.yurthub,
    describe: 'Image in which the servant runs',
    shownDefault: 'the one that converted the node',
  },
  imageRegistry: { ...IMAGE_SETTINGS.imageRegistry, shownDefault: 'as recorded' },
  imagePullSecret: COMPONENT_SETTINGS.imagePullSecret,
};

export const revertCommand: Command = {
  name: 'revert',
  summary: 'Turn the cluster, or some of its nodes, back into plain Kubernetes',
  note: 'With a selection, the shared components stay, and its nodes are held until a convert selects them.',
  groups: {
    Nodes: { ...SELECTION_FLAGS, ...HOLD_FLAGS },
    Images: IMAGE_GROUP,
    Rollout: { ...ROLLOUT_FLAGS, DETAILED_EXIT_CODE },
    Pace: PACE_FLAGS,
  },
  examples: [
    ['--dry-run', 'Show what would change, and which pods would restart'],
    ['--edge-nodes shop-17', 'Revert one node'],
    ['--in-pool store-7 --hold --reason INC-4411', 'Revert one site, and keep it so'],
    ['--yes', 'Revert everything without being asked'],
  ],
  moreFormats: ['junit'],
  strayHint: NODES_GO_IN_FLAGS,
  run: (call) => showChange(call, (context) => revert(context, revertOptions(call.args))),
};

function revert(context: Context, typed: RevertOptions): Promise<Conclusion> {
  return changeNodes(context, typed, (options, podCache) => ({
    command: 'revert',
    options,
    isHeldAFailure: true,
    observe: (cluster) => observeForRevert(cluster, options, podCache),
    plan: (observed) => planRevert(observed),
    apply: (plan, session) => applyRevert(plan, session, podCache),
  }));
}
