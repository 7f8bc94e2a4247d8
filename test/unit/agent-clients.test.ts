import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import protobuf from 'protobufjs';
import { Accounts } from '../../src/agent/clients/accounts.js';
import { requiredAccessOf } from '../../src/agent/clients/required-access.js';
import { AgentFront, TOKEN_FILES, tokenFileOf, tokenOf } from '../support/agent-front.js';
import type { Json } from '../support/control-plane/index.js';
import { createAuthority } from '../support/control-plane/pki.js';
import { scratchFolders } from '../support/scratch.js';

const [SERVICES, NODES] = ['/api/v1/services', '/api/v1/nodes'];
const PRICES = '/api/v1/namespaces/shop/configmaps/prices';
const folder = scratchFolders();
let agent: AgentFront, folders: { kubelet: string; state: string; memory: string };

beforeEach(async () => {
  folders = { kubelet: folder(TOKEN_FILES), state: folder(), memory: folder() };
  agent = await new AgentFront().start(folders);
});
afterEach(() => agent.stop());

const bearing = (token: string) => ({ authorization: `Bearer ${token}` });
const call = (path: string, headers: Json, more: Json = {}) =>
  agent.call(agent.ports.clients, { path, headers, ...more });
/** The cache that the hub would use, or the refusal's code. */
async function outcome(token: string, path: string, userAgent = 'app/1'): Promise<string | number> {
  const { status, body } = await call(path, { ...bearing(token), 'user-agent': userAgent });
  return status === 200 ? body.cache : status;
}
const putToken = (name: string, token: string, path?: string) => {
  const file = join(folders.kubelet, tokenFileOf(name, path));
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, token);
};
async function bootOffline(): Promise<void> {
  agent.stop();
  rmSync(join(folders.kubelet, 'pods'), { recursive: true });
  agent = await new AgentFront().start((folders = { ...folders, memory: folder() }));
  agent.isOnline = false;
}

/** As the kubelet asks, in protobuf. */
async function requestToken(name: string, audience?: string): Promise<Json> {
  const message = (fields: Record<number, string | Uint8Array | undefined>) => {
    const writer = protobuf.Writer.create()
      .uint32(9 << 3)
      .uint32(3607);
    for (const [field, value] of Object.entries(fields))
      if (value !== undefined) writer.uint32((Number(field) << 3) | 2).bytes(Buffer.from(value));
    return writer.finish();
  };
  const spec = message({ 1: audience, 3: message({ 1: 'Pod', 3: name, 4: `${name}-uid` }) });
  const body = Buffer.concat([Buffer.from('k8s\0'), message({ 1: 'type', 2: message({ 1: '', 2: spec }) })]);
  const path = `/api/v1/namespaces/shop/serviceaccounts/${name}/token`;
  return (
    await agent.call(agent.ports.kubelet, { method: 'POST', path, body, headers: { 'user-agent': 'kubelet/v1' } })
  ).body;
}

test.each([
  ['GET', '/api/v1/services?watch=0', 'list', 'services'],
  ['GET', '//api/v1/%73ervices/?watch', 'watch', 'services'],
  ['GET', '/api/v1/watch/namespaces/a/services', 'watch', 'services', 'a'],
  ['GET', '/api/v1/namespaces/a', 'get', 'namespaces', 'a', 'a'],
  ['PUT', '/api/v1/namespaces/a/finalize', 'update', 'namespaces/finalize', 'a', 'a'],
  ['GET', '/api/v1/namespaces/a%2Fsecrets%2Fb', 'get', 'secrets', 'a', 'b'],
  ['GET', '/apis/apps/v1/deployments?fieldSelector=metadata.name%3Db', 'list', 'deployments', undefined, 'b'],
  ['GET', '/api/v1/nodes?fieldSelector=&fieldSelector=metadata.name%3Db', 'list', 'nodes'],
  ['DELETE', '/api/v1/nodes', 'deletecollection', 'nodes'],
  ['POST', '/api/v1/namespaces/a/pods/b/proxy/x/y', 'create', 'pods/proxy', 'a', 'b'],
  ['GET', '/apis/apps/v1', 'get', '/apis/apps/v1'],
  ['GET', '/api/v1/namespaces/a/configmaps/..%2F..%2Fb'],
  ['GET', '/api/v1/namespaces//secrets'],
  ['GET', '/api/v1/nodes?a;fieldSelector=metadata.name%3Db'],
  ['GET', 'http://hub/api/v1/services'],
  ['GET', '/%'],
  ['TRACE', '/api/v1/nodes'],
] as [string, string, ...(string | undefined)[]][])(
  '%s %s needs what the API server asks, or is not read',
  (method, url, ...wanted) => {
    const { verb, resource, namespace, name } = requiredAccessOf(method, url) ?? {};
    expect([verb, resource, namespace, name]).toEqual([0, 1, 2, 3].map((index) => wanted[index]));
  },
);

describe("the kubelet's port", () => {
  test('serves its process as the node, and no other', async () => {
    const ask = () => agent.call(agent.ports.kubelet, { path: NODES, headers: { 'user-agent': 'kubelet/v1' } });
    const other = spawn('sleep', ['60']);
    agent.kubeletPid = other.pid!;
    await expect(ask()).rejects.toThrow();
    await once((other.kill(), other), 'exit');
    agent.kubeletPid = process.pid;
    expect([(await ask()).body, agent.passed.length]).toEqual([{ as: 'node', cache: 'kubelet' }, 1]);
  });

  test("sends nothing to a program that has taken the hub's port", async () => {
    agent.stop();
    const identity = await (await createAuthority('cluster')).issue({ commonName: 'hub', hosts: ['kubernetes'] });
    agent = await new AgentFront().start(folders, identity);
    expect([(await agent.call(agent.ports.kubelet, { path: NODES })).status, agent.passed]).toEqual([503, []]);
  });
});

describe.each([true, false])('any other client, with the uplink up: %s', (isOnline) => {
  const DENIED = isOnline ? 403 : 503;
  beforeEach(async () => {
    await Promise.all([
      outcome(tokenOf('proxy'), NODES, 'kube-proxy'),
      outcome(tokenOf('monitor'), NODES),
      outcome(tokenOf('till'), PRICES),
    ]);
    agent.isOnline = isOnline;
    agent.time += 3_600_000;
    agent.passed.length = 0;
  });

  test.each<[string, Json]>([
    ['nothing', {}],
    ['a password', { authorization: 'Basic YTpi' }],
    ['a token in two words, which the hub takes for none', { authorization: 'Bearer a b' }],
    ["the evacuator's header, with another pod's token", { 'x-yurtctl-as-node': tokenOf('proxy') }],
  ])('is not the node for showing %s', async (_, headers) => {
    expect([(await call(`${NODES}/edge`, { 'user-agent': 'kubelet/v1', ...headers })).status, agent.passed]).toEqual([
      401,
      [],
    ]);
  });

  test('gets what its own rights allow', async () => {
    const paths = [SERVICES, NODES, PRICES, PRICES.replace('shop', 'bank')];
    const outcomes = (name: string) => Promise.all(paths.map((path) => outcome(tokenOf(name), path, name)));
    expect([await outcomes('proxy'), await outcomes('till')]).toEqual([
      ['proxy', 'proxy', DENIED, DENIED],
      [DENIED, DENIED, 'till', DENIED],
    ]);
    expect(agent.passed.map(({ headers }) => headers.authorization)).not.toContain(undefined);
  });

  test.each(['kubelet/v1', 'KUBELET', 'yurthub/v1', 'multiplexer-proxy-edge', 'kube-proxy/v1', '../kubelet'])(
    'is kept from the cache of %s, though it has the right',
    async (userAgent) => expect(await outcome(tokenOf('monitor'), NODES, userAgent)).toBe(''),
  );

  test("is no pod for naming one in its token, or for holding that pod's token for another audience", async () => {
    putToken('proxy', tokenOf('proxy', 'for-vault'), 'vault');
    for (const signature of ['forged', 'for-vault'])
      expect(await outcome(tokenOf('proxy', signature), SERVICES)).toBe(isOnline ? 401 : 503);
  });

  test('with a token from elsewhere, or as another, gets what the API server allows and nothing cached', async () => {
    const impersonating = await call(SERVICES, { ...bearing(tokenOf('proxy')), 'impersonate-user': 'a' });
    expect([await outcome('administrator', SERVICES), impersonating.status]).toEqual([isOnline ? '' : 503, DENIED]);
  });

  test('cannot have the hub drop its token', async () => {
    await call(NODES, { ...bearing(tokenOf('monitor')), connection: 'Authorization' });
    expect(agent.passed.map(({ headers }) => headers.connection)).toEqual(['keep-alive']);
  });
});

test('rights that are known cost no request, and those that were taken away end', async () => {
  await outcome(tokenOf('proxy'), SERVICES);
  const { reviews } = agent;
  agent.revoked.add('proxy');
  expect([await outcome(tokenOf('proxy'), SERVICES), agent.reviews]).toEqual(['app', reviews]);
  agent.time += 300_000;
  const { status, body } = await call(SERVICES, bearing(tokenOf('proxy')));
  expect([status, body.message]).toEqual([
    403,
    expect.stringContaining('"system:serviceaccount:shop:proxy" cannot list'),
  ]);

  agent.revoked.clear();
  agent.time += 5000;
  expect(await outcome(tokenOf('proxy'), SERVICES)).toBe('app');
});

test("local DNS shares its cache with the cluster's own, which has a higher priority", async () => {
  expect([await outcome(tokenOf('proxy'), NODES, 'coredns'), await outcome(tokenOf('dns'), NODES, 'coredns')]).toEqual([
    'coredns',
    'coredns',
  ]);
});

test('an account with all its client names keeps them when its priority rises', () => {
  const accounts = new Accounts(folder(), { rules: async () => 'silent' });
  const claim = (name: string, priority: number) => accounts.claim({ account: 'shop/app', priority } as Json, name);
  expect([...'abcdefghi'].filter((name) => !claim(name, 0))).toEqual(['i']);
  expect(claim('a', 1)).toBe(true);
});

test('one token that the API server refuses just before a cut does not cost its account the outage', async () => {
  await outcome(tokenOf('proxy'), SERVICES);
  const ended = tokenOf('proxy', 'ended');
  putToken('proxy', ended);
  agent.time += 3_600_000;
  expect(await outcome(ended, SERVICES)).toBe(401);
  agent.isOnline = false;
  expect(await outcome(tokenOf('proxy'), SERVICES)).toBe('app');
});

test('a pod is known by its former token for a while', async () => {
  await outcome(tokenOf('proxy'), SERVICES);
  putToken('proxy', tokenOf('proxy', 'signed-again'));
  agent.isOnline = false;
  expect(await outcome(tokenOf('proxy'), SERVICES)).toBe('app');
});

test('offline, a pod keeps the tokens that it has', async () => {
  putToken('till', 'for vault', 'vault');
  expect((await requestToken('till')).status.token).toBe('real');
  agent.isOnline = false;
  expect([await requestToken('till'), (await requestToken('till', 'vault')).status.token]).toMatchObject([
    { spec: { boundObjectRef: { uid: 'till-uid' } }, status: { token: tokenOf('till') } },
    'for vault',
  ]);
});

test('after an offline boot a placeholder has the rights of before, and stands for the real token once that is back', async () => {
  await outcome(tokenOf('proxy'), SERVICES);
  const ofLastBoot =
    ((agent.isOnline = false), rmSync(join(folders.kubelet, tokenFileOf('proxy'))), await requestToken('proxy'));
  await bootOffline();
  const [own, forVault] = [await requestToken('proxy'), await requestToken('proxy', 'vault')];
  putToken('proxy', own.status.token);
  const outcomes = [own, forVault, ofLastBoot].map(({ status }) => outcome(status.token, SERVICES));
  expect([await Promise.all(outcomes), await outcome(own.status.token, PRICES)]).toEqual([['app', 503, 503], 503]);

  [agent.isOnline, agent.time] = [true, 3_600_000];
  expect(await outcome(own.status.token, SERVICES)).toBe('app');
  putToken('proxy', tokenOf('proxy'));
  expect((await call(NODES, bearing(own.status.token))).body.as).toBe(`Bearer ${tokenOf('proxy')}`);
});

test('the evacuator is the node for an evacuation, and for nothing else', async () => {
  const asNode = (method: string, path: string) =>
    call(path, { 'x-yurtctl-as-node': tokenOf('yurtctl-evacuator'), 'user-agent': 'kubelet' }, { method });
  expect((await asNode('POST', '/api/v1/namespaces/shop/pods/a/eviction')).body).toEqual({ as: 'node', cache: '' });
  for (const path of [PRICES, '/api/v1/namespaces/shop/secrets/a', SERVICES])
    expect((await asNode('GET', path)).status).toBe(401);
  expect((await asNode('POST', '/api/v1/namespaces/shop/serviceaccounts/a/token')).status).toBe(401);
});

describe('a connection', () => {
  const EXEC = '/api/v1/namespaces/shop/pods/a/exec';
  const upgrade = (headers: Json) =>
    agent
      .open(agent.ports.clients, {
        method: 'POST',
        path: EXEC,
        headers: { connection: 'Upgrade', upgrade: 'echo', ...headers },
      })
      .end();

  test('can be upgraded, by one who has the right', async () => {
    const [, socket] = await once(upgrade(bearing(tokenOf('till'))), 'upgrade');
    socket.write('hello');
    expect(String((await once(socket, 'data'))[0])).toBe('hello');
    const [refusal] = await once(upgrade({}), 'response');
    expect([refusal.statusCode, agent.passed.length]).toEqual([401, 1]);
  });

  test('whose upgrade the hub declines carries nothing further', async () => {
    const socket = connect({ host: '127.0.0.1', port: agent.ports.clients, rejectUnauthorized: false });
    const headers = `Host: a\r\nAuthorization: Bearer ${tokenOf('till')}\r\nConnection: Upgrade\r\nUpgrade: other`;
    socket.write(`POST ${EXEC} HTTP/1.1\r\n${headers}\r\n\r\nGET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n`);
    const answer = await text(socket);
    expect([answer.split('\r')[0], answer.includes('smuggled')]).toEqual(['HTTP/1.1 400 Bad Request', false]);
  });
});
