import { setTimeout as sleep } from 'node:timers/promises';
import { readText } from '../../agent/system.js';

import { restartKubelet } from '../../agent/daemons/kubelet.js';
import { type Container as RunningContainer, runningContainers } from '../../agent/drill/containers.js';
import { linkOf, namesIn, sendSignal } from '../../agent/processes.js';
import type { Log } from '../../agent/system.js';
import { pollUntil } from '../../async.js';
import { formatDuration } from '../../duration.js';
import { Refusal, YurtctlError } from '../../errors.js';
import type { Pod } from '../../kube/types.js';
import { shellLine } from '../../text.js';
import { nameOfPod, type ThisHost } from './host.js';

const CONTAINER_LOGS = '/var/log/containers';
const KILLED_WITHIN_MS = 10_000;
// The kubelet waits at most five minutes between the starts of a container.
const STARTS_WITHIN_MS = 330_000;

export const containersNow = ({ run }: ThisHost): RunningContainer[] =>
  runningContainers({ root: '/', scratch: '', run, sleep });

/** The ids of a container's runs, the newest first. Offline, the pod's status has none of the new ones. */
export function runsOf(pod: Pod, container: string): string[] {
  const { name, namespace = '' } = pod.metadata;
  const attemptOf = (link: string): number =>
    Number(/(\d+)\.log$/.exec(linkOf(`${CONTAINER_LOGS}/${link}`) ?? '')?.[1]);
  return namesIn(CONTAINER_LOGS)
    .filter((link) => link.replace(/-[0-9a-f]{64}\.log$/, '') === `${name}_${namespace}_${container}`)
    .sort((a, b) => attemptOf(b) - attemptOf(a))
    .map((link) => link.slice(-68, -4));
}

/** Ends the pod's containers, and leaves its sandbox, so that the kubelet starts them again at the same address. */
export async function restartPod(host: ThisHost, pod: Pod, log: Log, signal: AbortSignal): Promise<void> {
  const [name, { restartPolicy = 'Always', terminationGracePeriodSeconds: grace = 30, containers = [] } = {}] = [
    nameOfPod(pod),
    pod.spec,
  ];
  if (restartPolicy !== 'Always' || pod.metadata.deletionTimestamp) {
    const why = pod.metadata.deletionTimestamp ? 'is being deleted' : `has the restartPolicy ${restartPolicy}`;
    throw new Refusal(
      'NotRestartable',
      `${name} ${why}, so the kubelet would not start it again`,
      'Nothing was stopped.',
    );
  }
  const running = (): RunningContainer[] =>
    containersNow(host).filter((one) => one.pod === name && containers.some((own) => own.name === one.name));
  const old = running();
  const left = (): RunningContainer[] => running().filter(({ id }) => old.some((one) => one.id === id));
  const end = async (how: 'TERM' | 'KILL', withinMs: number): Promise<boolean> => {
    await sendSignal(host.run, how, left().map(firstProcessOf));
    return pollUntil(() => Promise.resolve(left().length === 0), withinMs, signal);
  };
  if (old.length > 0) log(`Stopping ${name}, which may take ${formatDuration(grace * 1000)}`);
  if (!(await end('TERM', grace * 1000)) && !signal.aborted) await end('KILL', KILLED_WITHIN_MS);
  signal.throwIfAborted();
  // A kubelet that restarts forgets its back-off, and that it has evicted the pod.
  if (old.length < containers.length) await restartKubelet(host.run);
  log('Waiting for the kubelet to start it');
  const isBack = (): Promise<boolean> => Promise.resolve(left().length === 0 && running().length >= containers.length);
  if (await pollUntil(isBack, STARTS_WITHIN_MS, signal)) return;
  signal.throwIfAborted();
  throw new YurtctlError(
    'PodNotStarted',
    `${name} does not run`,
    `See \`${shellLine('yurtctl', 'site', 'logs', name)}\`.`,
  );
}

/** Finds a container's first process by its parents, since the lowest PID is wrong once PIDs have wrapped. */
function firstProcessOf({ pid, id }: Pick<RunningContainer, 'pid' | 'id'>): string {
  const parent = Number(/^PPid:\s*(\d+)/m.exec(readText(`/proc/${pid}/status`) ?? '')?.[1]);
  const groups = readText(`/proc/${parent}/cgroup`) ?? '';
  return groups.includes(id) && !groups.includes(`conmon-${id}`) ? firstProcessOf({ pid: parent, id }) : String(pid);
}
