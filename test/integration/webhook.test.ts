import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import type { ClientRequest, IncomingMessage } from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { type Authority, createAuthority } from '../support/control-plane/pki.js';
import { Launched } from '../support/fault-proxy/rig.js';
import { waitFor } from '../support/wait.js';
import { BIN, ROOT } from '../support/yurtctl.js';

const PATH = '/webhooks/mutate-pv-initializers';
const dir = mkdtempSync(join(tmpdir(), 'yurtctl-webhook-'));
const request = {
  uid: 'u-1',
  operation: 'CREATE',
  resource: { group: '', resource: 'persistentvolumes' },
  object: { spec: { azureDisk: {} } },
};
const review = (more: object = {}) =>
  JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request, ...more });

let authority: Authority;
let server: Launched;
let port: number;

async function issue(): Promise<void> {
  authority = await createAuthority('test');
  const { cert, key } = await authority.issue({ commonName: 'webhook', hosts: ['127.0.0.1'] });
  writeFileSync(join(dir, 'tls.key'), key);
  writeFileSync(join(dir, 'tls.crt'), cert);
}

async function start(...program: string[]): Promise<void> {
  const flags = [
    '--bind-address=127.0.0.1',
    '--secure-port=0',
    '--tls-cert-file=tls.crt',
    '--tls-private-key-file=tls.key',
  ];
  server = new Launched(spawn(process.execPath, [...program, ...flags], { cwd: dir }));
  await server.says('Listening');
  port = Number(/port (\d+)/.exec(server.stderr)![1]);
}

function open(headers: object = {}, path = PATH, method = 'POST'): ClientRequest {
  const options = { host: '127.0.0.1', port, path, method, ca: authority.cert, agent: false as const };
  return https
    .request({ ...options, headers: { 'content-type': 'application/json', ...headers } })
    .on('error', () => {});
}

async function replyTo(sent: ClientRequest): Promise<[number, string]> {
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  return [response.statusCode!, await text(response)];
}

/** A request that the server has begun to read. */
async function begun(): Promise<ClientRequest> {
  const sent = open({ expect: '100-continue' });
  await once(sent, 'continue');
  return sent;
}

beforeAll(issue);
afterEach(() => void server?.child.kill('SIGKILL'));
afterAll(() => rmSync(dir, { recursive: true }));

test("each add-on's bundle is under 500 KB", () => {
  const sizes = readdirSync(`${ROOT}dist/pods`).map((name) => statSync(`${ROOT}dist/pods/${name}`).size);
  expect([sizes.length, Math.max(...sizes) < 500_000]).toEqual([4, true]);
});

test.each([[[BIN, 'webhook']], [[`${ROOT}dist/pods/volume-guard.js`]]])(
  '%j answers in the version asked, and refuses what is no review',
  async (program) => {
    await start(...program);
    for (const apiVersion of ['admission.k8s.io/v1', 'admission.k8s.io/v1beta1']) {
      const [status, body] = await replyTo(open().end(review({ apiVersion })));
      expect([status, JSON.parse(body)]).toMatchObject([
        200,
        { apiVersion, response: { uid: 'u-1', allowed: true, patchType: 'JSONPatch' } },
      ]);
    }
    const large = open({ 'content-length': 9 * 2 ** 20 });
    large.flushHeaders();
    const endless = open();
    endless.write(Buffer.alloc(8 * 2 ** 20 + 1));
    const replies = [
      open({ 'content-type': 'text/plain' }).end(review()),
      open().end('{'),
      open().end(review({ request: undefined })),
      open().end(review({ request: { ...request, resource: { group: '', resource: 'pods' } } })),
      ...[large, endless],
      open({}, PATH, 'GET').end(),
      open({}, '/healthz', 'GET').end(),
    ].map(replyTo);
    expect((await Promise.all(replies)).map((reply) => reply.join(' '))).toEqual(
      [
        /^415 .*application\/json/,
        /^400 /,
        /^400 .*request is missing/,
        /^200 .*"allowed":false.*only persistentvolumes/,
        /^413 /,
        /^413 /,
        /^405 /,
        /^200 ok/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
  },
);

test('slow and vanishing clients are dropped, and a new certificate is served without a restart, but not a broken one', async () => {
  await start(BIN, 'webhook');
  const silent = net
    .connect(port, '127.0.0.1')
    .on('error', () => {})
    .resume();
  const slow = replyTo(await begun());
  (await begun()).destroy();

  writeFileSync(join(dir, 'tls.crt'), 'broken');
  await server.says('keeping the old certificate');
  expect((await replyTo(open().end(review())))[0]).toBe(200);
  await issue();
  await server.says('Reloaded');
  expect((await replyTo(open().end(review())))[0]).toBe(200);
  expect((await slow)[0]).toBe(408);
  await waitFor('the silent client to be dropped', () => silent.closed);
});

test('a signal lets a request in flight end and cuts off one that stalls, and a second signal does not wait', async () => {
  await start(BIN, 'webhook');
  const [prompt, stalled] = [await begun(), await begun()];
  const outcome = replyTo(stalled).catch(({ code }) => code);
  server.child.kill('SIGTERM');
  await server.says('Draining');
  expect((await replyTo(prompt.end(review())))[0]).toBe(200);
  expect([(await server.ended()).code, await outcome]).toEqual([0, 'ECONNRESET']);

  await start(BIN, 'webhook');
  await begun();
  server.child.kill('SIGTERM');
  await server.says('Draining');
  server.child.kill('SIGTERM');
  expect((await server.ended()).code).toBe(143);
});
