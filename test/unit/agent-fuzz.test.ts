import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { Agent } from 'node:https';
import { type AddressInfo, connect as connectPlain, type Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { Discovery } from '../../src/agent/peers/discovery.js';
import { peerListener } from '../../src/agent/peers/listener.js';
import { PeerTable } from '../../src/agent/peers/table.js';
import { AgentFront, authority, serving, TOKEN_FILES, tokenOf } from '../support/agent-front.js';
import type { Json } from '../support/control-plane/index.js';
import { scratchFolders } from '../support/scratch.js';
import { seededRandom } from '../support/sweep.js';
import { waitFor } from '../support/wait.js';

const ROUNDS = 120;
const folder = scratchFolders();
const random = seededRandom('fuzz');
const below = (limit: number) => Math.floor(random() * limit);
const pick = <T>(items: readonly T[]): T => items[below(items.length)];
const ODD = [
  '\0',
  '\r\n',
  '%',
  '%2F',
  '..',
  '"',
  '\\',
  '{',
  '[',
  '1e999',
  'null',
  '__proto__',
  'constructor',
  ' ',
  ';',
  '\xff',
  'x'.repeat(70_000),
];

function mutated(sample: string): Buffer {
  let text = sample;
  for (let count = below(4); count >= 0; count--) {
    const at = below(text.length);
    text = text.slice(0, at) + pick(['', pick(ODD), String.fromCharCode(below(256))]) + text.slice(at + below(6));
  }
  return Buffer.from(text, 'latin1');
}

const HEAD = `HTTP/1.1\r\nHost: a\r\nUser-Agent: kubelet/v1\r\nAuthorization: Bearer ${tokenOf('proxy')}\r\n`;
const REQUESTS = [
  `GET /api/v1/services?watch=true&fieldSelector=metadata.name%3Da ${HEAD}\r\n`,
  `POST /api/v1/namespaces/shop/serviceaccounts/a/token ${HEAD}Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n`,
  `GET /api/v1/nodes ${HEAD}\r\nGET /api/v1/nodes ${HEAD}Connection: Upgrade\r\nUpgrade: echo\r\n\r\nhello`,
  `CONNECT 127.0.0.1:1 ${HEAD}\r\n`,
];
const REPORT = { pods: { u: { isReady: true, addresses: ['10.244.2.5'] } }, isComplete: true };
const MESSAGE = `${JSON.stringify({ format: 1, pool: 'north', podRanges: ['10.244.2.0/24'], report: REPORT })}\n`;

const table = new PeerTable({
  ...{ stateFolder: folder(), memoryFolder: folder(), timing: { silenceMs: 1e9, graceMs: 1e9, forgetMs: 1e9 } },
  ...{ onChange() {}, onDeath() {}, log() {}, isHostThere: async () => true },
});
const peers = peerListener({ nodeName: 'a', pool: 'north' }, table);
let agent: AgentFront, peerPort: number, asPeer: Json;

beforeAll(async () => {
  agent = await new AgentFront().start({ kubelet: folder(TOKEN_FILES), state: folder(), memory: folder() });
  asPeer = await authority.issue({ commonName: 'system:node:b', organizations: ['system:nodes'] });
  peers.setSecureContext({ ...serving, ca: authority.cert });
  await once(peers.listen(0, '127.0.0.1'), 'listening');
  peerPort = (peers.address() as AddressInfo).port;
});
afterAll(() => {
  agent.stop();
  peers.close();
  table.forget('b');
});

const dial = (port: number, more = {}): Socket =>
  connect({ host: '127.0.0.1', port, rejectUnauthorized: false, ...more });
/** Gives what came back before the connection ended. */
const heardOn = (socket: Socket) =>
  new Promise<string>((resolve) => {
    let heard = '';
    socket
      .on('data', (data) => (heard += data))
      .on('error', () => {})
      .on('close', () => resolve(heard));
  });
const kubeletIsServed = async () =>
  expect((await agent.call(agent.ports.kubelet, { path: '/', headers: { 'user-agent': 'kubelet/v1' } })).status).toBe(
    200,
  );

// An exception in a listener fails the test, since it would end the agent.
test('mutated requests, messages and handshakes crash no listener, and none reaches the hub as the node', async () => {
  const targets = [
    () => dial(agent.ports.clients).end(mutated(pick(REQUESTS))),
    () => dial(peerPort, asPeer).end(mutated(MESSAGE + MESSAGE)),
    () =>
      connectPlain(pick([peerPort, ...Object.values(agent.ports)]), '127.0.0.1').end(
        mutated(`\x16\x03\x01\x02\0\x01${MESSAGE}`),
      ),
  ];
  for (let round = 0; round < ROUNDS; round += 10) {
    const sockets = Array.from({ length: 10 }, () => targets.map((open) => open())).flat();
    await Promise.all([...sockets.map(heardOn), kubeletIsServed()]);
  }
  const ofOthers = agent.passed.filter(({ url }) => url !== '/');
  expect(ofOthers.filter(({ headers }) => !headers.authorization || /^kubelet\//.test(headers['user-agent']!))).toEqual(
    [],
  );
  await heardOn(dial(peerPort, asPeer).end(MESSAGE));
  expect(table.peers.get('b')?.view).toEqual(REPORT);
});

test('mutated datagrams name no node that cannot be one', async () => {
  const free = createSocket('udp4');
  await once(free.bind(0, '127.0.0.1'), 'listening');
  const [{ port }, found] = [free.address(), new Set<string>()];
  await once(free.close(), 'close');
  const discovery = new Discovery(port, { nodeName: 'a', site: 's' }, (name) => found.add(name));
  const sender = createSocket('udp4');
  const send = (bytes: Buffer) => new Promise((resolve) => sender.send(bytes, port, '127.0.0.1', resolve));
  const isHeard = (name: string) =>
    waitFor(name, async () => (await send(Buffer.from(`yurtctl/1 s ${name}`)), found.has(name)));
  await isHeard('first');
  for (let round = 0; round < ROUNDS; round++) await send(mutated('yurtctl/1 s north-2').subarray(0, 60_000));
  await isHeard('last');
  for (const socket of [sender, ...Object.values<Json>((discovery as Json).sockets)]) socket.close();
  expect([...found].filter((name) => !/^[a-z0-9][a-z0-9.-]{0,252}$/.test(name))).toEqual([]);
});

test.each([
  ['headers without end', `GET / ${HEAD}A: ${'x'.repeat(20_000)}`, '431'],
  ['two lengths', `POST / ${HEAD}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n`, '400'],
  [
    'a huge body and no token',
    'POST /api/v1/pods HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 9999999999\r\n\r\n',
    '401',
  ],
])('a request with %s is refused before it is whole', async (_, request, status) => {
  const socket = dial(agent.ports.clients);
  socket.write(request);
  expect((await heardOn(socket)).split(' ')[1]).toBe(status);
});

test('a flood of connections ends its own oldest, and shuts neither a pod nor the kubelet out', async () => {
  const asPod = () =>
    agent.open(agent.ports.clients, {
      path: '/api/v1/nodes',
      agent: kept,
      headers: { authorization: `Bearer ${tokenOf('proxy')}` },
    });
  const isReused = async (asked = asPod()) => (
    await text((await once(asked.end(), 'response'))[0]),
    asked.reusedSocket
  );
  const kept = new Agent({ keepAlive: true });
  await isReused();
  const sockets = Array.from({ length: 80 }, () =>
    connectPlain(agent.ports.clients, '127.0.0.1')
      .on('error', () => {})
      .resume(),
  );
  await waitFor('all but 32 to be ended', () => sockets.filter(({ destroyed }) => destroyed).length === 48);
  await kubeletIsServed();
  expect([await isReused(), (await agent.call(agent.ports.clients, { path: '/version' })).status]).toEqual([true, 200]);
  for (const socket of [...sockets, kept]) socket.destroy();
});

test('a thousand requests sent at once cost the uplink no more than two', async () => {
  const [socket, before] = [dial(agent.ports.clients), agent.reviews];
  socket.write('GET /api/v1/services HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer x\r\n\r\n'.repeat(1000));
  await heardOn(socket);
  await kubeletIsServed();
  expect(agent.reviews - before).toBeLessThanOrEqual(2);
});
