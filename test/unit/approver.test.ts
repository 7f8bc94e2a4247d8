import { webcrypto } from 'node:crypto';
import { describe, expect, test } from '@jest/globals';
import * as x509 from '@peculiar/x509';
import fc from 'fast-check';
import { namesIn } from '../../src/components/approver/request.js';
import { entitlementOf } from '../../src/components/approver/rules.js';
import { renderComponents } from '../../src/components/render.js';
import { DEFAULT_SETTINGS } from '../../src/engine/settings.js';
import { createRequest, type Identity } from '../support/control-plane/pki.js';

const NODE = { username: 'system:node:a', groups: ['system:nodes', 'system:authenticated'] };
const TOKEN = { username: 'system:bootstrap:abcdef', groups: ['system:bootstrappers'] };
const SERVER = { username: 'system:serviceaccount:kube-system:yurt-tunnel-server' };
const AGENT = {
  username: 'system:serviceaccount:kube-system:yurt-tunnel-agent',
  extra: { 'authentication.kubernetes.io/node-name': ['a'] },
};
const ALLOWANCE = {
  tunnel: true,
  legacy: false,
  addresses: ['10.96.0.1', 'fd00:0:0::1'],
  organizations: ['openyurt:tenant:shop'],
};

const HUB = { commonName: 'system:node:a', organizations: ['system:nodes', 'openyurt:yurthub'] };
const SERVING = { commonName: 'system:node:a', organizations: ['system:nodes'], hosts: ['kubernetes', '127.0.0.1'] };
const PROXY = { commonName: 'tunnel-proxy-client', organizations: ['openyurt:yurttunnel'] };
const AGENTS = { commonName: 'tunnel-agent-client', organizations: ['openyurt:yurttunnel'], hosts: ['a', '192.0.2.1'] };
const SERVERS = { ...SERVING, commonName: 'system:node:tunnel-server', hosts: ['tunnel.example'] };

const serving = (...hosts: string[]) => ({ ...SERVING, hosts: [...SERVING.hosts, ...hosts] });
const inGroups = (...organizations: string[]) => ({ ...HUB, organizations });

async function specOf(who: object, identity: Identity) {
  const isServing = identity.organizations?.join() === 'system:nodes' && identity.hosts;
  return {
    ...who,
    request: btoa((await createRequest(identity)).request),
    signerName: `kubernetes.io/${isServing ? 'kubelet-serving' : 'kube-apiserver-client'}`,
    usages: ['key encipherment', 'digital signature', isServing ? 'server auth' : 'client auth'],
  };
}

describe('who gets which certificate', () => {
  const KINDS = { HUB, SERVING, PROXY, AGENTS, SERVERS };

  test.each([
    ['a node', NODE, ['HUB', 'SERVING']],
    ['another node', { ...NODE, username: 'system:node:b' }, []],
    ["a user with a node's name alone", { username: NODE.username, groups: [] }, []],
    ["a node with the tunnel's name", { ...NODE, username: 'system:node:tunnel-server' }, []],
    ['a bootstrap token', TOKEN, []],
    ["the tunnel's server", SERVER, ['PROXY', 'SERVERS']],
    ['its namesake elsewhere', { username: 'system:serviceaccount:default:yurt-tunnel-server' }, []],
    ["the tunnel's agent", AGENT, ['AGENTS']],
    ['the agent of another node', { ...AGENT, extra: { 'authentication.kubernetes.io/node-name': ['b'] } }, []],
    ['an agent whose token names no node', { username: AGENT.username }, ['AGENTS']],
  ])('%s', async (_, who, wanted) => {
    const granted = [];
    for (const [kind, identity] of Object.entries(KINDS))
      if (entitlementOf(await specOf(who, identity), ALLOWANCE)) granted.push(kind);
    expect(granted).toEqual(wanted);
  });

  test.each([
    ['a node', NODE, ['hub', 'hub-server']],
    ['another node', { ...NODE, username: 'system:node:b' }, ['hub-server']],
    ['a bootstrap token', TOKEN, []],
    ["the tunnel's server", SERVER, ['tunnel-server']],
    ["the tunnel's agent", AGENT, ['tunnel-agent']],
  ])('on v0.6.1, %s', async (_, who, wanted) => {
    const masters = (organization: string, ...hosts: string[]) => ({
      ...{ commonName: 'kube-apiserver-kubelet-client', organizations: ['system:masters', organization] },
      hosts: ['127.0.0.1', ...hosts],
    });
    const kinds: [string, Identity, ...string[]][] = [
      ['hub', HUB, 'client auth'],
      ['hub-server', masters('openyurt:yurthub', '169.254.2.1'), 'server auth'],
      ['tunnel-server', masters('openyurt:yurttunnel'), 'server auth', 'client auth'],
      ['tunnel-agent', { ...AGENTS, commonName: 'yurttunnel-agent' }, 'client auth'],
      ['an administrator', inGroups(...HUB.organizations, 'system:masters'), 'client auth'],
      ["a server's that is a client's too", masters('openyurt:yurthub'), 'server auth', 'client auth'],
      ["a server's with no stated use", masters('openyurt:yurthub')],
      ["a server's for any use", masters('openyurt:yurthub'), 'server auth', 'any'],
      ["the control plane's", masters('openyurt:yurthub', '192.0.2.10'), 'server auth'],
      ["a Service's", masters('openyurt:yurthub', 'vault.bank.svc'), 'server auth'],
    ];
    const granted = [];
    for (const [kind, identity, ...uses] of kinds) {
      const usages = ['key encipherment', 'digital signature', ...uses];
      const spec = { ...(await specOf(who, identity)), signerName: 'kubernetes.io/legacy-unknown', usages };
      expect(entitlementOf(spec, ALLOWANCE)).toBeUndefined();
      if (entitlementOf(spec, { ...ALLOWANCE, legacy: true })) granted.push(kind);
    }
    expect(granted).toEqual(wanted);
  });

  test('without the tunnel, its accounts get nothing', async () => {
    const specs = [await specOf(SERVER, PROXY), await specOf(AGENT, AGENTS)];
    expect(specs.map((spec) => entitlementOf(spec, { ...ALLOWANCE, tunnel: false }))).toEqual([undefined, undefined]);
  });

  test.each([
    ["the API's Service", serving('10.96.0.1', 'kubernetes.default.svc.cluster.local', '169.254.2.1'), true],
    ['an IPv6 address that the operator spelt otherwise', serving('fd00::1'), true],
    ["the operator's tenant", inGroups(...HUB.organizations, 'openyurt:tenant:shop'), true],
    ['another tenant', inGroups(...HUB.organizations, 'openyurt:tenant:bank'), false],
    ['the administrators', inGroups(...HUB.organizations, 'system:masters'), false],
    ['no group of nodes, which would lift its restrictions', inGroups('openyurt:yurthub', 'openyurt:yurthub'), false],
    ['a host in its identity', { ...HUB, hosts: ['kubernetes'] }, false],
    ["a host's address", serving('192.0.2.10'), false],
    ['a name beside the API', serving('kubernetes.example'), false],
    ['every name', serving('*.default.svc'), false],
  ])('a node that asks for %s', async (_, identity, isGranted) => {
    expect(entitlementOf(await specOf(NODE, identity), ALLOWANCE) !== undefined).toBe(isGranted);
  });

  test.each([
    { usages: ['key encipherment', 'digital signature', 'client auth', 'server auth'] },
    { usages: ['key encipherment', 'digital signature', 'client auth', 'cert sign'] },
    { signerName: 'kubernetes.io/legacy-unknown' },
    { signerName: 'constructor' },
  ])('nor with %j', async (change) => {
    expect(entitlementOf({ ...(await specOf(NODE, HUB)), ...change }, ALLOWANCE)).toBeUndefined();
  });
});

describe('a request that the signer might read otherwise is not read at all', () => {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const hosts = (type: 'dns' | 'url', value: string) => new x509.SubjectAlternativeNameExtension([{ type, value }]);
  async function pemOf(name: string, extensions: x509.Extension[] = [], attributes: x509.Attribute[] = []) {
    const keys = await webcrypto.subtle.generateKey(algorithm, false, ['sign', 'verify']);
    const params = { name, keys, signingAlgorithm: algorithm, extensions, attributes };
    return `${(await x509.Pkcs10CertificateRequestGenerator.create(params as never)).toString('pem')}\n`;
  }

  test("Go's way of writing several groups is read", async () => {
    expect(namesIn(btoa(await pemOf('O=one+O=two, CN=a', [hosts('dns', 'b')])))).toEqual({
      commonName: 'a',
      organizations: ['one', 'two'],
      dnsNames: ['b'],
      addresses: [],
    });
  });

  test.each([
    ['two names', () => pemOf('CN=a, CN=b')],
    ['no name', () => pemOf('O=a')],
    ['another field', () => pemOf('OU=b, CN=a')],
    ['a URI', () => pemOf('CN=a', [hosts('url', 'spiffe://cluster/admin')])],
    ['two lists of hosts', () => pemOf('CN=a', [hosts('dns', 'a'), hosts('dns', 'b')])],
    [
      'a second request for extensions',
      () => pemOf('CN=a', [hosts('dns', 'a')], [new x509.ExtensionsAttribute([hosts('dns', 'b')])]),
    ],
    ["a CA's extension", () => pemOf('CN=a', [new x509.BasicConstraintsExtension(true)])],
    ['two blocks', async () => (await pemOf('CN=a')) + (await pemOf('CN=b'))],
    ['text before the block', async () => `note\n${await pemOf('CN=a')}`],
    ['70 KB', () => pemOf(`CN=${'a'.repeat(70_000)}`)],
  ])('%s', async (_, make) => {
    expect(namesIn(btoa(await make()))).toBeUndefined();
  });

  test("no damaged byte crashes the approver, or makes another node's request one's own", async () => {
    const spec = await specOf(NODE, { ...HUB, commonName: 'system:node:other' });
    const der = Buffer.from(atob(spec.request).replace(/-----.*-----/g, ''), 'base64');
    const damage = fc.tuple(fc.nat(der.length - 1), fc.nat(255));
    fc.assert(
      fc.property(damage, ([index, byte]) => {
        const block = Buffer.from(der)
          .fill(byte, index, index + 1)
          .toString('base64');
        const request = btoa(`-----BEGIN CERTIFICATE REQUEST-----\n${block}\n-----END CERTIFICATE REQUEST-----\n`);
        return entitlementOf({ ...spec, request }, ALLOWANCE) === undefined;
      }),
      { seed: 15, numRuns: 500 },
    );
  });
});

describe('the manifests', () => {
  const everything = { ...DEFAULT_SETTINGS, tunnel: true, volumeGuard: true, terminationNotice: '/run/notice/now' };
  const objects = renderComponents(everything);

  test('fit the annotation in which kubectl apply keeps a copy', () => {
    const asGoWrites = (object: object) => JSON.stringify(object).replace(/[<>&]/g, '\\u0000');
    expect(Math.max(...objects.map((object) => asGoWrites(object).length))).toBeLessThan(256 * 1024);
  });

  test('give each of our pods no privilege, but the tunnel server its right to iptables', () => {
    const own = objects.filter(
      ({ apiVersion, metadata }) => apiVersion === 'apps/v1' && !metadata.name.endsWith('dns'),
    );
    const contexts = own.map(({ metadata, spec }) => [metadata.name, spec.template.spec.containers[0].securityContext]);
    const least = { allowPrivilegeEscalation: false, seccompProfile: { type: 'RuntimeDefault' } };
    const plain = expect.objectContaining({
      ...least,
      runAsNonRoot: true,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    });
    expect(Object.fromEntries(contexts)).toEqual({
      'yurt-manager': plain,
      'yurtctl-approver': plain,
      'yurtctl-dns-policy': plain,
      'yurtctl-volume-guard': plain,
      'yurtctl-evacuator': plain,
      'yurt-tunnel-agent': plain,
      'yurt-tunnel-server': { ...least, capabilities: { drop: ['ALL'], add: ['NET_ADMIN', 'NET_RAW'] } },
    });
  });

  test("tell the approver what --hub-arg adds to a hub's certificates, but no group of any power", () => {
    const hubArgs = ['--dummy-if-ip=169.254.3.1', '--hub-cert-organizations=openyurt:tenant:a,system:masters'];
    const { spec } = renderComponents({ ...DEFAULT_SETTINGS, hubArgs }).find(
      ({ kind, metadata }) => kind === 'Deployment' && metadata.name === 'yurtctl-approver',
    );
    expect(spec.template.spec.containers[0].args).toEqual([
      '--private-hubs',
      '--hub-addresses=169.254.3.1',
      '--hub-organizations=openyurt:tenant:a',
    ]);
  });
});
