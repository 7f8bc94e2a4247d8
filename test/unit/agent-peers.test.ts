import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { connect, createServer as createTlsServer } from 'node:tls';
import { probeTcp } from '../../src/agent/network.js';
import { PeerClient } from '../../src/agent/peers/client.js';
import { lanAddresses } from '../../src/agent/peers/discovery.js';
import { peerListener } from '../../src/agent/peers/listener.js';
import { MOST_PEERS } from '../../src/agent/peers/message.js';
import { isHostRunning } from '../../src/agent/peers/probe.js';
import { PeerTable } from '../../src/agent/peers/table.js';
import type { Json } from '../support/control-plane/index.js';
import { scratchFolders } from '../support/scratch.js';
import { waitFor } from '../support/wait.js';

const folder = scratchFolders();
const REPORT = { pods: { u: { isReady: true, addresses: ['10.244.2.5'] } }, isComplete: true };
const MESSAGE = { format: 1 as const, pool: 'north', podRanges: ['10.244.2.0/24'], report: REPORT };
const NEVER = 1e9;
const rosters: PeerTable[] = [];

function table({ timing, ...more }: Json = {}): PeerTable {
  const quiet = { onChange() {}, onDeath() {}, log() {}, isHostThere: async () => true };
  const times = { silenceMs: NEVER, graceMs: NEVER, forgetMs: NEVER, ...timing };
  rosters.push(new PeerTable({ stateFolder: folder(), memoryFolder: folder(), ...quiet, timing: times, ...more }));
  return rosters.at(-1)!;
}
const viewOf = (known: PeerTable, name = 'b') => known.peers.get(name)?.view;
afterAll(() => rosters.forEach((one) => [...one.peers.keys()].forEach((name) => one.forget(name))));

describe('a peer that falls silent', () => {
  test('keeps its last report for as long as its host answers, and is dead once that does not', async () => {
    let [probes, isThere] = [0, true];
    const known = table({ timing: { silenceMs: 1 }, isHostThere: async () => ++probes > 0 && isThere });
    known.noteMessage('b', '10.0.0.2', MESSAGE);
    await waitFor('three probes', () => probes >= 3);
    expect(viewOf(known)).toEqual(REPORT);
    isThere = false;
    await waitFor('its death', () => viewOf(known) === 'dead');

    [probes, isThere] = [0, true];
    await waitFor('three probes of the host as it boots', () => probes >= 3);
    expect([viewOf(known), known.noteHeartbeat('b')]).toEqual(['dead', false]);
    known.noteMessage('b', '10.0.0.2', MESSAGE);
    expect(viewOf(known)).toEqual(REPORT);
  });

  test.each([
    ['is left to the API server after the grace', { graceMs: 5 }, 'silent'],
    ['is forgotten in the end', { forgetMs: 5 }, undefined],
  ])('%s', async (_, timing, view) => {
    const known = table({ timing: { silenceMs: 1, ...timing } });
    known.noteMessage('b', '10.0.0.2', MESSAGE);
    await waitFor('a change', () => typeof viewOf(known) !== 'object');
    expect(viewOf(known)).toBe(view);
  });

  test('keeps its report through a restart of this agent, and is found dead after a boot without it', async () => {
    const places = { stateFolder: folder(), memoryFolder: folder() };
    table(places).noteMessage('b', '10.0.0.2', MESSAGE);
    expect(viewOf(table(places))).toEqual(REPORT);
    const booted = table({
      stateFolder: places.stateFolder,
      timing: { silenceMs: 1 },
      isHostThere: async () => false,
    });
    expect(viewOf(booted)).toBe('silent');
    await waitFor('its death', () => viewOf(booted) === 'dead');
  });
});

test('5,000 nodes of one pool on one LAN make no more peers than a site has, and a dead one gives way', () => {
  const known = table();
  const taken = Array.from({ length: 5000 }, (_, index) => known.noteMessage(`n${index}`, '10.0.0.2', MESSAGE));
  expect([taken.filter(Boolean).length, known.hasRoom()]).toEqual([MOST_PEERS, false]);
  known.peers.get('n3')!.view = 'dead';
  expect([known.noteMessage('new', '10.0.0.2', MESSAGE), known.peers.size, known.peers.has('n3')]).toEqual([
    true,
    MOST_PEERS,
    false,
  ]);
});

test.concurrent.each([
  ['whose agent restarts', 'refused open silent', true],
  ["whose agent's port is firewalled", 'silent open silent', true],
  ['whose own ports are both firewalled', 'silent silent open', true],
  ['whose agent restarts behind a firewall and a NetworkPolicy', 'refused silent silent', true],
  ['whose agent and kubelet both restart', 'refused refused open', true],
  ['that shuts down or boots', 'refused refused silent', false],
  ['that has lost power', 'silent silent silent', false],
])('a host %s (%s) runs: %s', async (_, outcomes, isRunning) => {
  const [agent, kubelet, service] = outcomes.split(' ').map((address) => ({ address, port: 1 }));
  expect(await isHostRunning({ agent, kubelet, services: [service] }, async (outcome) => outcome as 'open')).toBe(
    isRunning,
  );
});

test('a knock tells an open port from a closed one', async () => {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const ask = () => probeTcp('127.0.0.1', port, new AbortController().signal);
  const whileOpen = await ask();
  await once(server.close(), 'close');
  expect([whileOpen, await ask()]).toEqual(['open', 'refused']);
});

test("announcements go to each LAN, and to no pod's network", () => {
  const v4 = (address: string, netmask: string): Json => [{ family: 'IPv4', address, netmask }];
  const eth1 = [{ family: 'IPv6', address: 'fe80::1' }] as Json;
  const links = {
    eth0: v4('192.168.5.7', '255.255.254.0'),
    eth1,
    br0: v4('10.244.1.1', '255.255.255.0'),
    wg0: v4('10.9.0.2', '255.255.255.255'),
  };
  expect([lanAddresses(links, ['10.244.1.0/24']), lanAddresses({ eth1 }, [])]).toEqual([
    ['192.168.5.255'],
    ['ff02::1%eth1'],
  ]);
});

describe('the channel', () => {
  const keys = folder();
  const pem = (name: string) => ({
    cert: readFileSync(`${keys}/${name}.crt`),
    key: readFileSync(`${keys}/${name}.key`),
    ca: [readFileSync(`${keys}/ca.crt`, 'utf8')],
  });
  const known = table();
  const listener = peerListener({ nodeName: 'a', pool: 'north' }, known);
  let port: number;

  beforeAll(async () => {
    const make = (name: string, subject: string, signer?: string) =>
      `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key -out ${name}.crt -subj ${subject} ${signer ? `-addext extendedKeyUsage=clientAuth -CA ${signer}.crt -CAkey ${signer}.key` : ''}`;
    const node = (name: string) => `/O=system:nodes/CN=system:node:${name}`;
    const all = [
      make('ca', '/CN=ca'),
      make('other-ca', '/CN=ca'),
      make('foreign', node('c'), 'other-ca'),
      make('user', '/O=people/CN=system:node:c', 'ca'),
    ];
    execFileSync('sh', ['-ec', [...all, ...['a', 'b', 'c'].map((name) => make(name, node(name), 'ca'))].join('\n')], {
      cwd: keys,
      stdio: 'pipe',
    });
    listener.setSecureContext(pem('a'));
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    ({ port } = listener.address() as AddressInfo);
  });
  afterAll(() => void listener.close());

  test('carries a report, and each change, under the name in the certificate', async () => {
    const speaker = new PeerClient(port, () => pem('b'));
    speaker.say(MESSAGE);
    speaker.dial('a', '127.0.0.1');
    expect(await waitFor('its report', () => viewOf(known))).toEqual(REPORT);
    speaker.say({ ...MESSAGE, report: { ...REPORT, pods: {} } });
    await waitFor('the change', () => JSON.stringify(viewOf(known)).includes('"pods":{}'));
    speaker.hangUp('a');
  });

  test.each(['foreign', 'user', 'b'])(
    'says nothing to a listener that is called c, and shows the certificate %s',
    async (shown) => {
      const impostor = createTlsServer(pem(shown));
      await once(impostor.listen(0, '127.0.0.1'), 'listening');
      const speaker = new PeerClient((impostor.address() as AddressInfo).port, () => pem('a'));
      speaker.say(MESSAGE);
      speaker.dial('c', '127.0.0.1');
      const heard = await new Promise((resolve) =>
        impostor
          .on('tlsClientError', () => resolve(''))
          .on('secureConnection', (socket) =>
            socket
              .on('error', () => {})
              .on('data', resolve)
              .on('close', () => resolve('')),
          ),
      );
      speaker.hangUp('c');
      impostor.close();
      expect(String(heard)).toBe('');
    },
  );

  test('is not opened with a damaged certificate, which is no crash', () => {
    const speaker = new PeerClient(port, () => ({ cert: '\0'.repeat(99), key: '\0'.repeat(99), ca: [] }));
    expect(() => speaker.dial('a', '127.0.0.1')).not.toThrow();
  });

  test.each<[string, string | undefined, string]>([
    ['no certificate', undefined, JSON.stringify(MESSAGE)],
    ["another cluster's certificate", 'foreign', JSON.stringify(MESSAGE)],
    ["a certificate that is no node's", 'user', JSON.stringify(MESSAGE)],
    ['another pool', 'c', JSON.stringify({ ...MESSAGE, pool: 'south' })],
    [
      'a range that would be more than one in a rule',
      'c',
      JSON.stringify({ ...MESSAGE, podRanges: ['10.0.0.0/8 accept'] }),
    ],
    ['a line that does not end', 'c', 'x'.repeat(2 ** 20)],
  ])('hangs up on %s', async (_, identity, line) => {
    const socket = connect({ ...(identity && pem(identity)), host: '127.0.0.1', port, rejectUnauthorized: false });
    await new Promise((resolve) =>
      socket
        .on('error', () => {})
        .on('close', resolve)
        .resume()
        .write(`${line}\n`),
    );
    expect(known.peers.has('c')).toBe(false);
  });
});
