import { afterAll, expect, test } from '@jest/globals';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { warnOfIdleFlags } from '../../src/commands/join/idle-flags.js';
import { convertOptions } from '../../src/conversion/options.js';
import { joinHintFor } from '../../src/host/hints.js';
import { requireMatchingVersions } from '../../src/host/versions.js';
import { findCommand, parseRun } from '../support/commands.js';
import { runInProcess } from '../support/in-process.js';
import { ROOT } from '../support/yurtctl.js';

const dir = mkdtempSync(join(tmpdir(), 'yurtctl-refusals-'));
afterAll(() => rmSync(dir, { recursive: true }));

/** On a host whose programs only tell their versions. */
function planInit(flags: string, { kubeadm = '1.34.3', kubelet = kubeadm, file = '' }: Record<string, string> = {}) {
  for (const [name, version] of Object.entries({ kubeadm, kubelet }))
    writeFileSync(join(dir, name), `#!/bin/sh\necho v${version}`, { mode: 0o755 });
  writeFileSync(join(dir, 'cfg'), `masterConfiguration: { ${file} }`);
  const usual = ['init', '--dry-run', `--cfg=${dir}/cfg`, '--pod-network-cidr=198.18.0.0/16'];
  return runInProcess([...usual, ...flags.split(' ').filter(Boolean)], { PATH: dir });
}

// prettier-ignore
test.each<[string, Record<string, string>, RegExp]>([
  ['--pod-network-cidr=198.18.0.0/25', {}, /198.18.0.0\/25 is too small: each node takes a \/24/],
  ['--pod-network-cidr=198.18.0.0/25', { kubeadm: '1.18.8' }, /too small/],
  ['--pod-network-cidr=198.18.0.0/16,fd99::/65', {}, /fd99::\/65 is too small/],
  ['--pod-network-cidr=fd99::/47', {}, /too large.*\/48 is the most/],
  ['--pod-network-cidr=198.18.0.0/23', { file: 'controllerManagerExtraArgs: { node-cidr-mask-size: 22 }' }, /takes a \/22/],
  ['', { file: 'networking: { serviceSubnet: 198.19.0.0/29 }' }, /service range .* from a \/12 to a \/28/],
  ['--kubernetes-version=1.32.0', {}, /kubeadm v1.34.3 is too new for Kubernetes 1.32.0/],
  ['--kubernetes-version=1.33.0', {}, /kubelet v1.34.3 is too new/],
  ['', { kubelet: '1.30.0' }, /kubelet v1.30.0 is too old/],
  ['--convert --openyurt-version=v0.6.1', {}, /would be v1.34.3\nhint: Give --openyurt-version v1.7.0/],
  ['--convert --openyurt-version=v1.7.0', { kubeadm: '1.21.0' }, /Give --openyurt-version v0.6.1/],
  ['--convert --node-pool=shops', { kubeadm: '1.21.0' }, /has no NodePools/],
  ['--convert', { kubeadm: '1.17.0' }, /stock yurt-controller-manager/],
])('init %s on %j is refused while it plans', async (flags, host, message) => {
  const { code, stderr } = await planInit(flags, host);
  expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
});

// prettier-ignore
test.each<[string, Record<string, string>, RegExp]>([
  ['--convert', {}, /^$/],
  ['--pod-network-cidr=198.18.0.0/25', { file: 'controllerManagerExtraArgs: { node-cidr-mask-size: 27 }' }, /^$/],
  ['--pod-network-cidr=198.18.0.0/24', {}, /has room for one node/],
  ['--kubernetes-version=1.33.0', { kubelet: '1.33.0' }, /^$/],
  ['--kubernetes-version=1.33.0 --ignore-preflight-errors=KubeletVersion', {}, /kubelet .* may not work/],
  ['--kubeconfig=a --context=b', {}, /^warning: --kubeconfig, --context have no effect: [^\n]*\n$/],
  ['--cni=none --flannel-registry=a.test', {}, /--flannel-registry has no effect/],
  ['--cni=none --wait-ready-timeout=1m', {}, /--wait-ready-timeout has no effect/],
  ['--cni=none --wait-ready-timeout=1m --convert', {}, /^$/],
])('init %s on %j goes ahead, and says %s', async (flags, host, message) => {
  const { code, stderr } = await planInit(flags, host);
  expect([code, stderr]).toEqual([0, expect.stringMatching(message)]);
});

test('join refuses a kubeadm that would refuse the cluster, and only warns of a newer kubelet, as kubeadm lets it join', () => {
  const joining = (cluster: string) =>
    requireMatchingVersions('join', { kubeadm: 'v1.34.3', kubelet: 'v1.34.3', cluster }, false);
  expect(() => joining('v1.32.9')).toThrow('kubeadm v1.34.3 is too new');
  expect([joining('v1.33.1'), joining('v1.34.0')]).toEqual([
    [expect.stringContaining('kubelet v1.34.3 is too new')],
    [],
  ]);
});

async function expectFitForJoin(text: string) {
  const flags = text.replace(/`[^`]*`/g, '').match(/(?<=--)[a-z-]+/g) ?? [];
  const own = Object.values(findCommand(['join']).command!.groups!.Options).map(({ name }) => name);
  expect(flags.filter((flag) => !own.includes(flag))).toEqual([]);
  for (const [, line] of text.matchAll(/`yurtctl ([^`]*)`/g)) {
    const invocation = await parseRun(line.split(' '));
    expect(convertOptions(invocation.args).edgeNodes).toEqual(
      invocation.command.name === 'convert' ? ['shop-17'] : undefined,
    );
  }
}

test("for each failure of the servant, join's hint has only join's flags, and whole commands for this node", async () => {
  const folder = `${ROOT}templates/servant/`;
  const script = readdirSync(folder).map((name) => readFileSync(folder + name, 'utf8'));
  const reasons = script.join().match(/(?<=\bfail )[A-Z]\w+/g)!;
  expect(reasons).toContain('NoDummyLinks');
  for (const reason of new Set(reasons)) await expectFitForJoin(joinHintFor(reason, 'shop-17'));
});

const record = {
  format: 1,
  role: 'edge',
  state: 'converted',
  pool: 'a',
  autonomy: 'off',
  hash: '',
  image: 'hub:1',
  since: 0,
};
const node = {
  name: 'shop-17',
  labels: { site: 'bonn' },
  annotations: { 'yurtctl.openyurt.io/state': JSON.stringify({ ...record, prior: { labels: {}, annotations: {} } }) },
};
const DONE = { isNew: false, isDone: true, node };
const KUBEADM = ['ignore-preflight-errors', 'skip-phases'];

// prettier-ignore
test.each<[string, object, object, object, string[]]>([
  ['a new edge node', {}, {}, { isNew: true }, []],
  ['a cloud node', { role: 'cloud' }, {}, { isNew: true }, ['yurthub-image']],
  ['a pinned CA', {}, { caCertHashes: ['x'] }, { isNew: true }, ['discovery-token-unsafe-skip-ca-verification']],
  ['a node that is as asked', { settings: { nodePool: 'a', images: { yurthub: 'hub:1' } } }, { labels: { site: 'bonn' } }, DONE, KUBEADM],
  ['a node that is not', { settings: { nodePool: 'b', images: { yurthub: 'hub:2' } } }, { labels: { site: 'ulm' } }, DONE, [...KUBEADM, 'node-labels', 'node-pool', 'yurthub-image']],
])('join knows the flags that do nothing for %s', async (_, options, config, progress, expected) => {
  const said: [readonly string[], string][] = [];
  warnOfIdleFlags(
    { noEffect: (flags, why) => said.push([flags, why]) },
    { role: 'edge', settings: {}, ...options } as never,
    { nodeName: 'shop-17', caCertHashes: [], labels: {}, ...config } as never,
    progress as never,
  );
  expect(said.flatMap(([flags]) => flags)).toEqual(expected);
  for (const [, why] of said) await expectFitForJoin(why);
});
