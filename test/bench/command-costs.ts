import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Fleet } from '../support/fleet.js';
import type { RunResult } from '../support/run.js';
import { waitFor } from '../support/wait.js';
import { runMetered, timed } from './measure.js';

const TICKS_PER_SECOND = 100;
const IDLE_SAMPLE_MS = 10_000;
// Above this, the controllers are still at work on the new fleet.
const MOST_IDLE_CORES = 0.1;

export interface Costs {
  seconds: number;
  /** The longest time without a line on stderr. */
  silentSeconds: number;
  cpuSeconds: number;
  requests: number;
  /** Of the API server and etcd, less what they use when idle. */
  serverSeconds: number;
  /** What the API server read from etcd, or took from its cache, to answer lists. A busy machine does not change it. */
  objectsRead: number;
}

async function serverCpuSeconds({ cp }: Fleet): Promise<number> {
  const ticks = ['kube-apiserver', 'etcd'].map(async (name) => {
    const stat = await readFile(`/proc/${await readFile(join(cp.dir, `${name}.pid`), 'utf8')}/stat`, 'utf8');
    const [user, system] = stat.replace(/.*\) /, '').split(' ').slice(11, 13);
    return Number(user) + Number(system);
  });
  return (await Promise.all(ticks)).reduce((sum, each) => sum + each) / TICKS_PER_SECOND;
}

async function objectsReadSoFar({ api }: Fleet): Promise<number> {
  const metrics: string = await api.get('/metrics');
  const counters = metrics.matchAll(
    /^apiserver_(?:storage_list_fetched|cache_list_returned)_objects_total\S* (\S+)$/gm,
  );
  return [...counters].reduce((sum, [, value]) => sum + Number(value), 0);
}

/** The cores that the API server and etcd use for nobody, once they have come to rest. */
export function idleCoresOf(fleet: Fleet): Promise<number> {
  const ifIdle = async () => {
    const before = await serverCpuSeconds(fleet);
    const { seconds } = await timed(() => sleep(IDLE_SAMPLE_MS));
    const cores = ((await serverCpuSeconds(fleet)) - before) / seconds;
    return cores <= MOST_IDLE_CORES && cores;
  };
  return waitFor('the API server to come to rest', ifIdle, { timeoutMs: 600_000 });
}

export async function costsOf(fleet: Fleet, idleCores: number, args: readonly string[]): Promise<Costs & RunResult> {
  const objectsBefore = await objectsReadSoFar(fleet);
  const { result, requests } = await fleet.writesDuring(async () => {
    // At 5,000 nodes a collection takes seconds, which would fall on whichever command happened to fill the heap.
    await fleet.api.get('/debug/pprof/heap?gc=1');
    const serverBefore = await serverCpuSeconds(fleet);
    let [spokeAt, silentMs] = [performance.now(), 0];
    const onStderr = () => {
      silentMs = Math.max(silentMs, performance.now() - spokeAt);
      spokeAt = performance.now();
    };
    const usage = await runMetered(fleet, [...args, '--kubeconfig', fleet.cp.kubeconfig], { onStderr });
    onStderr();
    const serverSeconds = (await serverCpuSeconds(fleet)) - serverBefore - idleCores * usage.seconds;
    return { ...usage, silentSeconds: silentMs / 1000, serverSeconds: Math.max(serverSeconds, 0) };
  });
  return { ...result, requests: requests.length, objectsRead: (await objectsReadSoFar(fleet)) - objectsBefore };
}
