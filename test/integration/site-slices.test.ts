// The agent's view of EndpointSlices, held against the real controller's. The API server stands where the hub would.
import { afterAll, beforeAll, expect } from '@jest/globals';
import { load } from 'js-yaml';
import { readFileSync } from 'node:fs';
import { readConfig } from '../../src/agent/config.js';
import { slimSlice } from '../../src/agent/endpoints/live-slices.js';
import { SiteOnlySlices } from '../../src/agent/endpoints/site-only.js';
import { unpack } from '../../src/agent/endpoints/store.js';
import { HubClient } from '../../src/agent/hub/client.js';
import { serviceInformer } from '../../src/agent/hub/informers.js';
import { Outage } from '../../src/agent/hub/outage.js';
import { SelectedPods } from '../../src/agent/hub/selected-pods.js';
import { ClusterSlices } from '../../src/agent/hub/slices.js';
import type { Json } from '../support/control-plane/index.js';
import { Fleet } from '../support/fleet.js';
import { scratchFolders } from '../support/scratch.js';
import { BYSTANDER } from '../support/simulation/index.js';
import { testOnNewLine } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { podSpec } from '../support/workloads.js';

const DEFAULT = '/api/v1/namespaces/default';
const SLICES = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices';
const SITE_ONLY = { 'openyurt.io/topologyKeys': 'openyurt.io/nodepool' };
const SERVICES: Record<string, Json> = {
  numbered: { ports: [{ port: 80, targetPort: 8080, appProtocol: 'http' }] },
  named: {
    ports: [
      { name: 'web', port: 80, targetPort: 'web' },
      { name: 'dns', port: 53, protocol: 'UDP', targetPort: 'dns' },
      { name: 'other-protocol', port: 81, protocol: 'UDP', targetPort: 'web' },
      { name: 'sidecar', port: 82, targetPort: 'mesh' },
    ],
  },
  members: { clusterIP: 'None', publishNotReadyAddresses: true },
  narrow: { selector: { app: 'stock', tier: 'blue' }, ports: [{ port: 80 }] },
};

const folder = scratchFolders();
let fleet: Fleet;
let agent: ReturnType<typeof startAgent>;
let addresses = 0;

function startAgent() {
  const [{ user }] = (load(readFileSync(fleet.cp.kubeconfig, 'utf8')) as Json).users;
  const [cert, key] = ['client-certificate-data', 'client-key-data'].map((name) => atob(user[name]));
  const address = { host: '127.0.0.1', port: Number(new URL(fleet.cp.server).port) };
  const hub = new HubClient(address, { cert, key, ca: readFileSync(`${fleet.cp.dir}/ca.crt`) });
  const config = readConfig({ FEATURES: 'private-hub', NODE_NAME: 'self' });
  const [state, downloaded] = [folder(), [] as string[]];
  const host = { hubPid: 1, isStopped: false, probes: [] as boolean[], time: 0 };
  const review = () => void setImmediate(() => host.isStopped || siteOnly.review());
  const run = async () => ({ isOk: true, stdout: `MainPID=${host.hubPid}`, errorText: '' });
  const cluster = new ClusterSlices(
    { hub, config, run },
    state,
    {
      onSlice: ({ service }) => downloaded.push(service),
      onScope: review,
      reachesApiServer: async () => host.probes.shift() ?? true,
    },
    new Outage(() => host.time),
  );
  const [services, pods] = [serviceInformer(hub, review), new SelectedPods(hub.reader(), 'self', review)];
  const nodes = new Map([['self', { pods: {}, isComplete: false }]]);
  const siteOnly = new SiteOnlySlices(state, {
    ...{ cluster, pods, services: () => services.values(), isAddressOf: () => true, onService() {} },
    reachOf: (key) => (services.get(key)?.topology === 'openyurt.io/nodepool' ? 'pool' : 'cluster'),
    site: () => ({ nodeName: 'self', podRanges: [], members: new Set(['self']), nodes, isUplinkUp: true }),
  });
  const started = cluster.informer.start().then(() => services.start());
  const stop = () => {
    host.isStopped = true;
    for (const informer of [cluster.informer, services]) informer.stop();
    cluster.exclude([]);
    pods.follow([]);
  };
  return { cluster, siteOnly, downloaded, host, started, stop };
}

async function addPod(name: string, nodeName: string, { spec = {}, labels = {}, status = {} }: Json = {}) {
  const base = podSpec('stock:1', { nodeName, terminationGracePeriodSeconds: 600, ...spec });
  base.containers[0].ports = [
    { name: 'web', containerPort: 8000 + addresses },
    { name: 'dns', containerPort: 5353, protocol: 'UDP' },
  ];
  const metadata = { name, labels: { app: 'stock', [BYSTANDER]: 'true', ...labels } };
  await fleet.api.post(`${DEFAULT}/pods`, { metadata, spec: base });
  const running = {
    phase: 'Running',
    podIP: `10.244.1.${++addresses}`,
    conditions: [{ type: 'Ready', status: 'True' }],
  };
  await fleet.api.patch(`${DEFAULT}/pods/${name}/status`, { status: { ...running, ...status } });
}

/** One entry for each endpoint on this node, with all that a client reads of it. */
function endpointsIn(slices: Json[]): Json[] {
  const entries = slices.flatMap(({ metadata: { labels }, addressType, ports, endpoints }) =>
    (endpoints ?? [])
      .filter(({ nodeName }: Json) => nodeName === 'self')
      .map((endpoint: Json) => ({
        ...{
          ...endpoint,
          addressType,
          ports: (ports ?? []).toSorted((a: Json, b: Json) => a.name.localeCompare(b.name)),
        },
        labels: { ...labels, 'endpointslice.kubernetes.io/managed-by': undefined },
      })),
  );
  const keyOf = ({ labels, addresses }: Json) => `${labels['kubernetes.io/service-name']} ${addresses}`;
  return entries.sort((a, b) => keyOf(a).localeCompare(keyOf(b)));
}

const waitForExclusions = (...names: string[]) =>
  waitFor(`${names} to be unwatched`, () => [...agent.cluster.unwatched].sort().join() === names.join());

const waitForAgreement = (count: number) =>
  waitFor('the agent to agree with the controller', async () => {
    const wanted = endpointsIn((await fleet.api.get(SLICES)).items);
    expect([wanted.length, endpointsIn(agent.siteOnly.all().map(unpack))]).toEqual([count, wanted]);
    return true;
  });

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'self' }, { name: 'far' }]);
  agent = startAgent();
  await agent.started;
});
afterAll(async () => {
  agent?.stop();
  await fleet?.stop();
});

testOnNewLine('a slice in protobuf gives a client all that one in JSON does', async () => {
  const slice = await fleet.api.post(SLICES, {
    metadata: { name: 'whole', labels: { 'kubernetes.io/service-name': 'whole', empty: '' } },
    ...{ addressType: 'IPv6', ports: [{ name: '', port: 80, appProtocol: 'h2c' }, { name: 'any' }] },
    endpoints: [
      { addresses: ['fd00::1'], conditions: {} },
      {
        ...{ addresses: ['fd00::2'], conditions: { ready: false, serving: true, terminating: false } },
        ...{
          hostname: 'h',
          nodeName: 'far',
          zone: 'z',
          targetRef: { kind: 'Pod', namespace: 'n', name: 'p', uid: 'u' },
        },
        hints: { forZones: [{ name: 'z' }] },
      },
    ],
  });
  const seen = await waitFor('the slice', () => agent.cluster.informer.get('default/whole'));
  expect(unpack(seen)).toEqual(unpack(slimSlice(slice)));
  await fleet.api.delete(`${SLICES}/whole`);
});

testOnNewLine("a node works out its site-only endpoints as the controller does, and downloads no site's", async () => {
  for (const [name, spec] of Object.entries(SERVICES)) {
    const metadata = { name, annotations: SITE_ONLY, labels: { team: 'shop' } };
    await fleet.api.post(`${DEFAULT}/services`, { metadata, spec: { selector: { app: 'stock' }, ...spec } });
  }
  await fleet.api.post(`${DEFAULT}/services`, { metadata: { name: 'spans' }, spec: { ...SERVICES.narrow } });
  await waitForExclusions('members', 'named', 'narrow', 'numbered');
  await waitFor(
    'the first slices',
    async () =>
      (await fleet.api.get(SLICES)).items.filter(({ metadata }: Json) => metadata.ownerReferences).length === 5,
  );
  await addPod('first', 'far', { labels: { tier: 'blue' } });
  await waitFor('a change to the spanning Service', () =>
    JSON.stringify(agent.siteOnly.of('default/spans')).includes('first'),
  );
  agent.downloaded.length = 0;

  const sidecar = { name: 'mesh', image: 'm:1', restartPolicy: 'Always', ports: [{ name: 'mesh', containerPort: 15 }] };
  await addPod('elsewhere', 'far');
  await addPod('member', 'self', { spec: { hostname: 'db-0', subdomain: 'members', initContainers: [sidecar] } });
  await addPod('unready', 'self', { status: { conditions: [{ type: 'Ready', status: 'False' }] } });
  await addPod('finished', 'self', { status: { phase: 'Succeeded' } });
  await addPod('no-address', 'self', { status: { podIP: undefined } });
  await addPod('other-app', 'self', { labels: { app: 'till' } });
  await addPod('leaving', 'self');
  await fleet.api.delete(`${DEFAULT}/pods/leaving`);
  await waitForAgreement(9);
  const uids = agent.siteOnly.all().map((slice) => unpack(slice).metadata.uid);
  expect(new Set(uids).size).toBe(uids.length);
  expect(agent.downloaded).toEqual([]);

  await fleet.api.patch(`${DEFAULT}/pods/member`, { metadata: { labels: { tier: 'blue' } } });
  await fleet.api.patch(`${DEFAULT}/services/numbered`, { spec: { selector: { app: 'till' } } });
  await fleet.api.delete(`${DEFAULT}/pods/leaving`, { gracePeriodSeconds: 0 });
  await waitForAgreement(7);
  expect(new Set(agent.downloaded)).toEqual(new Set(['default/spans']));
});

testOnNewLine(
  'a Service is watched again once it spans sites, has hints, or has a slice of another maker',
  async () => {
    const hasFarPod = (name: string) =>
      waitFor(`the far pod in ${name}`, () =>
        JSON.stringify(agent.siteOnly.of(`default/${name}`)).includes('elsewhere'),
      );
    const annotations = { 'openyurt.io/topologyKeys': null };
    await fleet.api.patch(`${DEFAULT}/services/named`, { metadata: { annotations } });
    await hasFarPod('named');
    await fleet.api.post(SLICES, {
      metadata: { name: 'by-hand', labels: { 'kubernetes.io/service-name': 'members' } },
      ...{ addressType: 'IPv4', endpoints: [{ addresses: ['192.0.2.1'], nodeName: 'self' }] },
    });
    await hasFarPod('members');
    await fleet.api.patch(`${DEFAULT}/services/narrow`, { spec: { trafficDistribution: 'PreferClose' } });
    await waitForExclusions('numbered');
    await waitForAgreement(8);
  },
);

testOnNewLine(
  'after a long outage the agent lists the slices, and after a short one or a late answer it resumes',
  async () => {
    const listsAfter = async (ms: number, ...probes: boolean[]) => {
      const watches = async () =>
        (await fleet.cp.auditEvents()).filter(
          ({ verb, requestURI }: Json) => verb === 'watch' && /notin/.test(requestURI),
        ).length;
      const before = await watches();
      agent.downloaded.length = 0;
      agent.host.time += ms;
      agent.host.probes.push(...probes);
      agent.cluster.informer.renew();
      await waitFor('the next watch', async () => agent.host.probes.length === 0 && (await watches()) > before);
      return agent.downloaded.includes('default/spans');
    };
    expect([await listsAfter(0, false, true), await listsAfter(600_000, true)]).toEqual([false, false]);
    expect([await listsAfter(0, false, false), await listsAfter(10_000, true)]).toEqual([false, false]);
    expect([await listsAfter(0, false, false), await listsAfter(60_000, true)]).toEqual([false, true]);
  },
);

testOnNewLine(
  "the agent takes the hub's shared watch once another client has started it, and its own again at a new hub",
  async () => {
    agent.cluster.share();
    await waitForExclusions();
    const isShared = ({ userAgent, verb }: Json) => verb === 'watch' && userAgent === 'kube-proxy/yurtctl-agent';
    await waitFor('the shared watch', async () => (await fleet.cp.auditEvents()).some(isShared));

    agent.downloaded.length = 0;
    agent.host.hubPid++;
    agent.cluster.informer.renew();
    await waitFor('a list', () => agent.downloaded.includes('default/spans'));
    await waitForExclusions('numbered');
  },
);
