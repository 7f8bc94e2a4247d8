import { once } from 'node:events';
import { createServer } from 'node:http2';
import { afterAll, describe, expect, test } from '@jest/globals';
import { generateKeyPairSync } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { distributionOf } from '../../src/cluster/nodes/distributions.js';
import { readHostConfig } from '../../src/host/config/file.js';
import { initConfigOf } from '../../src/host/config/init.js';
import { joinConfigOf } from '../../src/host/config/join.js';
import { requireFit } from '../../src/host/fitness.js';
import { planInstall } from '../../src/host/install.js';
import { keepalivedSteps } from '../../src/host/keepalived.js';
import { kubeadmSteps } from '../../src/host/kubeadm.js';
import { requireHubSource } from '../../src/host/images/hub.js';
import type { Machine } from '../../src/host/machine.js';
import { runInProcess } from '../support/in-process.js';
import { mustRun } from '../support/run.js';
import { ROOT } from '../support/yurtctl.js';

const dir = mkdtempSync(join(tmpdir(), 'yurtctl-hosts-'));
afterAll(() => rmSync(dir, { recursive: true }));

/** A host with no program, on which those units run. */
const hostWith = (architecture = 'amd64', ...units: string[]): Machine => ({
  ...{ isLinux: true, isRoot: true, hostname: 'a', architecture, path: [] },
  addresses: () => ({ eth0: ['fd00::5'] }),
  run: async (argv) => ({ code: argv.some((word) => units.includes(word)) ? 0 : 3, stdout: '', stderr: '' }),
});
function fileWith(text: string) {
  writeFileSync(join(dir, 'cfg'), text);
  return readHostConfig(join(dir, 'cfg'));
}

describe('an older kubeadm', () => {
  function plan(minor: number, { cluster = {}, init = {}, missing = [] as string[], ignoredErrors = [] as string[] }) {
    const [version, warnings] = [`v1.${minor}.0`, [] as string[]];
    kubeadmSteps({
      ...{ verb: 'init', isRetry: false, ignoredErrors, skippedPhases: [] },
      documents: { InitConfiguration: init, ClusterConfiguration: cluster },
      versions: { kubeadm: version, kubelet: version, cluster: version },
      lacks: (program) => missing.includes(program),
      warn: (message) => warnings.push(message),
    });
    return warnings;
  }

  test('needs conntrack up to 1.31, and crictl up to 1.30', () => {
    const missing = ['conntrack', 'crictl'];
    expect(() => plan(30, { missing })).toThrow('lacks conntrack and crictl,');
    expect(() => plan(31, { missing })).toThrow('lacks conntrack,');
    expect([plan(32, { missing }), plan(31, { missing, ignoredErrors: ['FileExisting-conntrack'] })]).toEqual([[], []]);
  });

  test('is not given keys that it would drop', () => {
    const cluster = { certificateValidityPeriod: '87600h', etcd: { local: { extraEnvs: [] } } };
    expect(() => plan(30, { cluster })).toThrow('certificateValidityPeriod (from 1.31), etcd.local.extraEnvs');
    expect(() => plan(21, { init: { skipPhases: ['addon'] } })).toThrow('skipPhases (from 1.22)');
    expect([plan(31, { cluster }), plan(30, { init: { timeouts: {} } })]).toEqual([
      [],
      [expect.stringContaining('timeouts')],
    ]);
  });
});

test('32-bit ARM is refused by name where nothing is published for it', async () => {
  await expect(planInstall(hostWith('arm'), 'v1.27.0', undefined)).rejects.toThrow('no v1.27.0 for 32-bit ARM');
  expect((await planInstall(hostWith('arm'), 'v1.26.9', undefined)).steps[0].source).toContain('/linux/arm/kubeadm');
});

test.each([
  ['k3s-agent', 'k3s'],
  ['rke2-server', 'RKE2'],
  ['k0sworker', 'k0s'],
])('a host that runs %s is refused by name', async (unit, name) => {
  await expect(requireFit(hostWith('amd64', unit), {})).rejects.toThrow(`This host runs ${name},`);
});

test.each([
  ['k3s', { kubeletVersion: 'v1.31.2+k3s1' }, ''],
  ['RKE2', { kubeletVersion: 'v1.31.2+rke2r1' }, ''],
  ['k0s', { kubeletVersion: 'v1.31.2+k0s' }, ''],
  ['Talos', { osImage: 'Talos (v1.9.0)' }, ''],
  ['EKS', { kubeletVersion: 'v1.31.2-eks-94953ac' }, ''],
  ['GKE', { kubeletVersion: 'v1.31.2-gke.1518000' }, ''],
  ['AKS', {}, 'kubernetes.azure.com/agentpool'],
  ['DOKS', {}, 'doks.digitalocean.com/node-id'],
  // kubeadm's nodes on Azure have this one.
  [undefined, { kubeletVersion: 'v1.31.2' }, 'kubernetes.azure.com/managed'],
])('a Node of %s is known', (name, nodeInfo, label) => {
  expect(distributionOf({ metadata: { labels: { [label]: 'x' } }, status: { nodeInfo } } as never)).toBe(name);
});

test('a floating IPv6 address is looked for as interfaces show it, and a closed server is checked with a certificate', async () => {
  const file = await fileWith(`
masterConfiguration: { controlPlaneEndpoint: "[FD00:0::A]:6443", apiServerExtraArgs: { anonymous-auth: false } }
vipConfiguration: { ip: "FD00:0:0::0A", networkInterface: eth0 }`);
  const { vip } = initConfigOf(file, { podSubnet: 'fd01::/56' }, hostWith());
  expect(vip!.ip).toBe('fd00::a');
  const [config] = keepalivedSteps(hostWith(), vip!, AbortSignal.abort());
  expect(config.content).toContain('--cert /etc/kubernetes/pki/apiserver-kubelet-client.crt --key');
});

(process.platform === 'linux' ? test : test.skip)(
  "under Docker, whose containerd serves no kubelet, ctr pulls the hub's image",
  async () => {
    const criSocket = join(dir, 'containerd.sock');
    const server = createServer((_, response) => response.writeHead(200, { 'grpc-status': '12' }).end());
    await once(server.listen(criSocket), 'listening');
    writeFileSync(join(dir, 'ctr'), '');
    const ran: string[] = [];
    const run = async (argv: readonly string[]) => ({ code: 0, stdout: '', stderr: '', at: ran.push(argv.join(' ')) });
    const source = { image: 'openyurt/yurthub:1', criSocket };
    await requireHubSource({ ...hostWith(), path: [dir], run }, source, new AbortController().signal).finally(() =>
      server.close(),
    );
    expect(ran.at(-1)).toMatch(/images pull .* docker.io\/openyurt\/yurthub:1$/);
  },
);

test('discovery by file is refused for what it is', async () => {
  const file = await fileWith('nodeConfiguration: { discovery: { file: { kubeConfigPath: /x } } }');
  expect(() => joinConfigOf(file, {}, hostWith())).toThrow('discovery.file is not supported');
});

(process.platform === 'linux' ? test : test.skip).each([
  ['219 (v219)', 'OpenSSL/3', 'systemd 219'],
  ['239', 'NSS/3.44', 'built with NSS'],
  ['252 (252.38)', 'OpenSSL/3', 'fit'],
])('the servant, on systemd %s with a curl of %s', async (systemd, tls, said) => {
  writeFileSync(
    join(dir, 'key'),
    generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' }),
  );
  const script = `. ${ROOT}templates/servant/checks.sh
    systemctl() { echo 'systemd ${systemd}'; }; curl() { echo 'curl 7.29.0 libcurl/7.29.0 ${tls} zlib'; }
    current() { echo direct; }; load_credentials() { KEY_FILE=${dir}/key; }; fail() { echo "$*"; exit; }
    check_age; echo fit`;
  expect(await mustRun('sh', ['-c', script])).toContain(said);
});

(process.platform === 'linux' ? test : test.skip)('the servant checks the ports that the hub is given', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  const script = `. ${ROOT}templates/servant/hub.sh; . ${ROOT}templates/servant/checks.sh
    current() { echo direct; }; fail() { echo "$*"; }; HUB_ARGS=--multiplexer-port=${port}; check_ports`;
  expect(await mustRun('sh', ['-c', script]).finally(() => server.close())).toContain(`listens on port ${port},`);
});

describe('images for a mirror', () => {
  const DIGEST = `sha256:${'a'.repeat(64)}`;
  const images = async (format: string) =>
    (
      await runInProcess([
        'images',
        '--image-registry=r.test:5000/e',
        `--yurthub-image=r.test:5000/e/yurthub:v1.7.1@${DIGEST}`,
        '--yurt-manager-image=r.test:5000/e/manager:1',
        '-o',
        format,
      ])
    ).stdout;

  test("pairs name each source in full, and leave out a build of one's own", async () => {
    expect((await images('pairs')).split('\n').sort()).toEqual([
      '',
      'docker.io/library/node:22.20.0-alpine r.test:5000/e/node:22.20.0-alpine',
      `docker.io/openyurt/yurthub@${DIGEST} r.test:5000/e/yurthub:v1.7.1`,
    ]);
    expect((await runInProcess(['images', '-o', 'pairs'])).stderr).toContain('No image is in a mirror');
  });

  test('pairs say which images they leave out', async () => {
    const flags = ['--image-registry=r.test/e', '--yurt-manager-image=r.test/e/manager:1', '-o=pairs'];
    expect((await runInProcess(['images', ...flags])).stderr).toMatch(/left out: r.test\/e\/manager:1\n$/);
  });

  test.each([
    '--image-registry=ann:s3cret@r.test/e',
    '--image-registry=https://ann:a/b@s3cret@r.test',
    `--yurthub-image=ann:s3cret@r.test/hub@${DIGEST}`,
  ])('%s is refused, and its password not repeated', async (flag) => {
    const { code, stderr } = await runInProcess(['images', flag]);
    expect([code, stderr.includes('s3cret'), stderr]).toEqual([2, false, expect.stringContaining('[hidden]@r.test')]);
  });

  test('skopeo and Hauler get the sources', async () => {
    expect(load(await images('skopeo'))).toEqual({
      'docker.io': { images: { 'library/node': ['22.20.0-alpine'], 'openyurt/yurthub': [DIGEST] } },
      'r.test:5000': { images: { 'e/manager': ['1'] } },
    });
    const sources = [
      'docker.io/library/node:22.20.0-alpine',
      `docker.io/openyurt/yurthub@${DIGEST}`,
      'r.test:5000/e/manager:1',
    ];
    expect(load(await images('hauler'))).toMatchObject({
      kind: 'Images',
      spec: { images: expect.arrayContaining(sources.map((name) => ({ name }))) },
    });
  });
});
