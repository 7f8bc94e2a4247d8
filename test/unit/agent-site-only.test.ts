import { expect, test } from '@jest/globals';
import { backendPod } from '../../src/agent/endpoints/backends.js';
import { slimService } from '../../src/agent/endpoints/live-slices.js';
import { SiteOnlySlices } from '../../src/agent/endpoints/site-only.js';
import { unpack } from '../../src/agent/endpoints/store.js';
import { Outage } from '../../src/agent/hub/outage.js';
import { selectorOfAny } from '../../src/agent/hub/selected-pods.js';
import { NodeWatch } from '../../src/agent/proxy/nodes.js';
import { siteSelector } from '../../src/cluster/nodes/isolation.js';
import type { Json } from '../support/control-plane/index.js';
import { scratchFolders } from '../support/scratch.js';

const folder = scratchFolders();
const service = (namespace: string, name: string, topology?: string) =>
  slimService({
    metadata: { namespace, name, annotations: topology ? { 'openyurt.io/topologyKeys': topology } : {} },
    spec: { selector: { app: name }, ports: [{ port: 80 }], ipFamilies: ['IPv4'] },
  });
const OWN_POD = backendPod({
  metadata: { namespace: 'shop', name: 'own', uid: 'own', labels: { app: 'db' } },
  status: { podIPs: [{ ip: '10.244.1.5' }] },
});
const peerSays = (address = '10.244.2.5', names = ['db']): Json => ({
  backends: { names, services: { 'shop/db': [{ ...OWN_POD, pod: 'p', uid: 'p', addresses: [address] }] } },
});

/** `unwatched` shrinks only when `list` stands for an answer of the API server. */
function box(state = folder(), unwatched: string[] = []) {
  const world = {
    ...{ state, excluded: [] as readonly string[], pods: [OWN_POD] as Json, members: ['self', 'peer'] },
    services: [service('shop', 'db', 'pool')],
    peers: { peer: peerSays() } as Json,
  };
  const cluster = {
    ...{ unwatched: new Set(unwatched), canExclude: true, hasCustomSlice: () => false },
    informer: { values: () => [], inGroup: () => [] },
    exclude(names: readonly string[]) {
      [world.excluded, cluster.unwatched] = [names, new Set([...cluster.unwatched, ...names])];
    },
  };
  const slices = new SiteOnlySlices(state, {
    ...{ cluster, pods: { follow: () => world.pods }, services: () => world.services, onService() {} },
    reachOf: (key) => (world.services.find(({ name }) => name === key)?.topology ?? 'cluster') as Json,
    site: (): Json => ({
      ...{ nodeName: 'self', members: new Set(world.members) },
      nodes: new Map(Object.entries({ self: {}, ...world.peers })),
    }),
    isAddressOf: (_, address) => address.startsWith('10.244.2.'),
  });
  const after = (change: Partial<typeof world> = {}) => {
    Object.assign(world, change);
    slices.review();
    const served = slices.of('shop/db').flatMap((slice) => unpack(slice).endpoints!.flatMap((one) => one.addresses));
    return { excluded: world.excluded, served };
  };
  return { world, after, list: () => (cluster.unwatched = new Set(world.excluded)) };
}

const BOTH = ['10.244.1.5', '10.244.2.5'];

test.each<[string, Json, string[]]>([
  ['a peer is dead', { peers: { peer: 'dead' } }, ['db']],
  ['a new selector is being listed', { pods: 'listing' }, ['db']],
  ['a node that is no member reports', { peers: { peer: peerSays(), guest: peerSays('10.244.2.9') } }, ['db']],
  [
    'another namespace has a site-only Service of that name',
    { services: ['shop', 'b'].map((one) => service(one, 'db', 'pool')) },
    ['db'],
  ],
  ["a peer's agent is silent", { peers: { peer: 'silent' } }, []],
  ["a peer's agent is too old to report", { peers: { peer: {} } }, []],
  ['a peer does not keep up with the Service', { peers: { peer: peerSays('10.244.2.6', []) } }, []],
  ['a peer names an address that is not its own', { peers: { peer: peerSays('10.244.1.9') } }, []],
  ['a member is no peer', { members: ['self', 'peer', 'far'] }, []],
  ["the node's own pods cannot be listed", { pods: 'failed' }, []],
  [
    'another namespace has a spanning Service of that name',
    { services: [service('shop', 'db', 'pool'), service('b', 'db')] },
    [],
  ],
])('where %s, the last word stands, and the API server is asked only if nobody can tell', (_, change, excluded) => {
  const { after, list } = box();
  expect(after()).toEqual({ excluded: ['db'], served: BOTH });
  expect(after(change)).toEqual({ excluded, served: BOTH });
  list();
  expect(after().served).toEqual(excluded.length > 0 ? BOTH : []);
});

test('a Service that publishes unready pods is watched while a box that had one is dead', () => {
  const { after } = box();
  const services = [{ ...service('shop', 'db', 'pool'), publishesNotReady: true }];
  expect(after({ services }).excluded).toEqual(['db']);
  expect(after({ peers: { peer: 'dead' } })).toEqual({ excluded: [], served: BOTH });
  expect(after({ peers: { peer: peerSays() } }).excluded).toEqual(['db']);
});

test('past 200 names a new Service displaces none, which would cost a list', () => {
  const { after } = box();
  const named = (prefix: string) => Array.from({ length: 200 }, (_, at) => service('shop', `${prefix}-${at}`, 'node'));
  const { excluded } = after({ services: named('old') });
  expect([excluded.length, after({ services: [...named('new'), ...named('old')] }).excluded]).toEqual([200, excluded]);
});

test('after an offline boot the last reports serve, with no word from a peer or the API server', () => {
  const before = box();
  before.after();
  const { after } = box(before.world.state, ['db']);
  expect(after({ pods: 'failed', peers: { peer: 'silent' } })).toEqual({ excluded: [], served: BOTH });
  expect(after({ members: ['self'] }).served).toEqual(['10.244.1.5']);
});

test('a Service that keeps calls on their node needs no peer, and one that is deleted costs no list', () => {
  const { after } = box();
  expect(after({ services: [service('shop', 'db', 'node')], peers: {} }).excluded).toEqual(['db']);
  expect(after({ services: [] })).toEqual({ excluded: ['db'], served: [] });
});

test.each<[Json[], string]>([
  [[{ tier: 'x', app: 'b' }, { app: 'a' }], 'app in (a,b)'],
  [[{ app: 'a' }, { tier: 'x' }], ''],
  [Array.from({ length: 101 }, (_, index) => ({ app: `${index}` })), 'app'],
])('one selector admits the pods of all the Services (%#)', (selectors, wanted) => {
  expect(selectorOfAny(selectors)).toBe(wanted);
});

/** Its function gives the agent's own status, or the selector that reached the hub, or nothing if it is not asked. */
function nodeWatch(state: string, isIsolated: boolean) {
  const hub = { headers: { 'audit-id': 'a' } as Json, time: 0 };
  let outcome: unknown;
  const forward = ({ url }: Json): Json => {
    outcome = new URL(url, 'http://agent').searchParams.get('labelSelector');
    return { on: (_: string, listener: Json) => listener({ statusCode: 200, headers: hub.headers }) };
  };
  const features = new Set(isIsolated ? (['isolated-sites'] as const) : []);
  const nodes = new NodeWatch({ features, pool: 'north' }, state, { forward }, new Outage(() => hub.time));
  const ask = (search: string, userAgent = 'flanneld/v0.0.0') => {
    const request: Json = { method: 'GET', url: `/api/v1/nodes?${search}`, headers: { 'user-agent': userAgent } };
    const response: Json = { writeHead: (status: number) => ((outcome = status), { end() {} }) };
    return nodes.answers(request, response, '/api/v1/nodes', new URLSearchParams(search)) ? outcome : undefined;
  };
  return { hub, ask, askEach: (...searches: string[]) => searches.map((search) => ask(search)) };
}

test('flannel must list again when its sites change, and no other client is narrowed', () => {
  const [state, north] = [folder(), siteSelector('north')];
  expect(nodeWatch(state, false).ask('watch=1')).toBeNull();
  expect(nodeWatch(state, true).askEach('watch=1', 'labelSelector=a', 'watch=1')).toEqual([410, `a,${north}`, north]);
  expect(nodeWatch(state, true).ask('', 'kube-proxy/v1')).toBeUndefined();
  expect(nodeWatch(state, false).askEach('watch=1', '', 'watch=1')).toEqual([410, null, null]);
});

test('flannel lists again after a long outage, and otherwise resumes', () => {
  const { hub, askEach } = nodeWatch(folder(), false);
  expect(askEach('', 'watch=1', 'watch=1')).toEqual([null, null, null]);
  hub.headers = {};
  expect(askEach('watch=1', 'watch=1')).toEqual([null, null]);
  hub.time += 60_000;
  expect(askEach('watch=1', '', 'watch=1', 'watch=1')).toEqual([410, null, null, 410]);
  hub.headers = { 'audit-id': 'a' };
  expect(askEach('', 'watch=1', 'watch=1')).toEqual([null, null, null]);
});

test('flannel lists only once though the new selector cannot be stored', () => {
  const { askEach } = nodeWatch(`${folder({ file: '' })}/file/state`, true);
  expect(askEach('watch=1', '', 'watch=1')).toEqual([410, siteSelector('north'), siteSelector('north')]);
});
