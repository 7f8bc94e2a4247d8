import { afterAll, expect, test } from '@jest/globals';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { thisMachine } from '../../src/cli/this-machine.js';
import { obtain } from '../../src/host/artifacts.js';
import { readHostConfig } from '../../src/host/config/file.js';
import { initConfigOf } from '../../src/host/config/init.js';
import { planInstall } from '../../src/host/install.js';
import { joinConfigOf } from '../../src/host/config/join.js';
import { kubeadmConfigText } from '../../src/host/config/kubeadm.js';
import { fullName } from '../../src/cluster/pods/images.js';
import type { Json } from '../support/control-plane/index.js';
import { runInProcess } from '../support/in-process.js';

const TOKEN = 'abcdef.0123456789abcdef';
const dir = mkdtempSync(join(tmpdir(), 'yurtctl-config-'));
afterAll(() => rmSync(dir, { recursive: true }));

const machine = thisMachine({ env: { PATH: process.env.PATH } } as never, new AbortController().signal);

function saved(text: string): string {
  writeFileSync(join(dir, 'config.yaml'), text);
  return join(dir, 'config.yaml');
}

test('every fault of a file is listed with its path, and no value is quoted', async () => {
  const file = saved(`
networking: {}
masterConfiguration:
  networking: { podSubnet: 10.96.128.0/17, serviceSubent: x }
  token: ${TOKEN}x
  api: { bindPort: "6443", controlPlaneEndpoint: 192.0.2.9 }
vipConfiguration: { IP: 192.0.2.1, routerID: 0, networkInterface: "eth0 }" }
`);
  const { code, stderr } = await runInProcess(['init', '--cfg', file, '--dry-run']);
  expect([
    code,
    stderr
      .split('\n')[0]
      .split(/;? \(\d\) /)
      .slice(1),
  ]).toEqual([
    2,
    [
      'networking is unknown',
      'masterConfiguration.networking.serviceSubent is unknown. Did you mean serviceSubnet?',
      'masterConfiguration.token must be 6 lower-case letters or digits, a dot, and 16 more',
      'masterConfiguration.api.bindPort must be a whole number from 1 to 65535, with no quotes',
      'vipConfiguration.routerID must be a whole number from 1 to 255, with no quotes',
      "vipConfiguration.networkInterface must be an interface's name",
      'masterConfiguration.networking.podSubnet overlaps the service range 10.96.0.0/12',
      'controlPlaneEndpoint must be vipConfiguration.ip, or a name for it',
    ],
  ]);
});

test.each([
  ['', /masterConfiguration.networking.podSubnet is required/],
  ['kind: ClusterConfiguration', /ClusterConfiguration.networking.podSubnet is required/],
  ['kind: ClusterConfigration', /Did you mean ClusterConfiguration/],
  ['masterConfiguration: { etcd: { endpoints: [] } }', /etcd.endpoints is unknown/],
  [
    'masterConfiguration: { networking: { podSubnet: 10.1.0.0/16 }, api: { advertiseAddress: 10.1.2.3 } }',
    /holds 10.1.2.3/,
  ],
  [
    '{ masterConfiguration: { networking: { podSubnet: 198.18.0.0/16 } }, vipConfiguration: { ip: 127.0.0.1, networkInterface: lo } }',
    /an address of this host/,
  ],
  ['masterConfiguration:\n  networking:\n    podSubnet:\u00a010.244.0.0/16', /Line 3 has a no-break space/],
  ['```yaml\nmasterConfiguration: {}\n```', /Line 1 is a Markdown fence/],
  ['[1]', /must be a mapping/],
  ['a: 1\na: 2', /not valid YAML at line 2/],
  ['masterConfiguration: &m { etcd: *m }', /too large/],
  ...['10', '[10.0.0.0/8]', '10.0.0.0', '10.0.0.0/33', '"10.0.0.0/16,10.1.0.0/16"'].map(
    (value) =>
      [
        `masterConfiguration: { networking: { podSubnet: ${value} } }`,
        /podSubnet must be a string that holds a CIDR/,
      ] as const,
  ),
  [
    'masterConfiguration: { networking: { podSubnet: "10.0.0.0/16,fd00::/48", serviceSubnet: "fd00::100/120" } }',
    /overlaps/,
  ],
] as [string, RegExp][])('the file %j is refused', async (text, expected) => {
  const { code, stderr } = await runInProcess(['init', '--cfg', saved(text), '--dry-run']);
  expect([code, stderr]).toEqual([2, expect.stringMatching(expected)]);
});

test("nodeadm's keys become those of each kubeadm, and plain documents are merged in", async () => {
  const file = await readHostConfig(
    saved(`
masterConfiguration:
  networking: { podSubnet: 10.244.0.0/16 }
  api: { bindPort: 443 }
  apiServerExtraArgs: { v: 4, profiling: off }
  apiServerCertSANs: [api.example.com]
  noTaintMaster: true
vipConfiguration: { ip: 192.0.2.1, networkInterface: eth7 }
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
apiServer: { timeoutForControlPlane: 9m }
`),
  );
  const { documents } = initConfigOf(
    file,
    { nodeName: 'cp' },
    { ...machine, addresses: () => ({ eth7: ['192.0.2.1', '192.0.2.7'] }) },
  );
  const [[init, cluster], [, older], [, oldest]] = [34, 22, 18].map(
    (minor) => loadAll(kubeadmConfigText(documents, minor)) as Json[],
  );
  expect(init).toEqual({
    ...{
      apiVersion: 'kubeadm.k8s.io/v1beta4',
      kind: 'InitConfiguration',
      timeouts: { controlPlaneComponentHealthCheck: '9m' },
    },
    ...{
      localAPIEndpoint: { advertiseAddress: '192.0.2.7', bindPort: 443 },
      nodeRegistration: { name: 'cp', taints: [] },
    },
  });
  const extraArgs = [
    { name: 'v', value: '4' },
    { name: 'profiling', value: 'off' },
  ];
  expect([cluster.controlPlaneEndpoint, cluster.apiServer]).toEqual([
    '192.0.2.1:443',
    { extraArgs, certSANs: ['api.example.com'] },
  ]);
  expect(older.apiServer).toMatchObject({ extraArgs: { v: '4', profiling: 'off' }, timeoutForControlPlane: '9m' });
  expect([older.apiVersion, oldest.apiVersion]).toEqual(['kubeadm.k8s.io/v1beta3', 'kubeadm.k8s.io/v1beta2']);
});

test("join takes nodeadm's keys, lets flags win, and names all that is missing", async () => {
  const hash = `sha256:${'a'.repeat(64)}`;
  const text = JSON.stringify({
    nodeConfiguration: {
      token: TOKEN,
      discoveryTokenAPIServers: ['a:1', 'b:2'],
      discoveryTokenCACertHashes: [hash],
      nodeName: 'x',
    },
  });
  expect(joinConfigOf(await readHostConfig(saved(text)), { nodeName: 'y', labels: ['k=v'] }, machine).document).toEqual(
    {
      discovery: { bootstrapToken: { token: TOKEN, apiServerEndpoint: 'a:1', caCertHashes: [hash] } },
      nodeRegistration: { name: 'y', kubeletExtraArgs: { 'node-labels': 'k=v' } },
    },
  );
  const { code, stderr } = await runInProcess(['join', '--pause-image=x', '--ignore-preflight-errors=Port-10250']);
  expect([code, stderr]).toEqual([
    2,
    expect.stringMatching(/^warning: --pause-image has no effect.*\nerror: .*ENDPOINT.*--token.*-hash is required/),
  ]);
});

test.each([[[TOKEN]], [['a:1', TOKEN]], [['--token', `${TOKEN}!`]]])(
  'a token misplaced as in join %j is not repeated',
  async (args) => {
    const { code, stderr } = await runInProcess(['join', ...args]);
    expect([code, stderr.includes('0123456789abcdef')]).toEqual([2, false]);
  },
);

test('a download is accepted only with the sum that is published beside it', async () => {
  const sum = createHash('sha256').update('sound').digest('hex');
  const server = createServer(({ url }, response) =>
    response.end(url!.endsWith('.sha256') ? `${sum}  name\n` : url!.slice(1)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const site = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  try {
    expect(readFileSync(await obtain(machine, `${site}/sound`, dir), 'utf8')).toBe('sound');
    await expect(obtain(machine, `${site}/tampered`, dir)).rejects.toThrow('does not match its SHA-256 sum');
  } finally {
    server.close();
  }
});

test("an artifact's kubeadm is run for its version whatever its mode, but not against its sum", async () => {
  const lone = { ...machine, path: [] };
  const script = `#!/bin/sh\necho v1.30.2; touch ${dir}/ran`;
  for (const name of ['kubeadm', 'kubelet', `cni-plugins-linux-${machine.architecture}-v1.tgz`])
    writeFileSync(join(dir, name), script);
  writeFileSync(join(dir, 'kubeadm.sha256'), '00');
  await expect(planInstall(lone, undefined, dir)).rejects.toThrow('does not match');
  expect(existsSync(join(dir, 'ran'))).toBe(false);
  rmSync(join(dir, 'kubeadm.sha256'));
  expect((await planInstall(lone, undefined, dir)).version).toBe('v1.30.2');
});

test.each([
  ['openyurt/yurthub:v1', 'docker.io/openyurt/yurthub:v1'],
  ['hub', 'docker.io/library/hub:latest'],
  ['localhost:5000/hub', 'localhost:5000/hub:latest'],
  ['a.example/hub:v1@sha256:00', 'a.example/hub@sha256:00'],
])('containerd knows the image %s as %s', (image, expected) => expect(fullName(image)).toBe(expected));
