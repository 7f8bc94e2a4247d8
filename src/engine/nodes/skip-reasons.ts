import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { commandForNodes, type Repairable, repairable } from '../../cluster/nodes/repairs.js';
import { matchesNode } from '../../cluster/pods/placement.js';
import { type PodInfo, podName } from '../../cluster/pods/pods.js';
import { EDGE_LABEL } from '../../releases/keys.js';
import type { Problem } from '../../results.js';
import { shellLine, shortList } from '../../text.js';

export const NOT_READY: Problem = {
  reason: 'NotReady',
  message: 'the node is not Ready',
  hint: 'Run the same command again when it is back. With --skip-unready this is no failure.',
};

export const NOT_LINUX: Problem = {
  reason: 'NotLinux',
  message: 'YurtHub runs only on Linux',
  hint: 'Nothing needs doing.',
};

export const AWAITS_PILOT: Problem = {
  reason: 'AwaitsPilot',
  message: 'the conversion is still being piloted on other nodes',
  hint: 'Add it with `yurtctl convert --pilot --edge-nodes NODE`, or convert all with `yurtctl pilot promote`.',
};

export const HELD = 'Held';
export const OUTSIDE_WINDOW = 'OutsideWindow';

export const YIELDED: Problem = {
  reason: 'Yielded',
  message: 'the run stopped, or let another go first',
  hint: 'Run the same command again.',
};

export const NO_POOL: Problem = {
  reason: 'NoPool',
  message: 'its pool label is missing, or is not a valid pool name',
  hint: 'Label it, then run the same command again.',
};

export function withoutPool(node: string): Problem {
  const command = shellLine('yurtctl', 'convert', '--edge-nodes', node, '--node-pool', 'unassigned');
  return { ...NO_POOL, hint: `Label it, or give it a pool by running \`${command}\`.` };
}

export const REVERTED_MEANWHILE: Problem = {
  reason: 'RevertedMeanwhile',
  message: 'someone reverted it, or its pool, during this run',
  hint: 'To convert it after all, run the same command again.',
};

export const CONVERTED_MEANWHILE: Problem = {
  reason: 'ConvertedMeanwhile',
  message: 'it was reverted, but someone has converted it again',
  hint: 'To revert it for good, run the same command again with --hold.',
};

export const HOLD_ENDED: Problem = {
  reason: 'HoldEnded',
  message: "someone ended this run's hold on it",
  hint: 'To revert it after all, run the same command again.',
};

export const [REJECTED, CANARY_SILENT] = ['Rejected', 'CanarySilent'];
/** The skip reasons that come from a canary trial. Only an operator, or the canary's return, clears them. */
export const TRIAL_SKIP_REASONS = [REJECTED, CANARY_SILENT];

/** Whether waiting alone clears this skip reason. --skip-unready makes such a skip no failure. */
export function clearsByWaiting(reason = ''): boolean {
  return reason === NOT_READY.reason || reason === OUTSIDE_WINDOW;
}

/** Whether this skip reason is an operator's decision, in which case the skip is no failure. */
export function isDecision(reason: string): boolean {
  return [HELD, AWAITS_PILOT.reason, REVERTED_MEANWHILE.reason, HOLD_ENDED.reason].includes(reason);
}

/** For an edge node in which revert recognizes no known tool's conversion. */
export const UNKNOWN_CONVERSION: Problem = {
  reason: 'ForeignConversion',
  message: `it has the label ${EDGE_LABEL}=true, but yurtctl did not convert it`,
  hint: 'Revert it with the tool that converted it. If the node has no hub, remove the label.',
};

export function foreignConversion(node: string): Repairable {
  const remedy = 'If the node has no hub, remove the label. Otherwise undo the other conversion:';
  return repairable(node, UNKNOWN_CONVERSION, remedy, commandForNodes('revert'));
}

/** Why a servant could not run on this node, or could not restart its kubelet without harm. */
export function skipReasonOf(node: NodeInfo, pods: readonly PodInfo[]): Problem | undefined {
  if (!node.ready) return NOT_READY;
  const live = pods.filter(({ finished }) => !finished);
  if (live.length >= node.maxPods) {
    return {
      reason: 'NodeFull',
      message: `all of its ${node.maxPods} pod slots are taken, and the servant needs one`,
      hint: 'Move a pod off the node, then run the same command again.',
    };
  }
  const doomed = live.filter((pod) => !pod.terminating && !matchesNode(pod, node));
  if (doomed.length === 0) return undefined;
  return {
    reason: 'PodWouldBeRejected',
    message: `a restarted kubelet would kill ${shortList(doomed.map(podName))}, whose node selector no longer matches`,
    hint: "Restore the node's labels or move those pods, then run the same command again.",
  };
}
