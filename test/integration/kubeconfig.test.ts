// Each case runs through the real kubectl and through yurtctl. Both must reach the same server and path as the
// same identity, and that must be the one that the case names.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { kubernetesBinaries } from '../support/binaries/index.js';
import type { Json } from '../support/control-plane/index.js';
import { execUser, loginScript, type Setup, startBench, yaml } from '../support/kubeconfig/bench.js';
import type { Seen } from '../support/kubeconfig/servers.js';
import { ROOT } from '../support/yurtctl.js';

const bench = await startBench();
const { alice, bob, ca, cluster, config, ports, url } = bench;
const binaries = await kubernetesBinaries();
const kubectl = (setup: Setup) => bench.runClient('kubectl', [join(binaries.dir, 'kubectl'), 'version'], setup);
afterAll(() => bench.stop());

const one = config();
const two = config({ token: 'two' }, cluster('b'), 'y');
const twoAsX = config({ token: 'two' }, cluster('b'));
const ONE = { server: 'a', authorization: 'Bearer one' };
const TWO = { server: 'b', authorization: 'Bearer two' };
const NO_CA = { 'certificate-authority-data': undefined };
const FAR = { server: url('a', '0.0.0.0') };
const PROXY = url('proxy', '127.0.0.1', 'http');
const OTHER_PROXY = url('otherProxy', '127.0.0.1', 'http');
const aliceData = { 'client-certificate-data': btoa(alice.cert), 'client-key-data': btoa(alice.key) };
const login = loginScript({ token: 'exec' });
const EXEC = { server: 'a', authorization: 'Bearer exec' };
const jwt = ['{"alg":"none"}', '{"exp":9999999999}', 'x']
  .map((part) => Buffer.from(part).toString('base64url'))
  .join('.');

const file = (content: Json, files: Setup['files'] = {}, env: Setup['env'] = {}): Setup => ({
  files: { config: content, ...files },
  env,
});
const list = (KUBECONFIG: string, files: Setup['files'] = {}, args: string[] = []): Setup => ({
  files: { one, two, ...files },
  env: { KUBECONFIG },
  args,
});
const far = (env: Setup['env']) => file(config(undefined, FAR), {}, env);
const utf16 = (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le');

// prettier-ignore
const AGREED: [string, Setup, Partial<Seen>][] = [
  ['the home folder', { files: { 'home/.kube/config': one }, env: { KUBECONFIG: undefined } }, ONE],
  ['an empty KUBECONFIG', list('', { 'home/.kube/config': two }), TWO],
  ['KUBECONFIG over the home folder', list('one', { 'home/.kube/config': two }), ONE],
  ['--kubeconfig over KUBECONFIG', list('one', {}, ['--kubeconfig', 'two']), TWO],
  ['an empty --kubeconfig', list('one', {}, ['--kubeconfig=']), ONE],
  ['a colon in --kubeconfig', list('one', { 'one:two': two }, ['--kubeconfig=one:two']), TWO],
  ['the first current-context', list('two:one'), TWO],
  ['the first of each name', list('one:twoAsX', { twoAsX }), ONE],
  ['the same file twice', list('one:./one:one'), ONE],
  ['missing and empty files and entries', list(':gone::empty:note:two:', { empty: '', note: '# none\n' }), TWO],
  ['a current-context from a later file', list('bare:pick:two', { bare: { ...one, 'current-context': '' }, pick: 'current-context: "y"' }), TWO],
  ['--context', list('one:two', {}, ['--context', 'y']), TWO],
  ['a context that mixes files', list('mix:one:two', { mix: { 'current-context': 'm', contexts: [{ name: 'm', context: { cluster: 'y', user: 'x' } }] } }), { ...ONE, server: 'b' }],
  ['no merging within an entry', list('cert:one', { cert: { users: config(aliceData).users } }), { server: 'a', certificate: 'alice' }],
  ['an unused cluster with no server', file({ ...one, clusters: [{ name: 'z', cluster: {} }, ...one.clusters] }), ONE],

  ['paths relative to each declaring file', list('k/context:c/cluster:u/user', {
    'k/context': { ...one, clusters: null, users: null },
    'c/cluster': { clusters: config({}, { ...NO_CA, 'certificate-authority': 'ca' }).clusters },
    'u/user': { users: config({ 'client-certificate': 'pki/crt', 'client-key': '../key' }).users },
    'c/ca': ca.cert, 'u/pki/crt': alice.cert, key: alice.key,
  }), { server: 'a', certificate: 'alice' }],
  ['paths beside a symbolic link, not its target', { files: { 'real/config': config({ tokenFile: 't' }), 'real/t': 'two', t: 'one' }, shell: 'ln -s real/config config; "$@"' }, ONE],
  ['a certificate and a token', file(config({ ...aliceData, token: 'one' })), { ...ONE, certificate: 'alice' }],
  ['a certificate and its key in one file', file(config({ 'client-certificate': 'pem', 'client-key': 'pem' }), { pem: bob.cert + bob.key }), { server: 'a', certificate: 'bob' }],
  ['tokenFile, with a line break', file(config({ tokenFile: 'token' }), { token: 'one\r\n' }), ONE],
  ['tokenFile over token', file(config({ token: 'two', tokenFile: 'token' }), { token: 'one' }), ONE],
  ['token when tokenFile is missing', file(config({ token: 'one', tokenFile: 'gone' })), ONE],
  ['a password', file(config({ username: 'zoë', password: 'a:b' })), { server: 'a', authorization: `Basic ${Buffer.from('zoë:a:b').toString('base64')}` }],
  ['a password in the address', file(config(undefined, { server: url('a', 'u:p%40@127.0.0.1') })), { server: 'a', authorization: `Basic ${btoa('u:p@')}` }],
  ['an OIDC id-token', file(config({ 'auth-provider': { name: 'oidc', config: { 'id-token': jwt, 'client-id': 'c', 'idp-issuer-url': url('b') } } })), { server: 'a', authorization: `Bearer ${jwt}` }],
  ['impersonation', file(config({ token: 'one', as: 'Zoë 李', 'as-uid': '7', 'as-groups': ['g', 'h,i'], 'as-user-extra': { 'a.test/b(c)$': ['1', '2'] } })),
    { ...ONE, impersonate: { user: ['Zoë 李'], uid: ['7'], group: ['g', 'h,i'], 'extra-a.test%2fb%28c%29$': ['1', '2'] } }],

  ['a path prefix', file(config(undefined, { server: `${url('a')}/k8s/clusters/c-1/` })), { ...ONE, path: '/k8s/clusters/c-1/version' }],
  ['a host name', file(config(undefined, { server: `${url('a', 'localhost')}/` })), { ...ONE, sni: 'localhost' }],
  ['tls-server-name', file(config(undefined, { ...cluster('named'), 'tls-server-name': 'api.test' })), { ...ONE, server: 'named', sni: 'api.test' }],
  ['an address as tls-server-name', file(config(undefined, { ...cluster('named'), 'tls-server-name': '192.0.2.1' })), { ...ONE, server: 'named' }],
  ['insecure-skip-tls-verify: Yes', file(yaml(config(undefined, { ...NO_CA, 'insecure-skip-tls-verify': true })).replace('true', 'Yes')), ONE],
  ['several authorities', file(config(undefined, { 'certificate-authority-data': btoa(bench.otherCa.cert + ca.cert) })), ONE],
  ["the server's own certificate as authority", file(config(undefined, { server: url('named'), 'tls-server-name': 'api.test', 'certificate-authority-data': btoa(bench.namedKeys.cert) })), { ...ONE, server: 'named', sni: 'api.test' }],
  ["the system's authorities", file(config(undefined, NO_CA), { roots: ca.cert }, { SSL_CERT_FILE: 'roots' }), ONE],
  ['no credentials over plain HTTP', file(config({ token: 'one', as: 'u' }, { server: url('plain', '127.0.0.1', 'http') })), { server: 'plain', impersonate: { user: ['u'] } }],

  ['proxy-url, for loopback too', file(config(aliceData, { 'proxy-url': PROXY })), { server: 'a', certificate: 'alice', via: 'proxy' }],
  ['proxy-url with a password and tls-server-name', file(config(undefined, { ...cluster('named'), 'tls-server-name': 'api.test', 'proxy-url': url('proxy', 'u:p%2F@127.0.0.1', 'http') })), { ...ONE, server: 'named', sni: 'api.test', via: 'proxy u:p/' }],
  ['proxy-url over the environment', file(config(undefined, { ...FAR, 'proxy-url': PROXY }), {}, { HTTPS_PROXY: OTHER_PROXY, NO_PROXY: '*' }), { ...ONE, via: 'proxy' }],
  ['an https proxy', file(config(undefined, { 'proxy-url': url('tlsProxy') })), { ...ONE, via: 'tls-proxy' }],
  ['a socks5 proxy', file(config(undefined, { server: url('a', 'localhost'), 'proxy-url': url('socks', '127.0.0.1', 'socks5') })), { ...ONE, sni: 'localhost', via: 'socks resolving localhost' }],
  ['HTTPS_PROXY over https_proxy', far({ HTTPS_PROXY: PROXY, https_proxy: OTHER_PROXY }), { ...ONE, via: 'proxy' }],
  ['https_proxy with no scheme', far({ https_proxy: `127.0.0.1:${ports.proxy}` }), { ...ONE, via: 'proxy' }],
  ['no HTTP_PROXY or ALL_PROXY for https', far({ HTTP_PROXY: PROXY, ALL_PROXY: PROXY }), ONE],
  ['HTTP_PROXY for http', file(config({}, { server: url('plain', '0.0.0.0', 'http') }), {}, { HTTP_PROXY: PROXY }), { server: 'proxy itself' }],
  ['no HTTPS_PROXY for loopback', file(one, {}, { HTTPS_PROXY: PROXY }), ONE],
  ['NO_PROXY with a CIDR', far({ HTTPS_PROXY: PROXY, NO_PROXY: 'a.test, 0.0.0.0/8' }), ONE],
  ['no_proxy with the port', far({ HTTPS_PROXY: PROXY, no_proxy: `0.0.0.0:${ports.a}` }), ONE],
  ['NO_PROXY=*', far({ HTTPS_PROXY: PROXY, NO_PROXY: '*' }), ONE],
  ['a NO_PROXY that does not match', far({ HTTPS_PROXY: PROXY, NO_PROXY: `0.0.0.0:${ports.b},10.0.0.0/8,.0,::/0` }), { ...ONE, via: 'proxy' }],

  ['exec, relative to its file', list('k/config', { 'k/config': config(execUser()), 'k/login': login }), EXEC],
  ["exec, on the caller's PATH", file(config(execUser({ command: 'get-token', env: [{ name: 'PATH', value: '/usr/bin:/bin' }] })), { 'bin/get-token': login }), EXEC],
  ['exec with args and env', file(config(execUser({ args: ['a b', '$c'], env: [{ name: 'X', value: 'own' }] })), { login: loginScript({ token: '$1/$2/$X/$Y' }) }, { X: 'outer', Y: 'kept' }), { server: 'a', authorization: 'Bearer a b/$c/own/kept' }],
  ['exec v1beta1', file(config(execUser({ apiVersion: 'client.authentication.k8s.io/v1beta1', interactiveMode: undefined })), { login: loginScript({ token: 'exec' }, { apiVersion: 'client.authentication.k8s.io/v1beta1' }) }), EXEC],
  ['exec with a client certificate', file(config(execUser()), { login: loginScript({ clientCertificateData: bob.cert, clientKeyData: bob.key }) }), { server: 'a', certificate: 'bob' }],
  ['a token over exec', file(config({ ...execUser(), token: 'one' }), { login }), ONE],

  ['a byte-order mark and CRLF', file(`\ufeff${yaml(one).replaceAll('\n', '\r\n')}`), ONE],
  ['UTF-16LE', file(utf16(yaml(one))), ONE],
  ['UTF-16BE', file(utf16(yaml(one)).swap16()), ONE],
  ['JSON with tabs', file(JSON.stringify(one, null, '\t')), ONE],
  ['a repeated key', file(yaml(one) + yaml({ users: twoAsX.users })), { ...TWO, server: 'a' }],
  ['anchors and merge keys', file(`base: &base ${JSON.stringify(cluster('b'))}\n${yaml({ ...one, clusters: undefined })}clusters:\n- name: x\n  cluster: {<<: *base, server: "${url('a')}"}\n`), ONE],
  ['a second document', file(`---\n${yaml(one)}---\n${yaml(two)}`), ONE],
  ['base64 over several lines', file(config(undefined, { 'certificate-authority-data': btoa(ca.cert).replace(/.{64}/g, '$&\n') })), ONE],
  ['unknown keys and nulls', file({ ...config({ token: 'one', 'token-file': 'two', exec: null, as: '' }), preferences: {}, more: 1 }, { two: 'two' }), ONE],
  ['a pipe as --kubeconfig', { files: { two }, shell: '"$@" --kubeconfig <(cat two)' }, TWO],
  ['standard input', { files: { two }, shell: 'cat two | "$@" --kubeconfig /dev/stdin' }, TWO],
];

// prettier-ignore
const REFUSED: [string, Setup, RegExp][] = [
  ['a missing --kubeconfig', list('one', {}, ['--kubeconfig=gone']), /No kubeconfig at gone/],
  ['an unknown --context', list('one', {}, ['--context=xx']), /No context "xx" in one/],
  ['bad YAML in a later file', list('one:bad', { bad: 'users:\n- user: {token: "SECRET\n' }), /bad is not valid YAML at line/],
  ['a tab as indentation', file(yaml(one).replace('    context:', '\tcontext:')), /hint: Line \d+ is indented with a tab/],
  ['a no-break space', file(yaml(one).replace('kind: ', 'kind:\u00a0')), /hint: Line 2 has a no-break space/],
  ['a folder', list('one:dir', { 'dir/x': '' }), /Cannot read kubeconfig dir: .*directory/],
  ['another kind of object', file({ ...one, kind: 'Pod' }), /config is not a kubeconfig: kind/],
  ['one name twice in a file', file({ ...one, users: [...one.users, ...twoAsX.users] }), /two of its users are named "x"/],
  ['a user who is not declared', file({ ...one, users: [] }), /user "x", who is not in config/],
  ['an unknown authority', file(config(undefined, { 'certificate-authority-data': btoa(bench.otherCa.cert) })), /Cannot reach https:.*certificate/],
  ['no authority', file(config(undefined, NO_CA)), /Cannot reach https:.*certificate/],
  ['a certificate for another name', file(config(undefined, cluster('named'))), /Cannot reach https:.*127.0.0.1 is not in/],
  ['a certificate for another name, behind a proxy', file(config(undefined, { 'tls-server-name': '192.0.2.1', 'proxy-url': PROXY })), /192.0.2.1 is not in/],
  ['an authority that is not one', file(config(undefined, { 'certificate-authority-data': btoa('SECRET') })), /config: certificate-authority is not a certificate/],
  ['an authority with insecure-skip-tls-verify', file(config(undefined, { 'insecure-skip-tls-verify': true })), /both a certificate authority and/],
  ["another certificate's key", file(config({ ...aliceData, 'client-key-data': btoa(bob.key) })), /config: the client key/],
  ['a certificate with no key', file(config({ ...aliceData, 'client-key-data': undefined })), /with no key in config/],
  ['a token and a password', file(config({ token: 'SECRET', username: 'u', password: 'SECRET' })), /both a token and a password/],
  ['a missing tokenFile', file(config({ tokenFile: 'gone' })), /tokenFile .*gone: no such file/],
  ['groups without a user', file(config({ token: 'one', 'as-groups': ['g'] })), /without as/],
  ['a proxy that refuses', file(config(undefined, { 'proxy-url': url('proxy', 'SECRET:wrong@127.0.0.1', 'http') })), /proxy 127.0.0.1:\d+: refused with status 407/],
  ['a proxy-url of another scheme', file(config(undefined, { 'proxy-url': url('proxy', 'u:SECRET@127.0.0.1', 'ftp') })), /proxy-url in config/],
  ['exec that is not installed', file(config(execUser({ installHint: 'Ask the platform team.' }))), /was not found\nhint: Ask the platform team/],
  ['exec that fails', file(config(execUser()), { login: `${login}exit 3` }), /failed: exit code 3/],
  ['exec that prints no JSON', file(config(execUser()), { login: '#!/bin/sh\necho SECRET' }), /did not print an ExecCredential/],
  ['exec that answers in another version', file(config(execUser()), { login: login.replace('/v1', '/v1beta1') }), /did not answer in/],
  ['exec with no credential', file(config(execUser()), { login: loginScript({}) }), /neither a token nor/],
  ['exec that needs a terminal', file(config(execUser({ interactiveMode: 'Always' })), { login }), /needs a terminal/],
];

async function expectAgreement(setup: Setup, expected: Partial<Seen>) {
  const [theirs, ours] = await Promise.all([kubectl(setup), bench.yurtctl(setup)]);
  expect([ours.code, ours.stderr]).toEqual([0, expect.stringMatching(/^Context .*\n$/)]);
  expect(theirs).toMatchObject({ code: 0 });
  const first = { path: '/version', ...expected };
  expect(theirs.seen).toEqual([first]);
  expect(ours.seen).toEqual([first, { ...first, path: first.path.replace(/version$/, 'api/v1/nodes') }]);
}

// Older kubectls differ among themselves, and the newest is the one to follow.
const compare = Number(binaries.version.split('.')[1]) >= 34 ? test : test.skip;

compare.each(AGREED)('both take %s', (_, setup, expected) => expectAgreement(setup, expected));

compare.each(REFUSED)('both refuse %s', async (_, setup, cause) => {
  const [theirs, ours] = await Promise.all([kubectl(setup), bench.yurtctl(setup)]);
  expect([theirs.code, theirs.seen]).toEqual([1, []]);
  expect([ours.code, ours.seen, ours.stdout]).toEqual([2, [], '']);
  expect(ours.stderr).toMatch(/^error: .+\nhint: .+\n$/);
  expect(ours.stderr).toMatch(cause);
  expect(ours.stderr).not.toContain('SECRET');
});

compare.each([false, true])('both tell exec the same, with provideClusterInfo: %s', async (provideClusterInfo) => {
  const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'edge' } }];
  const setup = file(config(execUser({ provideClusterInfo }), { extensions, 'tls-server-name': 'localhost' }), {
    login: loginScript({ token: 'exec' }, { before: 'printf %s "$KUBERNETES_EXEC_INFO" >info' }),
  });
  const told = ({ dir }: { dir: string }) => JSON.parse(readFileSync(join(dir, 'info'), 'utf8'));
  expect(told(await bench.yurtctl(setup))).toEqual(told(await kubectl(setup)));
});

// A mount namespace gives the programs a pod's files, and leaves this machine's alone.
const canMount = spawnSync('unshare', ['-rm', 'mount', '-t', 'tmpfs', 'tmpfs', '/run']).status === 0;
const inPod = (env: Setup['env'], files: Setup['files'] = {}): Setup => ({
  files: { 'sa/token': 'two', 'sa/ca.crt': ca.cert, ...files },
  env: { KUBECONFIG: undefined, KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: `${ports.b}`, ...env },
  shell: `unshare -rm sh -ec 'mount -t tmpfs tmpfs /run; mkdir -p /run/secrets/kubernetes.io
    cp -r sa /run/secrets/kubernetes.io/serviceaccount; exec "$@"' sh "$@"`,
});

(canMount ? compare : test.skip).each<[string, Setup, Partial<Seen>]>([
  ["the pod's ServiceAccount", inPod({}), TWO],
  ['a kubeconfig over the ServiceAccount', inPod({}, { 'home/.kube/config': one }), ONE],
])('both take %s', (_, setup, expected) => expectAgreement(setup, expected));

(canMount ? test : test.skip)('a named kubeconfig that is missing or empty never leads to the pod', async () => {
  for (const KUBECONFIG of ['gone', 'empty']) {
    const { code, seen, stderr } = await bench.yurtctl(inPod({ KUBECONFIG }, { empty: '' }));
    expect([code, seen, stderr]).toEqual([2, [], expect.stringContaining(KUBECONFIG)]);
  }
});

(canMount ? test : test.skip).each([
  ['server', { server: 'http://two.test:8080' }],
  ['proxy', { server: 'http://api.test', 'proxy-url': 'http://two.test:8080' }],
])('a %s whose name has two addresses is reached on a slow link, where only the first works', async (_, entry) => {
  const { code, stderr } = await bench.yurtctl({
    files: { config: config({}, entry), hosts: '127.0.0.1 two.test\n127.0.0.2 two.test\n' },
    env: { RESOLV_MULTI: 'on' },
    shell: `unshare -rmn sh -ec 'ip link set lo up; mount --bind hosts /etc/hosts; exec "$@"' sh \
      "$1" ${ROOT}test/support/kubeconfig/slow-link.js "$@"`,
  });
  expect([code, stderr]).toEqual([0, expect.stringMatching(/^Context .*\n$/)]);
});
