// What cannot be compared with kubectl: errors, limits, and credentials over the length of a run.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, expect, test } from '@jest/globals';
import { programRunner } from '../../src/cli/run-program.js';
import { Connection } from '../../src/kube/config/connection.js';
import { resolveTarget } from '../../src/kube/config/kubeconfig.js';
import { proxyFor } from '../../src/kube/config/proxy-choice.js';
import { Transport } from '../../src/kube/transport.js';
import { runInProcess } from '../support/in-process.js';
import { execUser, loginScript, type Setup, startBench, yaml } from '../support/kubeconfig/bench.js';
import { mustRun } from '../support/run.js';
import { waitFor } from '../support/wait.js';

const bench = await startBench();
const { alice, bob, ca, config, recorder } = bench;
const seen = recorder.seen.yurtctl;
const opened: Transport[] = [];

afterEach(() => {
  for (const transport of opened.splice(0)) transport.close();
  recorder.accepts = () => true;
  seen.length = 0;
});
afterAll(() => bench.stop());

async function connect(files: Setup['files'], interrupted = new AbortController().signal) {
  const dir = bench.prepare({ files });
  const runProgram = programRunner({ stdin: {} } as never, interrupted);
  const env = { PATH: process.env.PATH, DIR: dir };
  const target = await resolveTarget({ kubeconfig: join(dir, 'config'), env, homeDir: dir, runProgram });
  const transport = new Transport(new Connection(target), { signal: interrupted, emit: () => {} });
  opened.push(transport);
  const get = () => transport.send({ method: 'GET', path: '/version' });
  const runs = () => readFileSync(join(dir, 'runs'), 'utf8').length;
  return { dir, get, runs, getMany: () => Promise.all(Array.from({ length: 20 }, get)) };
}

const COUNT = 'printf . >>"$DIR/runs"; n=$(($(wc -c <"$DIR/runs")))';
const counting = (status = {}) => ({
  config: config(execUser()),
  login: loginScript({ token: 't$n', ...status }, { before: COUNT }),
});

test('parallel requests share one run of the login command, and one more after a 401', async () => {
  const { getMany, runs } = await connect(counting());
  await getMany();
  await getMany();
  expect(runs()).toBe(1);
  recorder.accepts = ({ authorization }) => authorization !== 'Bearer t1';
  await getMany();
  expect([runs(), seen.at(-1)?.authorization]).toEqual([2, 'Bearer t2']);
});

test('an expired login is renewed without waiting for a 401', async () => {
  const { get } = await connect(counting({ expirationTimestamp: '2001-01-01T00:00:00Z' }));
  await waitFor('the second token', () => get().then(() => seen.at(-1)?.authorization === 'Bearer t2'));
  expect(seen[0]?.authorization).toBe('Bearer t1');
});

test('a renewed client certificate is used at once, in spite of open connections', async () => {
  const reply = ({ cert, key }: typeof alice) => loginScript({ clientCertificateData: cert, clientKeyData: key });
  const { dir, get } = await connect({ config: config(execUser()), login: reply(alice) });
  await get();
  writeFileSync(join(dir, 'login'), reply(bob));
  recorder.accepts = ({ certificate }) => certificate === 'bob';
  await get();
  expect(seen.map(({ certificate }) => certificate)).toEqual(['alice', 'alice', 'bob']);
});

test('a login command that fails once is tried again, and its failure is no refusal', async () => {
  const login = loginScript({ token: 'good' }, { before: `${COUNT}; [ $n -gt 1 ] || exit 1` });
  const { get } = await connect({ config: config(execUser()), login });
  expect(await get().catch((error) => error.constructor.name)).toBe('YurtctlError');
  await waitFor('the second run', get);
  expect(seen.at(-1)?.authorization).toBe('Bearer good');
});

test('an interruption ends a login command that is waiting', async () => {
  const interruption = new AbortController();
  const files = { config: config(execUser()), login: `#!/bin/sh\n${COUNT}\nexec sleep 600` };
  const { dir, get } = await connect(files, interruption.signal);
  const outcome = get().catch((error) => error.message);
  await waitFor('the command to start', () => existsSync(join(dir, 'runs')));
  interruption.abort();
  expect(await outcome).toContain('it was interrupted');
});

test('a tokenFile is read again after a 401, but a pipe only once', async () => {
  const piped = { 'client-certificate': 'pipe', 'client-key': 'pipe' };
  const { dir, get } = await connect({
    config: config({ tokenFile: 't', ...piped }),
    t: 'old',
    pem: bob.cert + bob.key,
  });
  await mustRun('mkfifo', ['pipe'], { cwd: dir });
  await Promise.all([mustRun('sh', ['-c', 'cat pem >pipe'], { cwd: dir }), get()]);
  writeFileSync(join(dir, 't'), 'new');
  recorder.accepts = ({ authorization }) => authorization === 'Bearer new';
  await get();
  expect(seen.at(-1)).toMatchObject({ authorization: 'Bearer new', certificate: 'bob' });
});

test.each(['proxy', 'socks'] as const)('requests through a %s share one connection', async (name) => {
  const proxy = bench.url(name, '127.0.0.1', name === 'socks' ? 'socks5' : 'http');
  const { get } = await connect({ config: config(undefined, { 'proxy-url': proxy }) });
  const before = recorder.connections;
  for (let request = 0; request < 5; request++) await get();
  expect(recorder.connections - before).toBe(1);
});

test("on a terminal a login command's prompt is shown, and it gets the answer", async () => {
  const before = `case $KUBERNETES_EXEC_INFO in *'"interactive":true'*) printf 'Code: ' >&2; read -r code; esac`;
  const { stdout, seen } = await bench.yurtctl({
    files: { config: config(execUser()), login: loginScript({ token: '$code' }, { before }) },
    shell: 'echo 4711 | SHELL=/bin/bash script --quiet --return --command "${*@Q}" /dev/null',
  });
  expect([stdout, seen[0]?.authorization]).toEqual([expect.stringContaining('Code: '), 'Bearer 4711']);
});

const expired = { commonName: 'old', notAfter: new Date(Date.now() - 60_000) };
const [oldClient, oldServer] = [await ca.issue(expired), await ca.issue({ ...expired, hosts: ['127.0.0.1'] })];
const at = (port: number) => config({ token: 'SECRET' }, { server: `https://127.0.0.1:${port}` });
const laughs = Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]\n`).join('');

// prettier-ignore
test.each<[string, string | object, RegExp]>([
  ['no context', { ...config(), 'current-context': '' }, /No current context is set in \S+config\nhint: .* one of: x/],
  ['an empty file', '', /No current context is set in/],
  ['a cluster with no server', config(undefined, { server: '' }), /which has no server in/],
  ['a server with no scheme', config(undefined, { server: `localhost:${bench.ports.a}` }), /config is not a URL/],
  ['a file in base64', btoa(yaml(config({ token: 'SECRET' }))), /config is not a kubeconfig: it is not a YAML mapping/],
  ['a token of the wrong type', config({ token: ['SECRET'] }), /users.0.user.token has the wrong type/],
  ['a token over two lines', config({ token: 'SECRET\nSECRET' }), /the token has a line break/],
  ['a key in place of its path', config({ 'client-certificate-data': btoa(bob.cert), 'client-key': `SECRET${bob.key}` }), /client-key holds a file's content/],
  ['PEM in place of base64', config({ 'client-certificate-data': bob.cert, 'client-key-data': 'SECRET' }), /client-certificate-data is not base64/],
  ['an unknown auth-provider', config({ 'auth-provider': { name: 'x', config: { token: 'SECRET' } } }), /auth-provider "x" has no valid token/],
  ['an expired client certificate', config({ 'client-certificate-data': btoa(oldClient.cert), 'client-key-data': btoa(oldClient.key) }), /config: the client certificate expired on \d{4}-/],
  ['an expired server certificate', at(await recorder.server('old', oldServer)), /Cannot reach https:.* certificate has expired/],
  ['a server that hangs up', at(await recorder.mute(true)), /Cannot reach https:\/\/127.0.0.1:\d+: /],
  ['a server without TLS', at(bench.ports.plain), /Cannot reach https:\/\/127.0.0.1:\d+: /],
  ['a silent proxy', config(undefined, { 'proxy-url': `http://u:SECRET@127.0.0.1:${await recorder.mute()}` }), /proxy 127.0.0.1:\d+: no answer/],
  ['a file over 16 MiB', `#${' '.repeat(16 * 1024 * 1024)}`, /larger than 16 MiB/],
  ['aliases that multiply', `a0: &a0 [x]\n${laughs}`, /aliases expanded, .* is too large/],
  ['an alias that holds itself', 'users: &a [*a]', /aliases expanded, .* is too large/],
  ['endless nesting', '['.repeat(100_000), /is not valid YAML/],
])('%s gets one line, a remedy and no credential', async (_, content, cause) => {
  const path = join(bench.prepare({ files: { config: content } }), 'config');
  const { code, stdout, stderr } = await runInProcess(['cluster-info', '--kubeconfig', path]);
  expect({ code, stdout, seen }).toEqual({ code: 2, stdout: '', seen: [] });
  expect(stderr).toMatch(/^error: .+\nhint: .+\n$/);
  expect(stderr).toMatch(cause);
  expect(stderr).not.toContain('SECRET');
});

test.each([yaml, JSON.stringify, (data: object) => btoa(yaml(data))])(
  "a kubeconfig's content in KUBECONFIG is not repeated (%#)",
  async (format) => {
    const { code, stderr } = await runInProcess(['cluster-info'], { KUBECONFIG: format(config()) });
    expect([code, stderr.split('\n')[0]]).toEqual([
      2,
      "error: KUBECONFIG holds a file's content or a line break, not a path",
    ]);
  },
);

test.each([
  ['api.corp.test', 'corp.test', 'direct'],
  ['corp.test', 'CORP.test', 'direct'],
  ['corp.test', '.corp.test', 'proxy'],
  ['api.corp.test', '*.corp.test', 'direct'],
  ['notcorp.test', 'corp.test', 'proxy'],
  ['corp.test', 'corp.test:443', 'direct'],
  ['corp.test:6443', 'corp.test:443', 'proxy'],
  ['[2001:db8::1]:6443', '2001:db8::/32', 'direct'],
  ['[2001:db8::1]:6443', '[2001:db8:0::1]:6443', 'direct'],
  ['[2001:db8::1]', '2001:db8::1', 'direct'],
  ['192.0.2.1', '192.0.2.0/99,,:443', 'proxy'],
  ['[::1]', '', 'direct'],
  ['localhost', '', 'direct'],
])('%s with NO_PROXY=%s goes %s', (host, NO_PROXY, way) => {
  const proxy = proxyFor(new URL(`https://${host}`), { file: '' }, { HTTPS_PROXY: 'proxy.test:3128', NO_PROXY });
  expect(proxy?.href).toBe(way === 'proxy' ? 'http://proxy.test:3128/' : undefined);
});
