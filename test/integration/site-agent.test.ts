// The cluster's side of the site agent: its ConfigMap and image, and what check, status and revert say of a site.
import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { siteLabels, siteSelector } from '../../src/cluster/nodes/isolation.js';
import { SITE_LABELS } from '../../src/releases/keys.js';
import { complaintsIn, runRemedy } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { Fleet, SYSTEM } from '../support/fleet.js';
import { inventoryOf } from '../support/inventory.js';
import { clusterDns } from '../support/simulation/cluster-dns.js';
import { testOnNewLine } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { isPodReady, podSpec, workload } from '../support/workloads.js';
import { yurtctl } from '../support/yurtctl.js';

const TOPOLOGY = 'openyurt.io/topologyKeys';
const SHOP = '/api/v1/namespaces/shop';
const SLICES = '/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices';
const NODES = ['cp', 'oslo-1', 'oslo-2', 'rome-1', 'spare'];
const matching = expect.stringMatching;

let fleet: Fleet;

const convert = (...flags: string[]) => fleet.run('convert', '--canary=0', '--pool-from-label=site', ...flags);
const siteConfigIn = async (namespace: string) =>
  (await fleet.api.tryGet(`/api/v1/namespaces/${namespace}/configmaps/yurtctl-site`))?.data;
const check = async (...flags: string[]) => {
  const run = await fleet.attempt('check', ...flags);
  const sites = Object.fromEntries(run.json.sites.map(({ pool, worksOffline }: Json) => [pool, worksOffline]));
  return { ...run, complaints: complaintsIn(run), sites };
};

async function serve(name: string, nodes: string[], spec: Json = {}, topology?: string) {
  const metadata = { name, annotations: { [TOPOLOGY]: topology } };
  await fleet.api.post(`${SHOP}/services`, { metadata, spec: { selector: { name }, ports: [{ port: 80 }], ...spec } });
  await fleet.api.post(SLICES, {
    metadata: { name, labels: { 'kubernetes.io/service-name': name } },
    addressType: 'IPv4',
    endpoints: nodes.map((nodeName, index) => ({ nodeName, addresses: [`10.244.9.${index + 1}`] })),
  });
}

async function setSilent(isSilent: boolean, ...names: string[]) {
  for (const name of names) {
    await fleet.sim.setReady(name, !isSilent);
    const conditions = [{ type: 'Ready', status: isSilent ? 'Unknown' : 'True' }];
    await fleet.api.patch(`/api/v1/nodes/${name}/status`, { status: { conditions } }, 'strategic');
  }
}

beforeAll(async () => {
  fleet = await Fleet.start(
    NODES.map((name) => ({ name, controlPlane: name === 'cp', labels: { site: name.replace(/-\d/, '') } })),
  );
  for (const [index, name] of NODES.entries())
    await fleet.api.patch(`/api/v1/nodes/${name}`, { spec: { podCIDR: `10.244.${index}.0/24` } });
  for (const object of clusterDns('cp')) await fleet.create(object);
  const data = { ClusterConfiguration: 'networking: { podSubnet: 10.244.0.0/16 }' };
  await fleet.api.post(`${SYSTEM}/configmaps`, { metadata: { name: 'kubeadm-config' }, data });
  await fleet.api.post('/api/v1/namespaces', { metadata: { name: 'shop' } });
});
afterEach(() => fleet.reset());
afterAll(() => fleet?.stop());

testOnNewLine(
  "the agents' ConfigMap follows the cloud nodes and the hubs' namespace, and goes with the agent",
  async () => {
    await convert('--hub-namespace=kube-system', '-l', 'site!=spare');
    const first = { format: '1', podRanges: '10.244.0.0/16', cloudRanges: '10.244.0.0/24' };
    expect(await siteConfigIn('kube-system')).toEqual(first);
    expect((await fleet.writesDuring(() => convert('-l', 'site!=spare'))).writes).toEqual([]);

    await convert('--hub-namespace=kube-public', '--cloud-nodes=spare', '--in-pool=oslo');
    const second = { ...first, cloudRanges: '10.244.0.0/24 10.244.4.0/24' };
    expect([await siteConfigIn('kube-system'), await siteConfigIn('kube-public')]).toEqual([first, second]);
    await convert();
    expect([await siteConfigIn('kube-system'), (await check()).complaints]).toEqual([undefined, {}]);

    fleet.takeServantNodes();
    await convert(
      ...['local-dns', 'keep-pod-ips', 'offline-start', 'readiness-keeper', 'private-hub'].map(
        (name) => `--no-${name}`,
      ),
    );
    expect(fleet.sim.servantRuns.map(({ pod }) => pod.spec.initContainers)).toEqual(Array(3).fill(undefined));
    expect(await siteConfigIn('kube-public')).toBeUndefined();
  },
);

testOnNewLine('a Node.js image that is missing or does not run is named with its flag, and is not kept', async () => {
  const missing = { initContainer: 'nodejs', waiting: { reason: 'ImagePullBackOff', message: 'not found' } };
  fleet.sim.onServant(({ pod }) =>
    pod.spec.initContainers?.some(({ name }: Json) => name === 'nodejs') ? missing : undefined,
  );
  const first = await fleet.attempt('convert', '--edge-nodes=rome-1', '--nodejs-image=mirror.test/node:1');
  expect(first.node('rome-1')).toMatchObject({
    ...{ reason: 'AgentImageMissing', hint: matching(/^Check --nodejs-image/) },
    message: matching(/cannot pull mirror.test\/node:1, for the site agent/),
  });

  fleet.sim.onServant(undefined);
  await convert();
  fleet.takeServantNodes();
  fleet.sim.onServant(({ node }) => (node === 'cp' ? undefined : missing));
  const { json } = await fleet.attempt('convert', '--nodejs-image=mirror.test/node:2');
  expect(json.error).toMatchObject({
    code: 'ImageMissing',
    message: matching(/^oslo-1 .*node:2/),
    hint: matching(/--nodejs-image/),
  });
  expect(fleet.sim.servantRuns.map(({ action }) => action)).toEqual(['pull', 'pull']);

  const broken = { initContainer: 'nodejs', exitCode: 128, message: 'exec: "node": not found' };
  fleet.sim.onServant(({ action }) => (action === 'convert' ? broken : undefined));
  const failed = await fleet.attempt('convert', '--nodejs-image=mirror.test/node:3');
  expect(failed.node('oslo-1')).toMatchObject({
    ...{ reason: 'AgentCannotRun', hint: matching(/--nodejs-image/) },
    message: matching(/node:3: exec: "node": not found/),
  });
  expect((await inventoryOf(fleet)).settings.images).toEqual({ nodejs: 'mirror.test/node:1' });
});

testOnNewLine('check names each Service that spans sites unasked, and revert those that will cross again', async () => {
  await convert();
  const both = ['oslo-1', 'rome-1'];
  await serve('db', both, { clusterIP: 'None', internalTrafficPolicy: 'Local' });
  await serve('kiosk', both, { type: 'NodePort', internalTrafficPolicy: 'Local' });
  await serve('misspelt', both, {}, 'openyurt.io/nodepools');
  await serve('logs', both, { internalTrafficPolicy: 'Local' });
  await serve('news', both, {}, '*');
  await serve('own', ['oslo-1', 'oslo-2']);
  const named = async (...flags: string[]) =>
    [...((await check(...flags)).complaints['offline-services'] ?? '').matchAll(/Service shop\/(\w+)/g)].map(
      ([, name]) => name,
    );

  const found = await check();
  expect([found.code, found.sites]).toEqual([0, { oslo: 'at-risk', rome: 'at-risk', spare: 'yes' }]);
  expect([await named(), await named('--in-pool=spare')]).toEqual([['db', 'kiosk', 'misspelt'], []]);
  expect(found.complaints['offline-services']).toMatch(/shop\/misspelt .* since .openyurt.io\/nodepools. is no value/);
  await runRemedy(found, 'offline-services');
  expect(await named()).toEqual(['kiosk', 'misspelt']);
  await fleet.api.patch(SHOP, { metadata: { annotations: { [TOPOLOGY]: 'openyurt.io/nodepool' } } });
  expect(await named()).toEqual([]);

  expect((await fleet.run('revert', '--dry-run')).json.warnings).toEqual([
    matching(/cross sites again for these Services: shop\/db, shop\/kiosk, shop\/logs, shop\/misspelt, shop\/own\.$/),
  ]);
  await fleet.cp.kubectl('-n', 'shop', 'delete', 'services,endpointslices', '--all');
});

testOnNewLine('check warns of a site-only Service in the default pool, and convert that the agent goes', async () => {
  await fleet.run('convert', '--canary=0');
  await serve('db', ['oslo-1', 'rome-1'], {}, 'openyurt.io/nodepool');
  expect((await check()).complaints['offline-services']).toMatch(/shop\/db is kept in its pool.*--pool-from-label/);
  await convert('--edge-nodes=oslo-1,oslo-2,rome-1,spare');
  expect((await check()).complaints['offline-services']).toBeUndefined();

  const off = ['local-dns', 'keep-pod-ips', 'offline-start', 'readiness-keeper', 'private-hub'].map(
    (name) => `--no-${name}`,
  );
  expect((await convert('--dry-run', ...off)).json.warnings).toContainEqual(matching(/hosts lose their site agent/));
  await fleet.cp.kubectl('-n', 'shop', 'delete', 'services,endpointslices', '--all');
});

testOnNewLine(
  'an isolated site is shown its own nodes and all that are of no other, and check prices the rest',
  async () => {
    const seenFrom = async (pool: string) =>
      (await fleet.api.get(`/api/v1/nodes?labelSelector=${encodeURIComponent(siteSelector(pool))}`)).items.map(
        ({ metadata }: Json) => metadata.name,
      );
    const labels = async () =>
      (await fleet.api.get('/api/v1/nodes')).items.map(({ metadata }: Json) => metadata.labels);
    const traffic = async (): Promise<Json> => {
      const { pool, parts } = (await check()).json.traffic;
      return { pool, ...Object.fromEntries(parts.map((part: Json) => [part.name, part])) };
    };
    const before = await labels();
    await fleet.api.patch(SHOP, { metadata: { annotations: { [TOPOLOGY]: null } } });
    const flannel = workload('DaemonSet', 'kube-flannel-ds', podSpec('flannel:1'), 'shop');
    await fleet.create(flannel);
    await convert('-l', 'site!=spare');
    await serve('db', ['oslo-1', 'rome-1']);
    await waitFor('flannel', async () => (await fleet.api.get(`${SHOP}/pods`)).items.filter(isPodReady).length === 4);
    const open = await traffic();
    expect(open).toMatchObject({
      ...{ pool: 'oslo', nodes: { remedy: matching(/convert --isolated-sites/) } },
      endpoints: { cause: matching(/shop\/db$/), remedy: matching(/annotate .* db /) },
    });
    // Each of oslo's two nodes gets the changed slice, in protobuf of about half the size.
    const changed = JSON.stringify(await fleet.api.patch(`${SLICES}/db`, { ports: [{ port: 1 }] }));
    expect(((await traffic()).endpoints.bytes - open.endpoints.bytes) / changed.length).toBeCloseTo(1, 0);

    await serve('cloud', ['cp']);
    await serve('on-hosts', ['oslo-1', 'rome-1']);
    const endpoints = ['oslo-1', 'rome-1'].map((nodeName, at) => ({ nodeName, addresses: [`192.0.2.${at + 1}`] }));
    for (const { nodeName, addresses } of endpoints) {
      const status = { addresses: [{ type: 'InternalIP', address: addresses[0] }] };
      await fleet.api.patch(`/api/v1/nodes/${nodeName}/status`, { status });
    }
    await fleet.api.patch(`${SLICES}/on-hosts`, { endpoints });
    const isolating = await convert('-l', 'site!=spare', '--isolated-sites');
    expect(isolating.json.warnings).toContainEqual(matching(/another's pods is lost.* not site-only: shop\/db\.$/));
    await fleet.cp.kubectl('-n', 'shop', 'delete', 'services,endpointslices', 'cloud');
    expect([await seenFrom('oslo'), await seenFrom('rome')]).toEqual([
      ['cp', 'oslo-1', 'oslo-2', 'spare'],
      ['cp', 'rome-1', 'spare'],
    ]);
    const found = await check();
    expect(found.complaints['offline-services']).toMatch(/^failed: Service shop\/db spans sites that --isolated-sites/);
    expect(found.complaints['offline-services']).not.toContain('shop/on-hosts spans sites that');
    await fleet.cp.kubectl('-n', 'shop', 'delete', 'services,endpointslices', 'on-hosts');
    await runRemedy(found, 'offline-services');
    const apart = await traffic();
    expect(apart.endpoints.cause).not.toContain('shop/db');
    expect(apart.nodes.bytes).toBeLessThan(open.nodes.bytes);
    const { stdout } = await yurtctl(['check', '--kubeconfig', fleet.cp.kubeconfig]);
    expect(stdout.replace(/\s+/g, ' ')).toMatch(/is oslo, with 2 nodes: at least [\d.]+ GB a month.* The largest part/);

    await serve('hq', ['oslo-1']);
    const till = podSpec('till:1', { nodeName: 'rome-1' });
    till.containers[0].env = [{ name: 'HQ', value: 'http://hq.shop' }];
    await fleet.api.post(`${SHOP}/pods`, { metadata: { name: 'till' }, spec: till });
    await waitFor('the till', async () => isPodReady(await fleet.api.get(`${SHOP}/pods/till`)));
    expect((await check()).complaints['offline-services']).toMatch(/^failed: Service shop\/hq spans .* lost: rome-1/);
    await fleet.api.delete(`${SHOP}/pods/till`, { gracePeriodSeconds: 0 });

    // Whichever pool its agent has by then, a node in mid-move must see itself.
    let seenInMidMove: string[][] = [];
    fleet.sim.onServant(async () => void (seenInMidMove = [await seenFrom('oslo'), await seenFrom('rome')]));
    await fleet.run('convert', '--edge-nodes=oslo-2', '--node-pool=rome').finally(() => fleet.sim.onServant(undefined));
    expect(seenInMidMove.map((names) => names.includes('oslo-2'))).toEqual([true, true]);
    await fleet.api.patch('/api/v1/nodes/oslo-1', { metadata: { labels: { [SITE_LABELS[0]]: null } } });
    await convert('--edge-nodes=oslo-1');
    expect(await seenFrom('rome')).toEqual(['cp', 'oslo-2', 'rome-1', 'spare']);
    expect((await fleet.api.get('/api/v1/nodes/oslo-1')).metadata.labels).toMatchObject(siteLabels('oslo'));
    await convert('--isolated-sites=false', '--edge-nodes=oslo-1');
    expect(await seenFrom('rome')).toEqual(NODES);
    await fleet.run('revert');
    expect(await labels()).toEqual(before);
    await fleet.cp.kubectl('-n', 'shop', 'delete', 'services,endpointslices,daemonsets', '--all');
  },
);

testOnNewLine('no pool would work offline while one of its boxes is not converted', async () => {
  await convert('--edge-nodes=oslo-1,rome-1,spare');
  expect((await check()).sites).toEqual({ oslo: 'at-risk', rome: 'yes', spare: 'yes' });
  expect((await check('--in-pool=oslo')).sites).toEqual({ oslo: 'no' });
  await fleet.run('hold', '--edge-nodes=oslo-2', '--reason=new');
  expect((await check('--edge-nodes=oslo-1')).json.sites).toMatchObject([
    { worksOffline: 'at-risk', unprotected: ['oslo-2'] },
  ]);
  await fleet.run('unhold', '--edge-nodes=oslo-2');
});

testOnNewLine('status tells a dead box from a dark site, where the pools can', async () => {
  const outages = async () =>
    Object.fromEntries(
      (await fleet.attempt('status')).json.attention.map(({ name, outage }: Json) => [name, outage ?? 'unknown']),
    );
  await fleet.run('convert', '--canary=0');
  await setSilent(true, 'oslo-1');
  expect(await outages()).toEqual({ 'oslo-1': 'unknown' });
  await setSilent(false, 'oslo-1');

  await convert();
  await setSilent(true, 'oslo-1', 'rome-1');
  expect(await outages()).toEqual({ 'oslo-1': 'node', 'rome-1': 'unknown' });
  const { stdout } = await yurtctl(['--kubeconfig', fleet.cp.kubeconfig, 'status']);
  expect(stdout).toMatch(/oslo-1 +offline +since \S+; this node alone/);
  await setSilent(true, 'oslo-2');
  expect(await outages()).toEqual({ 'oslo-1': 'site', 'oslo-2': 'site', 'rome-1': 'unknown' });
  await setSilent(false, 'oslo-1', 'oslo-2', 'rome-1');
});
