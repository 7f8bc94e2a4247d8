import type { Pod } from '../kube/types.js';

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
  for (const { state, lastState } of status?.containerStatuses ?? []) {
    const { reason, message = '' } = state?.waiting ?? {};
    if (reason === undefined || ORDINARY_WAITS.includes(reason)) continue;
    return { reason, message: lastLineOf(lastState?.terminated?.message) || message };
  }
  return undefined;
}

export function lastLineOf(text = ''): string {
  return text.trim().split('\n').at(-1) ?? '';
}
