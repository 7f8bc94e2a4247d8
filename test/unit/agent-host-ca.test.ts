import { afterEach, describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { execFileSync, spawn } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createHttpsServer, get } from 'node:https';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { SocketOwners } from '../../src/agent/clients/sockets.js';
import { SliceStore } from '../../src/agent/endpoints/store.js';
import { CaDelivery } from '../../src/agent/host-ca/delivery.js';
import { createHostCa, issueForHub } from '../../src/agent/host-ca/issue.js';
import { Refusals } from '../../src/agent/host-ca/refusals.js';
import { sortingListener } from '../../src/agent/host-ca/sorter.js';
import { HubClient } from '../../src/agent/hub/client.js';
import { Connections } from '../../src/agent/proxy/connections.js';
import { Forwarder } from '../../src/agent/proxy/forward.js';
import { router } from '../../src/agent/proxy/router.js';
import { tlsServer } from '../../src/agent/proxy/servers.js';
import { authority, serving } from '../support/agent-front.js';
import type { Json } from '../support/control-plane/index.js';
import { scratchFolders } from '../support/scratch.js';

const folder = scratchFolders();
const CA = createHostCa();
const CA_ALONE = new X509Certificate(CA).toString();
const PEM = issueForHub(CA, 'edge-1', ['10.96.0.1', '127.0.0.1']);
const VOLUME = 'pods/uid/volumes/kubernetes.io~projected/api/ca.crt';

const servers: Server[] = [];
afterEach(() => servers.splice(0).forEach((server) => server.close()));

async function portOf(server: Server): Promise<number> {
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

describe("a hub's certificate", () => {
  test('passes the strictest check under its own CA, and none under that of another host', () => {
    const cwd = folder({ 'own.pem': CA, 'other.pem': createHostCa(), 'hub.pem': PEM });
    const verify = (ca: string) =>
      execFileSync('openssl', ['verify', '-x509_strict', '-purpose', 'sslserver', '-CAfile', ca, 'hub.pem'], {
        cwd,
        stdio: 'pipe',
      });
    expect(String(verify('own.pem'))).toBe('hub.pem: OK\n');
    expect(() => verify('other.pem')).toThrow();
  });

  test('has its node and each address, whatever their length and spelling', () => {
    const name = fc.stringMatching(/^[a-z][a-z0-9.-]{0,252}$/, { size: 'max' });
    const property = fc.property(
      name,
      fc.array(fc.oneof(fc.ipV4(), fc.ipV6()), { maxLength: 4 }),
      (node, addresses) => {
        const issued = new X509Certificate(issueForHub(CA, node, addresses));
        expect(issued.subject).toBe(`O=system:nodes\nCN=system:node:${node}`);
        expect(addresses.filter((address) => !issued.checkIP(address))).toEqual([]);
      },
    );
    fc.assert(property, { seed: 30, numRuns: 60 });
  });
});

describe("the host's CA", () => {
  const configMap = { kind: 'ConfigMap', data: { 'ca.crt': 'the cluster\n' } };
  const ROOT_CA = '/api/v1/namespaces/shop/configmaps?fieldSelector=metadata.name%3Dkube-root-ca.crt';

  async function linesFor(path: string, userAgent: string): Promise<Json[]> {
    const hubServer = createHttpsServer(serving, ({ url }, response) => {
      if (!url!.includes('watch')) return void response.end(JSON.stringify({ items: [configMap] }));
      const event = `${JSON.stringify({ type: 'MODIFIED', object: configMap })}\n`;
      response.write(event + event.slice(0, 20), () => response.end(event.slice(20)));
    });
    const forwarder = new Forwarder(
      new HubClient({ host: '127.0.0.1', port: await portOf(hubServer) }, { ca: authority.cert }).open,
    );
    const delivery = new CaDelivery(CA, { kubelet: folder(), memory: folder() });
    const kubelet: Json = { handlerOf: () => undefined };
    const agent = createHttpsServer(
      serving,
      router({
        forwarder,
        delivery,
        kubelet,
        calico: { handlerOf: () => undefined },
        slices: new SliceStore(folder()),
        refusesStreaming: true,
      }),
    );
    const to = {
      host: '127.0.0.1',
      port: await portOf(agent),
      ca: authority.cert,
      servername: 'kubernetes',
      agent: false,
    };
    const [answer] = await once(get({ ...to, path, headers: { 'user-agent': userAgent } }), 'response');
    const lines = (await text(answer)).split('\n').filter(Boolean);
    hubServer.closeAllConnections();
    return lines.map((line) => JSON.parse(line)).map(({ items, object }) => (object ?? items[0]).data['ca.crt']);
  }

  test("is added, with no key, to the kubelet's lists and watches of the pods' CAs, and to nothing else", async () => {
    const both = `the cluster\n${CA_ALONE}`;
    expect(await linesFor(ROOT_CA, 'kubelet/v1.34')).toEqual([both]);
    expect(await linesFor(`${ROOT_CA}&watch=true`, 'kubelet/v1.34')).toEqual([both, both]);
    expect(await linesFor(ROOT_CA, 'operator/v1')).toEqual(['the cluster\n']);
    expect(await linesFor(ROOT_CA.replace('kube-root', 'own'), 'kubelet/v1.34')).toEqual(['the cluster\n']);
  });

  test('has been read only by a process that started after its delivery, in a pod that has it', () => {
    const folders = { kubelet: folder({ [VOLUME]: `the cluster\n${CA_ALONE}` }), memory: folder() };
    const delivery = new CaDelivery(CA, folders);
    const later = { pod: 'uid', startTicks: Number.MAX_SAFE_INTEGER };
    expect(delivery.isReadBy(later)).toBe(false);
    delivery.addTo(JSON.stringify(configMap));
    const restarted = new CaDelivery(CA, folders);
    const processes = [later, { ...later, startTicks: 1 }, { ...later, pod: 'other' }];
    expect(processes.map((one) => restarted.isReadBy(one))).toEqual([true, false, false]);
  });
});

describe('a caller of the Service kubernetes', () => {
  // It prints who answered, for each line that it reads.
  const CLIENT = `require('readline').createInterface(process.stdin).on('line', (line) =>
    require('https').get({ ...JSON.parse(line), servername: 'kubernetes', agent: false }, (answer) => answer.pipe(process.stdout))
      .on('error', () => console.log('refused')))`;

  async function answersTo(cas: string[], { isPod = true, hasHostCa = true } = {}) {
    const client = spawn(process.execPath, ['-e', CLIENT]);
    const apiServer = {
      address: '127.0.0.1',
      port: await portOf(createHttpsServer(serving, (_, response) => response.end('API server\n'))),
    };
    const [agent, refusals, service] = [
      tlsServer((_, response) => response.end('agent\n')),
      new Refusals(),
      { ...apiServer },
    ];
    agent.on('request', refusals.noteRequest).setSecureContext({ cert: PEM, key: PEM });
    const processes = isPod ? [{ pid: client.pid!, pod: 'uid', program: 'node', startTicks: 0 }] : [];
    const entrance = sortingListener({
      ...{ service, refusals, connections: new Connections(), delivery: { isReadBy: () => hasHostCa } },
      owners: new SocketOwners(['tcp', 'tcp6'], () => processes),
      isTrustedByPlugin: () => false,
      pickApiServer: async () => apiServer,
      serveTls: (socket) => agent.emit('connection', socket),
    });
    const listener = createServer({ pauseOnConnect: true }, entrance);
    service.port = await portOf(listener);
    const [answers, lines] = [[] as string[], createInterface(client.stdout)];
    for (const ca of cas) {
      const ended = once(listener, 'connection').then(
        ([socket]) => new Promise((resolve) => socket.on('close', resolve)),
      );
      client.stdin.write(`${JSON.stringify({ host: '127.0.0.1', port: service.port, ca })}\n`);
      answers.push(...(await once(lines, 'line')));
      await ended;
    }
    client.kill();
    return answers;
  }
  const BOTH = authority.cert + CA_ALONE;

  test("meets the agent if it has the host's CA, and otherwise the API server", async () => {
    expect(await answersTo([BOTH])).toEqual(['agent']);
    expect(await answersTo([authority.cert], { hasHostCa: false })).toEqual(['API server']);
    expect(await answersTo([authority.cert], { isPod: false })).toEqual(['API server']);
  });

  test('meets the API server once it has twice refused the agent, unless it has ever accepted it', async () => {
    const own = authority.cert;
    expect(await answersTo([own, own, own])).toEqual(['refused', 'refused', 'API server']);
    expect(await answersTo([own, BOTH, own, own, BOTH])).toEqual(['refused', 'agent', 'refused', 'refused', 'agent']);
  });
});
