import { once } from 'node:events';
import { createServer, get, request, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { LiveSlices, slimService, slimSlice } from '../../src/agent/endpoints/live-slices.js';
import { OwnPods } from '../../src/agent/endpoints/own-pods.js';
import { SliceStore } from '../../src/agent/endpoints/store.js';
import { Forwarder } from '../../src/agent/proxy/forward.js';
import { KubeletRequests } from '../../src/agent/proxy/kubelet.js';
import { router } from '../../src/agent/proxy/router.js';
import type { Json } from '../support/control-plane/index.js';
import { scratchFolders } from '../support/scratch.js';

const SLICES = '/apis/discovery.k8s.io/v1/endpointslices';
const POD = '/api/v1/namespaces/shop/pods/a';
const folder = scratchFolders();
const portOf = (server: Server) => (server.address() as AddressInfo).port;
const slice = (name: string, labels: Json = {}, nodes = ['self', 'far']): Json =>
  slimSlice({
    metadata: { name, namespace: 'shop', labels: { 'kubernetes.io/service-name': name, ...labels } },
    addressType: 'IPv4',
    endpoints: nodes.map((nodeName) => ({ addresses: ['10.0.0.1'], nodeName })),
  });

let hub: Server, agent: Server, store: SliceStore, ownPods: OwnPods, memory: string, logged: string[];

beforeEach(async () => {
  hub = createServer(async (asked, response) => {
    const body = await text(asked);
    if (asked.url === POD)
      return response.end(JSON.stringify({ metadata: { uid: 'u' }, accept: asked.headers.accept }));
    response
      .writeHead(201, { 'x-hub': 'yes' })
      .end(JSON.stringify([asked.method, asked.url, asked.headers.authorization, body]));
  });
  await once(hub.listen(0, '127.0.0.1'), 'listening');
  [memory, logged] = [folder(), []];
  [store, ownPods] = [new SliceStore(memory), new OwnPods(memory, false, () => {})];
  const port = portOf(hub);
  const forwarder = new Forwarder((options) => request({ ...options, host: '127.0.0.1', port }));
  const log = (line: string) => logged.push(line);
  const tokens = { answerOffline: () => undefined };
  const kubelet = new KubeletRequests({ forwarder, tokens, ownPods, log, cached: () => undefined, onStart() {} });
  const calico = { handlerOf: () => undefined };
  agent = createServer(router({ forwarder, slices: store, kubelet, calico, refusesStreaming: true }));
  await once(agent.listen(0, '127.0.0.1'), 'listening');
});
afterEach(() => {
  for (const server of [agent, hub]) server.close().closeAllConnections();
});

const ask = (path: string, userAgent: string, more: Json = {}) =>
  fetch(`http://127.0.0.1:${portOf(agent)}${path}`, { ...more, headers: { 'user-agent': userAgent, ...more.headers } });
const list = async (query = ''): Promise<Json> => (await ask(`${SLICES}?${query}`, 'kube-proxy/v1')).json();

/** The function that it gives reads the next event. */
async function watch(query: string): Promise<() => Promise<Json>> {
  const options = { port: portOf(agent), host: '127.0.0.1', headers: { 'user-agent': 'CoreDNS/1.12' } };
  const [response] = await once(get({ ...options, path: `${SLICES}?watch=true&${query}` }), 'response');
  const reader = createInterface({ input: response }).on('error', () => {});
  const lines = reader[Symbol.asyncIterator]();
  return async () => JSON.parse((await lines.next()).value);
}
const brief = ({ type, object }: Json) => `${type} ${object.metadata.name ?? object.code}`;

test('any other request reaches the hub as it came, and so does its answer', async () => {
  const answer = await ask('/api/v1/x?a=b', 'app', {
    method: 'POST',
    body: 'é',
    headers: { authorization: 'Bearer t' },
  });
  expect([answer.status, answer.headers.get('x-hub'), await answer.json()]).toEqual([
    201,
    'yes',
    ['POST', '/api/v1/x?a=b', 'Bearer t', 'é'],
  ]);
  expect((await ask(SLICES, 'app')).status).toBe(201);
});

test('a client is told to ask again while the hub restarts', async () => {
  await once(hub.close(), 'close');
  const { status, headers } = await ask('/version', 'kubelet/v1');
  expect([status, headers.get('retry-after')]).toEqual([503, '1']);
});

test('a streaming watch is refused as an old server would', async () => {
  const answer = await ask('/api/v1/pods?watch=true&sendInitialEvents=true', 'kubelet/v1');
  expect([answer.status, ((await answer.json()) as Json).reason]).toEqual([422, 'Invalid']);
});

test("the kubelet's reports are read, and no other client's; one that cannot be read still reaches the hub", async () => {
  const patch = (userAgent: string, body: string) => ask(`${POD}/status`, userAgent, { method: 'PATCH', body });
  const isReady = (status: string) =>
    JSON.stringify({ metadata: { uid: 'u' }, status: { conditions: [{ type: 'Ready', status }] } });
  expect(await (await ask(POD, 'kubelet/v1', { headers: { accept: 'protobuf' } })).json()).toMatchObject({
    accept: 'application/json',
  });
  await patch('kubelet/v1', isReady('True'));
  await patch('app', isReady('False'));
  expect([(await patch('kubelet/v1', '{')).status, logged.length, ownPods.report().pods.u.isReady]).toEqual([
    201,
    1,
    true,
  ]);
});

test('no list is answered before the agent has the whole of it', async () => {
  store.put('a', slice('a'));
  const early = list();
  await ask('/version', 'curl');
  store.put('b', slice('b'));
  store.open();
  expect((await early).items).toHaveLength(2);
});

test('a watch gets what it missed and what follows, by its selector, each under a version of its own', async () => {
  for (const name of ['a', 'b']) store.put(name, slice(name));
  store.put('h', slice('h', { headless: '' }));
  store.open();
  const { items, metadata } = await list('labelSelector=!headless');
  store.delete('b');
  const next = await watch(`labelSelector=!headless&resourceVersion=${metadata.resourceVersion}`);
  store.put('h', slice('h', { headless: '' }, []));
  store.put('a', slice('a'));
  store.put('a', slice('a', {}, []));
  store.put('c', slice('c'));
  store.put('a', slice('a', { headless: '' }));
  const events = [await next(), await next(), await next(), await next()];
  expect([items.length, events.map(brief)]).toEqual([2, ['DELETED b', 'MODIFIED a', 'ADDED c', 'DELETED a']]);
  expect(
    new Set([items[0], ...events.map(({ object }) => object)].map((one) => one.metadata.resourceVersion)).size,
  ).toBe(5);
});

test("a watch from the API server's version, an earlier agent's, or before forgotten deletions must list again", async () => {
  store.open();
  const first = store.revision;
  for (let index = 0; index <= 1000; index++) {
    store.put(`s${index}`, slice(`s${index}`));
    store.delete(`s${index}`);
  }
  for (const version of [first, 9e9])
    expect(brief(await (await watch(`resourceVersion=${version}`))())).toBe('ERROR 410');
  expect(new SliceStore(memory).changesSince(store.revision)).toBeUndefined();
});

test('a watch is told to list again as the agent ends', async () => {
  store.open();
  const next = await watch(`resourceVersion=${store.revision}`);
  store.expireWatches();
  expect(brief(await next())).toBe('ERROR 410');
});

test("a Service's annotation outranks its Namespace's, and a slice is empty until its Service is known", () => {
  const annotated = (name: string, topology?: string) =>
    slimService({
      metadata: { name, namespace: 'shop', annotations: topology ? { 'openyurt.io/topologyKeys': topology } : {} },
    });
  const services = [annotated('silent'), annotated('spans', '*'), annotated('misspelt', 'openyurt.io/nodePool')];
  const slices = ['silent', 'spans', 'misspelt', 'unknown'].map((name) => slice(name));
  const inputs = {
    service: (key: string) => services.find(({ name }) => name === key),
    slices: () => slices,
    slicesOf: (key: string) => slices.filter(({ service }) => service === key),
    topologyOf: () => 'openyurt.io/nodepool',
    site: () => ({ nodeName: 'self', podRanges: [], members: new Set<string>(), nodes: new Map(), isUplinkUp: true }),
  };
  new LiveSlices(inputs, store, () => {}).open();
  expect(store.all().map(({ json }) => JSON.parse(json).endpoints.length)).toEqual([1, 2, 1, 0]);
});

test("the API server's Service and the cluster's DNS take nothing from their Namespace", () => {
  const services = [
    { namespace: 'default', name: 'kubernetes' },
    { namespace: 'kube-system', name: 'dns', labels: { 'k8s-app': 'kube-dns' } },
    { namespace: 'default', name: 'db' },
  ].map((metadata) => slimService({ metadata }));
  const inputs = {
    service: (key: string) => services.find(({ name }) => name === key),
    topologyOf: () => 'openyurt.io/nodepool',
  };
  const live = new LiveSlices(inputs as Json, store, () => {});
  expect(services.map(({ name }) => live.rulesOf(name)?.reach)).toEqual(['cluster', 'cluster', 'pool']);
});
