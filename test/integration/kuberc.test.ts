// The expectations are from kubectl's source and reference: the policy came with 1.35, which the tests do not have.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { execUser, loginScript, type Setup, startBench, yaml } from '../support/kubeconfig/bench.js';

const bench = await startBench();
afterAll(() => bench.stop());

const HEADER = { apiVersion: 'kubectl.config.k8s.io/v1beta1', kind: 'Preference' };
const DENY = yaml({ ...HEADER, credentialPluginPolicy: 'DenyAll' });
const allowing = (...list: object[]) =>
  yaml({ ...HEADER, credentialPluginPolicy: 'Allowlist', credentialPluginAllowlist: list });
const login = loginScript({ token: 'exec' }, { before: 'touch ran' });

const setup = (kuberc: string | Buffer, command = 'get-token', env: Setup['env'] = {}): Setup => ({
  files: {
    config: bench.config(execUser({ command })),
    'bin/get-token': login,
    'other/get-token': login,
    'home/.kube/kuberc': kuberc,
    deny: DENY,
  },
  env,
});

test.each<[string, Setup]>([
  ['AllowAll', setup(DENY.replace('DenyAll', 'AllowAll'))],
  ['a file with no policy, even a broken one', setup('aliases: [')],
  ['KUBERC=off', setup(DENY, 'get-token', { KUBERC: 'off' })],
  ['KUBECTL_KUBERC=false', setup(DENY, 'get-token', { KUBECTL_KUBERC: 'false' })],
  ["its name in 1.35's form", setup(allowing({ name: 'aws' }, { name: 'get-token' }))],
  ['a name that leads to its path', setup(allowing({ command: 'get-token' }), './bin/get-token')],
  ['the path that its name leads to', setup(allowing({ command: 'bin/get-token' }))],
])('a login command runs with %s', async (_, given) => {
  const { code, seen } = await bench.yurtctl(given);
  expect([code, seen[0]?.authorization]).toEqual([0, 'Bearer exec']);
});

test.each<[string, Setup, RegExp]>([
  ['DenyAll', setup(DENY), /"get-token" of config is forbidden by .*home\/.kube\/kuberc/],
  ['DenyAll as Windows saves it', setup(Buffer.from(`\ufeff${DENY}`.replaceAll('\n', '\r\n'), 'utf16le')), /forbidden/],
  ['DenyAll in a later document', setup(`---\n# mine\n---\n${DENY}`), /forbidden/],
  ['DenyAll in the file that KUBERC names', setup('', 'get-token', { KUBERC: 'deny' }), /forbidden by deny/],
  ['a list that has its name, for another file', setup(allowing({ name: 'get-token' }), 'other/get-token'), /forbid/],
  ['a missing KUBERC', setup('', 'get-token', { KUBERC: 'gone' }), /Cannot read gone/],
  ['an unknown policy', setup(DENY.replace('DenyAll', 'denyall')), /credentialPluginPolicy must be/],
  ['a misspelt key', setup(DENY.replace('Policy', 'policy')), /credentialPluginpolicy is neither/],
  ['an empty list', setup(allowing()), /credentialPluginAllowlist/],
  ['a list with no policy', setup(yaml({ credentialPluginAllowlist: [{ name: 'aws' }] })), /go together/],
  ['a policy in broken YAML', setup(`${DENY}aliases: [`), /kuberc is not valid YAML/],
])('a login command does not run with %s', async (_, given, message) => {
  const { code, stderr, seen, dir } = await bench.yurtctl(given);
  expect([code, stderr, seen, existsSync(join(dir, 'ran'))]).toEqual([2, expect.stringMatching(message), [], false]);
});

test('a policy does not touch a kubeconfig that needs no login command', async () => {
  const files = { config: bench.config({ ...execUser(), token: 'one' }), 'home/.kube/kuberc': DENY };
  expect((await bench.yurtctl({ files })).code).toBe(0);
});
