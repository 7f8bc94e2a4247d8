import type { Pod } from '../../kube/types.js';

export const PULL_FAILURES = ['ErrImagePull', 'ImagePullBackOff', 'ErrImageNeverPull', 'InvalidImageName'];
const ORDINARY_WAITS = ['ContainerCreating', 'PodInitializing'];

export interface Trouble {
  reason: string;
  message: string;
}

/** Why a pod is not running, where its status gives a cause. */
export function troubleOf({ status }: Pod): Trouble | undefined {
  const unscheduled = status?.conditions?.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  if (unscheduled) return { reason: unscheduled.reason ?? 'Unschedulable', message: unscheduled.message ?? '' };
  for (const { state, lastState } of [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]) {
    const { reason, message = '' } = state?.waiting ?? {};
    if (reason === undefined || ORDINARY_WAITS.includes(reason)) continue;
    return { reason, message: lastLineOf(lastState?.terminated?.message) || message };
  }
  return undefined;
}

/** Whether the pod is stuck until someone acts. A crash may pass by itself, and so may the wait for a preempted pod. */
export function cannotStart(pod: Pod): boolean {
  const { reason = '' } = troubleOf(pod) ?? {};
  if (reason === 'Unschedulable') return !pod.status?.nominatedNodeName;
  return [...PULL_FAILURES, 'CreateContainerConfigError'].includes(reason);
}

export function isReady({ status }: Pod): boolean {
  return status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
}

/** Says why an unready pod is not ready. */
export function describeTrouble(pod: Pod): string {
  const trouble = troubleOf(pod);
  if (trouble) return `${trouble.reason}: ${trouble.message}`;
  return pod.status?.phase === 'Running'
    ? 'its pod runs, and is not ready yet'
    : 'its pod has not started, and its node may be pulling the image';
}

export function lastLineOf(text = ''): string {
  return text.trim().split('\n').at(-1) ?? '';
}
