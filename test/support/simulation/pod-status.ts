import type { Json } from '../control-plane/api.js';

export interface Problem {
  reason: string;
  message?: string;
}

/** How a pod's run ends, or why it never begins. With `initContainer`, that one fails or waits, and no container starts. */
export type Verdict = (
  { exitCode: number; reason?: string; message?: string } | { waiting: Problem } | { rejected: Problem }
) & { initContainer?: string };

export const isFinished = (pod: Json) => ['Succeeded', 'Failed'].includes(pod.status.phase);

export const isReady = (pod: Json) =>
  pod.status.conditions?.some(({ type, status }: Json) => type === 'Ready' && status === 'True') === true;

/** The status that a kubelet would report; with no verdict, that of a running pod. It never holds an IP. */
export function podStatus(pod: Json, verdict?: Verdict): Json {
  const now = new Date().toISOString();
  const startTime = pod.status.startTime ?? now;
  if (verdict && 'rejected' in verdict) return { phase: 'Failed', startTime, ...verdict.rejected };

  const { initContainer, ...outcome } = verdict ?? {};
  const { phase, state } = describe(verdict && (outcome as typeof verdict), startTime, now);
  const running = phase === 'Running';
  const containerStatus = ({ name, image }: Json) => ({ name, image, imageID: '', restartCount: 0 });
  const condition = (type: string, holds: boolean) => ({
    type,
    status: holds ? 'True' : 'False',
    lastTransitionTime: now,
  });
  const others = pod.status.conditions?.filter(({ type }: Json) => !/^(Initialized|ContainersReady|Ready)$/.test(type));
  return {
    phase,
    startTime,
    conditions: [
      ...(others ?? []),
      condition('Initialized', true),
      condition('ContainersReady', running),
      condition('Ready', running),
    ],
    initContainerStatuses: pod.spec.initContainers?.map((container: Json) => ({
      ...containerStatus(container),
      ready: container.name !== initContainer,
      state:
        container.name === initContainer
          ? state
          : { terminated: { exitCode: 0, reason: 'Completed', startedAt: startTime, finishedAt: startTime } },
    })),
    containerStatuses: pod.spec.containers.map((container: Json) => ({
      ...containerStatus(container),
      ready: running,
      started: running,
      state: initContainer ? { waiting: { reason: 'PodInitializing' } } : state,
    })),
  };
}

function describe(verdict: Exclude<Verdict, { rejected: Problem }> | undefined, startedAt: string, now: string) {
  if (!verdict) return { phase: 'Running', state: { running: { startedAt } } };
  if ('waiting' in verdict) return { phase: 'Pending', state: { waiting: verdict.waiting } };
  const [phase, reason] = verdict.exitCode === 0 ? ['Succeeded', 'Completed'] : ['Failed', 'Error'];
  return { phase, state: { terminated: { reason, ...verdict, startedAt, finishedAt: now } } };
}
