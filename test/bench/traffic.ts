import { setTimeout as sleep } from 'node:timers/promises';
import { edgeLabels } from '../../src/cluster/nodes/conversion.js';
import { siteLabels } from '../../src/cluster/nodes/isolation.js';
import { ONLY_ITS_POOL, TOPOLOGY } from '../../src/cluster/topology.js';
import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import {
  DNS_UNDER_TEST,
  installClusterDns,
  installPodNetwork,
  NETWORK_UNDER_TEST,
} from '../support/site/cluster-services.js';
import { waitFor } from '../support/wait.js';
import { podSpec, workload } from '../support/workloads.js';
import { atMost, note } from './scoreboard.js';
import { APP_LABELS, REPORT_SECONDS, SimulatedSites } from './traffic-fleet.js';
import { growth, installMeter, readHub, readMemory, readSockets, readUplink, readWrites } from './traffic-meter.js';

const SIZES = [200, 2000];
// The last lists and retries of what came before are no part of the next measure.
const SETTLE_SECONDS = 45;
// Long enough for every client to give up its connection.
const CUT_SECONDS = 90;
const FLAPPING_NODES = 20;

interface Bytes {
  converted: number;
  plain: number;
}

/** One converted and one plain host in one cluster. With `isIsolated`, each node is a site that calls no other. */
export async function benchTraffic({ isIsolated }: { isIsolated: boolean }): Promise<void> {
  note('against', `${HUB_UNDER_TEST}, ${NETWORK_UNDER_TEST} and ${DNS_UNDER_TEST}`);
  const cluster = await EdgeCluster.start(['store-1', 'plain-1'], { hasOwnRanges: true });
  const labelsOf = (node: string) => (isIsolated ? { ...edgeLabels(node), ...siteLabels(node) } : edgeLabels('edge'));
  let sites: SimulatedSites | undefined;
  try {
    await furnish(cluster, isIsolated);
    const fleet = (sites = await SimulatedSites.open(cluster.rig, labelsOf));
    const idle: number[] = [];
    for (const size of SIZES) {
      await fleet.growTo(size);
      await sleep(SETTLE_SECONDS * 1000);
      const phase = async (name: string, work: () => Promise<unknown>, limit = 1.1) => {
        const { converted, plain } = await measure(cluster, `${size} nodes, ${name}`, work);
        atMost('  of a plain node', converted / plain, limit);
        return converted;
      };
      idle.push(await phase(`idle for ${REPORT_SECONDS} s`, () => sleep(REPORT_SECONDS * 1000)));
      // Otherwise the Nodes' reports would drown the rest, and cost more on a host that reconnects sooner.
      fleet.isReporting = false;
      await phase('a release', () => release(cluster, fleet), isIsolated && size === SIZES.at(-1) ? 0.1 : 1.1);
      await phase(`${FLAPPING_NODES} nodes go and return`, () => fleet.flap(FLAPPING_NODES));
      await phase('a cut and a reconnection', () => reconnect(cluster, fleet));
      fleet.isReporting = true;
      const memory = await readMemory(cluster.rig.workers[0]);
      for (const [part, kibibytes] of memory) note(`private memory of the ${part}, MiB`, kibibytes / 1024);
    }
    if (isIsolated) atMost(`idle at ${SIZES[1]} nodes, of idle at ${SIZES[0]}`, idle[1] / idle[0], 1.2);
  } finally {
    await sites?.close();
    await cluster.stop();
  }
}

async function furnish(cluster: EdgeCluster, isIsolated: boolean): Promise<void> {
  const { rig } = cluster;
  await installPodNetwork(cluster);
  await installClusterDns(cluster);
  const app = workload(
    'DaemonSet',
    'stock',
    podSpec(rig.images.busybox, { nodeSelector: { 'kubernetes.io/os': 'linux' } }),
  );
  app.spec.template.metadata.labels = { ...app.spec.template.metadata.labels, ...APP_LABELS };
  await rig.apply(app, {
    ...{ apiVersion: 'v1', kind: 'Service', spec: { selector: APP_LABELS, ports: [{ port: 80 }] } },
    metadata: { name: 'stock', annotations: isIsolated ? { [TOPOLOGY]: ONLY_ITS_POOL } : {} },
  });
  await cluster.readyPods('app=stock', rig.workers.length);
  for (const host of rig.workers) await waitFor(`${host.name} to be Ready`, () => cluster.isReady(host));
  await cluster.run(
    'convert',
    '--edge-nodes=store-1',
    ...(isIsolated ? ['--node-pool=store-1', '--isolated-sites'] : []),
  );
  for (const host of rig.workers) await installMeter(host, rig.controlPlane);
}

async function measure({ rig }: EdgeCluster, name: string, work: () => Promise<unknown>): Promise<Bytes> {
  const [store, other] = rig.workers;
  const parts: [string, (host: Host) => ReturnType<typeof readHub>, Host][] = [
    ['converted, kB by client', readHub, store],
    ['plain, kB by program', readSockets, other],
    ['written to the disk, kB', readWrites, store],
  ];
  const readParts = () => Promise.all(parts.map(([, read, host]) => read(host)));
  const [before, bytesBefore] = [await readParts(), await Promise.all(rig.workers.map(readUplink))];
  await work();
  const [converted, plain] = (await Promise.all(rig.workers.map(readUplink))).map(
    (bytes, at) => bytes - bytesBefore[at],
  );
  note(name, `${Math.round(converted / 1000)} kB converted, ${Math.round(plain / 1000)} kB plain`);
  for (const [at, after] of (await readParts()).entries()) note(`  ${parts[at][0]}`, growth(before[at], after));
  return { converted, plain };
}

async function release(cluster: EdgeCluster, fleet: SimulatedSites): Promise<void> {
  await cluster.rig.kubectl('rollout', 'restart', 'daemonset/stock');
  await fleet.release();
  await cluster.rig.kubectl('rollout', 'status', 'daemonset/stock');
  await waitUntilCurrent(cluster);
}

/** A release goes by during the cut, so that no watch can go on from where it was. */
async function reconnect(cluster: EdgeCluster, fleet: SimulatedSites): Promise<void> {
  await cluster.rig.setSiteLink(false);
  await Promise.all([sleep(CUT_SECONDS * 1000), fleet.release()]);
  await cluster.rig.setSiteLink(true);
  await sleep(CUT_SECONDS * 1000);
  await waitUntilCurrent(cluster);
}

/** A host that has fallen behind would look cheap. So each must come to lead a new Service to its endpoint. */
async function waitUntilCurrent({ rig }: EdgeCluster): Promise<void> {
  const name = `marker-${Date.now()}`;
  await rig.kubectl('expose', 'deployment/coredns', '--namespace=kube-system', `--name=${name}`, '--port=53');
  // kube-proxy has this rule only for a Service with an endpoint, and keeps its comment in a large cluster too.
  for (const host of rig.workers)
    await waitFor(
      `${host.name} to be current`,
      () => host.sh(`iptables-save -t nat | grep -q '${name}.* cluster IP'`),
      {
        timeoutMs: 300_000,
      },
    );
}
