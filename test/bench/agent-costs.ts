import { setTimeout as sleep } from 'node:timers/promises';
import { type EdgeCluster, LIST_SLICES } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { waitFor } from '../support/wait.js';
import { atMost, note } from './scoreboard.js';

const IDLE_SECONDS = 120;
const [SLICES, ENDPOINTS_IN_A_SLICE, NODES] = [500, 100, 5000];
const UNITS = ['kubelet', 'yurtctl-site', 'yurtctl-guard', 'yurthub'];
const MAIN_PID = '$(systemctl show -P MainPID yurtctl-site)';

/** What the agent and the guard take of an idle host, and the agent's memory in a large fleet. */
export async function benchAgentCosts(cluster: EdgeCluster, host: Host): Promise<void> {
  // What the last fault set off is no idle work.
  await sleep(30_000);
  const before = await cpuSeconds(host);
  await sleep(IDLE_SECONDS * 1000);
  const used = (await cpuSeconds(host)).map((seconds, index) => seconds - before[index]);
  UNITS.forEach((unit, index) => note(`CPU time of ${unit} in ${IDLE_SECONDS} s, seconds`, used[index]));
  atMost("agent and guard, of the kubelet's CPU time", (used[1] + used[2]) / used[0], 1 / 3);
  atMost("the agent's private memory, MiB", await privateMiB(host), 30);

  await addLargeFleet(cluster);
  const countServed = async () => Number(await host.sh(`${LIST_SLICES} | grep -o '"nodeName":"far-' | wc -l`));
  await waitFor('the agent to have them all', async () => (await countServed()) === SLICES * ENDPOINTS_IN_A_SLICE);
  await sleep(30_000);
  note(`  with ${SLICES * ENDPOINTS_IN_A_SLICE} endpoints on ${NODES} nodes`, await privateMiB(host));
  await host.sh('systemctl restart yurtctl-site');
  await waitFor('the agent to list them all', async () => (await countServed()) === SLICES * ENDPOINTS_IN_A_SLICE);
  await sleep(30_000);
  note('  after a restart with them', await privateMiB(host));
  note(
    '  at its peak, with what files back',
    Number(await host.sh(`awk '/^VmHWM/ { print $2 }' /proc/${MAIN_PID}/status`)) / 1024,
  );
}

/** With the programs that each has run. The guard's loop is a child of its unit's first process. */
async function cpuSeconds(host: Host): Promise<number[]> {
  const ofUnit = (
    unit: string,
  ) => `for pid in $(cat /sys/fs/cgroup/systemd$(systemctl show -P ControlGroup ${unit})/cgroup.procs); do
    cat /proc/$pid/stat || true; done | sed 's/.*) //' | awk '{ ticks += $12 + $13 + $14 + $15 } END { print ticks / 100 }'`;
  return (await host.sh(UNITS.map(ofUnit).join('\n'))).trim().split('\n').map(Number);
}

const privateMiB = async (host: Host) =>
  Number(await host.sh(`awk '/^RssAnon/ { print $2 }' /proc/${MAIN_PID}/status`)) / 1024;

/** They are headless, since kube-proxy on this machine would take minutes to write their rules. */
async function addLargeFleet({ rig }: EdgeCluster): Promise<void> {
  const endpoint = (number: number) => ({
    addresses: [`10.128.${number >> 8}.${number & 255}`],
    conditions: { ready: true, serving: true, terminating: false },
    nodeName: `far-${number % NODES}`,
    targetRef: { kind: 'Pod', namespace: 'shop', name: `far-${number}`, uid: crypto.randomUUID() },
  });
  const slices = Array.from({ length: SLICES }, (_, index) => ({
    ...{ apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice', addressType: 'IPv4', ports: [{ port: 80 }] },
    metadata: {
      ...{ name: `far-${index}`, namespace: 'shop' },
      labels: { 'kubernetes.io/service-name': `far-${index % 10}`, 'service.kubernetes.io/headless': '' },
    },
    endpoints: Array.from({ length: ENDPOINTS_IN_A_SLICE }, (_, place) =>
      endpoint(index * ENDPOINTS_IN_A_SLICE + place),
    ),
  }));
  const services = Array.from({ length: 10 }, (_, index) => ({
    ...{ apiVersion: 'v1', kind: 'Service', metadata: { name: `far-${index}`, namespace: 'shop' } },
    spec: { clusterIP: 'None', ports: [{ port: 80 }] },
  }));
  await rig.apply(...services, ...slices);
}
