import { mapConcurrently } from '../../src/async.js';
import { mapValues } from '../../src/collections.js';
import { Fleet, POOL, RECORD } from './fleet.js';
import { addBystanders, edgeNames, realisticNode } from './large-fleet.js';
import { serveNodeMetrics } from './metrics.js';
import { ReleasedApp, SHOP } from './released-app.js';
import type { NodeOptions } from './simulation/index.js';
import { readyCondition } from './simulation/nodes.js';
import { waitFor } from './wait.js';
import { podSpec, workload } from './workloads.js';

export const SITE = 'example.com/site';
const PODS_PER_NODE = 10;
const DARK_ONE_IN = 10;
const ENDPOINTS_IN_A_SLICE = 100;
const SETUP = { timeoutMs: 1_200_000 };

// As yurt-manager leaves them on an autonomous node.
const PATIENT = ['not-ready', 'unreachable'].map((taint) => ({
  key: `node.kubernetes.io/${taint}`,
  operator: 'Exists',
  effect: 'NoExecute',
}));

/**
 * `size` converted nodes, of which node `edge-N` is alone in pool `site-N`. One is converted for real, and the others
 * are copies of it. Each has had an outage, and has a pod of the DaemonSet shop/till that is one release behind.
 */
export async function startConvertedFleet(size: number): Promise<Fleet> {
  const names = edgeNames(size);
  const fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, atOwnSite(names[0], 0)], { trustsCache: true });
  try {
    await fleet.run('convert', `--pool-from-label=${SITE}`);
    await addCopies(fleet, names);
    // This finds the nodes converted, and makes their pools.
    await fleet.run('convert');
    if (fleet.takeServantNodes().length > 1) throw new Error('convert did not take the copies for converted');
    await addApp(fleet, size);
    await addService(fleet, names);
    await addSitesOwnObjects(fleet, size);
    await addBystanders(fleet, names, PODS_PER_NODE, { tolerations: PATIENT });
    await serveNodeMetrics(fleet, Object.fromEntries(names.map((name) => [name, { cpu: '250m', memory: '2Gi' }])));
    await darkenSome(fleet, names);
    fleet.sim.onServant(({ action }) => (`${action}` === 'check' ? { exitCode: 0, message: 'path=hub\n' } : undefined));
    return fleet;
  } catch (error) {
    await fleet.stop();
    throw error;
  }
}

function atOwnSite(name: string, index: number): NodeOptions {
  const node = realisticNode(name, index);
  return { ...node, labels: { ...node.labels, [SITE]: `site-${index}` } };
}

async function addCopies(fleet: Fleet, [first, ...others]: readonly string[]): Promise<void> {
  const { labels, annotations } = await fleet.metadataOf(first);
  const now = Math.floor(Date.now() / 1000);
  const spans = [{ kind: 'uplink', from: now - 7200, to: now - 3600 }];
  const outages = JSON.stringify({ format: 1, seesServices: true, peers: [], spans });
  await mapConcurrently([...others.entries()], 8, ([index, name]) => {
    const node = atOwnSite(name, index + 1);
    const pool = node.labels![SITE];
    return fleet.sim.addNode({
      ...node,
      labels: {
        ...mapValues<string, string>(labels, (value) => value.replace(first, name)),
        ...node.labels,
        [POOL]: pool,
      },
      annotations: {
        ...annotations,
        ...node.annotations,
        [RECORD]: JSON.stringify({ ...JSON.parse(annotations[RECORD]), pool, since: now - 86_400 }),
        'yurtctl.openyurt.io/outages': outages,
      },
    });
  });
}

async function addApp(fleet: Fleet, size: number): Promise<void> {
  // It starts on no node, since the helper polls whole lists of its pods.
  const app = await ReleasedApp.deploy(fleet, 0, { pod: { nodeSelector: { [SITE]: 'none' } } });
  await fleet.api.patch(app.path, { spec: { template: { spec: { nodeSelector: null } } } });
  await waitFor("the app's pods", async () => (await fleet.api.get(app.path)).status.numberReady === size, SETUP);
  await app.release(2);
}

/** Simulated pods have no address, so the controller would give the Service no endpoint. */
async function addService({ api }: Fleet, names: readonly string[]): Promise<void> {
  await api.post(`${SHOP}/services`, {
    metadata: { name: 'till', annotations: { 'openyurt.io/topologyKeys': 'openyurt.io/nodepool' } },
    spec: { selector: { app: 'till' }, ports: [{ port: 80 }] },
  });
  const endpoints = names.map((nodeName, index) => ({ nodeName, addresses: [`10.128.${index >> 8}.${index & 255}`] }));
  for (let at = 0; at < names.length; at += ENDPOINTS_IN_A_SLICE) {
    await api.post('/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices', {
      metadata: { name: `till-${at}`, labels: { 'kubernetes.io/service-name': 'till' } },
      addressType: 'IPv4',
      endpoints: endpoints.slice(at, at + ENDPOINTS_IN_A_SLICE),
    });
  }
}

/** As YurtAppSet makes them, in the namespace `sites`. They have no pods, which would only lengthen the setup. */
async function addSitesOwnObjects(fleet: Fleet, size: number): Promise<void> {
  await fleet.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'sites' } });
  await mapConcurrently([...Array(size).keys()], 8, async (index) => {
    const spec = podSpec('db:1', { nodeSelector: { [POOL]: `site-${index}` } });
    const app = workload('Deployment', `db-${index}`, spec, 'sites');
    const { metadata } = app;
    const jobTemplate = { spec: { template: { spec: { ...spec, restartPolicy: 'Never' } } } };
    await fleet.create({ ...app, kind: 'StatefulSet', spec: { ...app.spec, replicas: 0 } });
    await fleet.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: { clusterIP: 'None' } });
    await fleet.create({
      apiVersion: 'batch/v1',
      kind: 'CronJob',
      metadata,
      spec: { schedule: '@yearly', jobTemplate },
    });
  });
}

async function darkenSome({ api, sim }: Fleet, names: readonly string[]): Promise<void> {
  const dark = names.filter((_, index) => index % DARK_ONE_IN === DARK_ONE_IN - 1);
  const status = { conditions: [{ ...readyCondition(false), status: 'Unknown' }] };
  await mapConcurrently(dark, 8, async (name) => {
    await sim.halt(name);
    await api.patch(`/api/v1/nodes/${name}/status`, { status }, 'strategic');
  });
}
