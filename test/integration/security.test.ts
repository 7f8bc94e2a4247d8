import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { complaintsIn, runRemedy } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { EDGE, Fleet, POOL, RECORD, SYSTEM } from '../support/fleet.js';
import { testOnNewLine } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { podSpec, workload } from '../support/workloads.js';

const TRUSTED = 'node-restriction.kubernetes.io/yurtctl-cloud';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/kube-system/deployments';
const IMAGE = 'example.test/app';
const matching = expect.stringMatching;

let fleet: Fleet;
let planted: string[] = [];

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a', 'b', 'c']);
});
afterEach(async () => {
  await fleet.reset();
  for (const path of planted) if (await fleet.api.tryGet(path)) await fleet.api.delete(path);
  planted = [];
});
afterAll(() => fleet?.stop());

const convert = (...flags: string[]) => fleet.run('convert', '--canary=0', ...flags);
const label = (node: string, labels: Json) => fleet.api.patch(`/api/v1/nodes/${node}`, { metadata: { labels } });
const openingsIn = (run: { json: Json }) =>
  Object.fromEntries(Object.entries(complaintsIn(run)).filter(([name]) => name.startsWith('security')));
const openings = async () => openingsIn(await fleet.attempt('check'));
const nodesReadKubeSystem = async () =>
  (await fleet.api.tryGet(`${RBAC}/namespaces/kube-system/roles/yurt-hub`)) !== undefined;

async function plant(collection: string, object: Json) {
  await fleet.api.post(collection, object);
  planted.push(`${collection}/${object.metadata.name}`);
}

async function plantRight(name: string, binding: string, subject: Json, rule: Json) {
  await plant(`${RBAC}/clusterroles`, { metadata: { name }, rules: [rule] });
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name };
  await plant(`${RBAC}/clusterrolebindings`, { metadata: { name: binding }, roleRef, subjects: [subject] });
}

const plantApprover = (name: string, binding = name) =>
  plantRight(
    name,
    binding,
    { kind: 'ServiceAccount', namespace: 'kube-system', name },
    { apiGroups: ['certificates.k8s.io'], resources: ['certificatesigningrequests/approval'], verbs: ['update'] },
  );

testOnNewLine('only an operator makes a node one that may run the cloud components', async () => {
  const before = await fleet.snapshot();
  const trusted = async () =>
    (await fleet.api.get(`/api/v1/nodes?labelSelector=${TRUSTED}`)).items.map(({ metadata }: Json) => metadata.name);
  await convert('--cloud-nodes=a', '--edge-nodes=b');
  await label('c', { [EDGE]: 'false' });
  expect([(await convert()).states.c, await trusted()]).toEqual(['unchanged', ['a']]);
  expect([(await convert('--cloud-nodes=c')).states.c, await trusted()]).toEqual(['converted', ['a', 'c']]);
  await convert('--edge-nodes=a');
  expect(await trusted()).toEqual(['c']);

  await fleet.reset();
  await label('c', { [EDGE]: null });
  expect(await fleet.snapshot()).toEqual(before);
});

testOnNewLine('a node that calls itself a cloud node is not trusted, even when no other is', async () => {
  await convert('--cloud-nodes=a', '--edge-nodes=b');
  const CONTROL_PLANE = 'node-role.kubernetes.io/control-plane';
  await label('cp', { [CONTROL_PLANE]: null });
  await label('a', { [TRUSTED]: null });
  await label('c', { [EDGE]: 'false' });
  await fleet.attempt('convert', '--edge-nodes=b', '--wait-ready-timeout=5s');
  const { items } = await fleet.api.get(`/api/v1/nodes?labelSelector=${TRUSTED}`);
  await label('cp', { [CONTROL_PLANE]: '' });
  await fleet.reset();
  await label('c', { [EDGE]: null });
  expect(items).toEqual([]);
});

testOnNewLine(
  "hubs' serving certificates are approved until the last host has its CA, and no node's record brings that back",
  async () => {
    const isOpen = async () =>
      !(await fleet.api.get(`${DEPLOYMENTS}/yurtctl-approver`)).spec.template.spec.containers[0].args?.includes(
        '--private-hubs',
      );
    await convert('--no-private-hub');
    expect([await isOpen(), (await openings())['security-api-server-name']]).toEqual([true, matching(/^warning: /)]);
    await convert('--private-hub', '--edge-nodes=a,b');
    expect([await isOpen(), (await openings())['security-api-server-name']]).toEqual([
      true,
      matching(/^failed: .*certificate: c\./),
    ]);
    await convert();
    expect([await isOpen(), await openings()]).toEqual([false, {}]);

    const record = { ...JSON.parse((await fleet.metadataOf('c')).annotations[RECORD]), certifiedAt: undefined };
    await fleet.api.patch('/api/v1/nodes/c', { metadata: { annotations: { [RECORD]: JSON.stringify(record) } } });
    await convert();
    expect(await isOpen()).toBe(false);
    await convert('--pilot', '--edge-nodes=a', '--no-private-hub');
    expect(await isOpen()).toBe(true);
  },
);

testOnNewLine("the hubs do not move to a ConfigMap that lacks the operator's entries", async () => {
  await convert('--hub-namespace=kube-system', '--edge-nodes=a');
  await fleet.api.patch(`${SYSTEM}/configmaps/yurt-hub-cfg`, { data: { cache_agents: 'till', masterservice: 'till' } });
  const move = ['convert', '--hub-namespace=kube-public', '--edge-nodes=a'];
  const refused = await fleet.attempt(...move);
  expect([refused.code, refused.json.error.message]).toEqual([2, matching(/agent "till", the key masterservice,/)]);
  await fleet.api.patch(`${SYSTEM}/configmaps/yurt-hub-cfg`, { data: { masterservice: null } });
  await fleet.run(...move, '--cache-agents=till');
});

testOnNewLine("someone else's right to the ConfigMaps is not to be deleted while a hub needs it", async () => {
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'yurt-hub' };
  const subjects = [{ kind: 'Group', name: 'system:nodes' }];
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'list', 'watch'] }];
  await plant(`${RBAC}/namespaces/kube-system/roles`, { metadata: { name: 'yurt-hub' }, rules });
  await plant(`${RBAC}/namespaces/kube-system/rolebindings`, { metadata: { name: 'yurt-hub' }, roleRef, subjects });
  await convert('--hub-namespace=kube-system');
  await convert('--hub-namespace=kube-public', '--edge-nodes=a');
  expect(await openings()).toEqual({ 'security-node-rights': expect.not.stringContaining('delete') });
  await runRemedy(await fleet.attempt('check'), 'security-node-rights');
  expect(await openings()).toEqual({ 'security-node-rights': matching(/delete -n kube-system rolebinding yurt-hub$/) });
});

testOnNewLine("someone else's approver that lacks an argument is named", async () => {
  await plant(DEPLOYMENTS, workload('Deployment', 'yurtctl-approver', podSpec(IMAGE), 'kube-system'));
  const { json } = await convert('--dry-run', '-t');
  expect(json.warnings).toContainEqual(matching(/yurtctl-approver is someone else's, so add --tunnel /));
});

testOnNewLine('token mode makes no token', async () => {
  const { writes } = await fleet.writesDuring(() => convert('--bootstrap-mode=token'));
  expect(writes.filter(({ objectRef }) => objectRef?.name?.startsWith('bootstrap-token'))).toEqual([]);
  const mounts = fleet.sim.servantRuns.map(({ pod }) => pod.spec.volumes.some(({ secret }: Json) => secret));
  expect(mounts).toEqual([false, false, false]);
});

testOnNewLine('while the approver is down, convert changes no host', async () => {
  await convert('--edge-nodes=a');
  fleet.takeServantNodes();
  await fleet.cp.kubectl('-n', 'kube-system', 'scale', 'deployment/yurtctl-approver', '--replicas=0');
  await waitFor('it to be down', async () => !(await fleet.api.get(`${DEPLOYMENTS}/yurtctl-approver`)).status.replicas);
  const { json } = await fleet.attempt('convert', '--edge-nodes=b', '--wait-ready-timeout=1s');
  expect([json.error.message, fleet.takeServantNodes()]).toEqual([matching(/yurtctl-approver is not ready/), []]);
  expect(complaintsIn(await fleet.attempt('check')).components).toMatch(/^failed: .*yurtctl-approver/);
});

testOnNewLine("the hubs' old ConfigMap stays for a node that is dark, and goes when that has moved", async () => {
  await convert('--hub-namespace=kube-system');
  await fleet.sim.setReady('c', false);
  await convert('--hub-namespace=kube-public', '--skip-unready');
  await convert('--skip-unready');
  expect([await nodesReadKubeSystem(), await openings()]).toEqual([
    true,
    { 'security-node-rights': matching(/^failed: .*It stays for c:/) },
  ]);

  await fleet.sim.setReady('c', true);
  await runRemedy(await fleet.attempt('check'), 'security-node-rights');
  expect([await nodesReadKubeSystem(), await openings()]).toEqual([false, {}]);

  // A kubelet can write its own record, and must not get the right back by that.
  const record = JSON.parse((await fleet.metadataOf('c')).annotations[RECORD]);
  await fleet.api.patch('/api/v1/nodes/c', {
    metadata: { annotations: { [RECORD]: JSON.stringify({ ...record, hash: 'old' }) } },
  });
  await convert('--edge-nodes=a');
  expect(await nodesReadKubeSystem()).toBe(false);
});

testOnNewLine("beside someone else's yurt-hub-cfg, the hubs read that one", async () => {
  await plant(`${SYSTEM}/configmaps`, { metadata: { name: 'yurt-hub-cfg' } });
  expect((await convert()).json.warnings).toContainEqual(matching(/^Every node may read .* is someone else's/));
  expect(fleet.sim.servantRuns[0].env.HUB_ARGS).toContain('--namespace=kube-system');

  // The opening fails the check until someone chooses it.
  expect(await openings()).toEqual({ 'security-node-rights': matching(/^failed/) });
  fleet.takeServantNodes();
  await convert('--hub-namespace=kube-system');
  expect([await openings(), fleet.takeServantNodes()]).toEqual([{ 'security-node-rights': matching(/^warning/) }, []]);
  expect((await convert()).json.warnings).toEqual([]);
});

testOnNewLine(
  'a hub that turns private restarts the pods that hold its address, after an interruption too',
  async () => {
    const onA = (name: string, more: Json = {}) =>
      plant(
        '/apis/apps/v1/namespaces/default/deployments',
        workload('Deployment', name, podSpec(IMAGE, { nodeName: 'a', ...more })),
      );
    const nextSecond = async (app: string) => {
      const [{ metadata, status }] = await fleet.readyPods(app, 1);
      await waitFor('the next second', () => Date.now() >= Date.parse(status.startTime) + 1000);
      return `default/${metadata.name}`;
    };
    await onA('earlier');
    await nextSecond('earlier');
    await convert('--no-private-hub', '--edge-nodes=a');
    await onA('tokenless', { automountServiceAccountToken: false });
    await onA('caller');
    await nextSecond('tokenless');
    const caller = await nextSecond('caller');

    const closing = ['--private-hub', '--edge-nodes=a'];
    expect((await convert(...closing, '--dry-run')).node('a').restartPods).toEqual([caller]);
    const budget = {
      metadata: { name: 'hold' },
      spec: { maxUnavailable: 0, selector: { matchLabels: { app: 'caller' } } },
    };
    await plant('/apis/policy/v1/namespaces/default/poddisruptionbudgets', budget);
    const held = await convert(...closing);
    expect([held.node('a').leftPods, held.json.warnings]).toEqual([[caller], [matching(/have lost the API/)]]);

    await fleet.api.delete(planted.at(-1)!);
    expect((await convert('--edge-nodes=a')).node('a').restartPods).toEqual([caller]);
    expect((await convert('--edge-nodes=a', '--restart-pods=system')).states.a).toBe('unchanged');
  },
);

// The other tools are not run here. These tests plant what their sources say that they leave in the API.

testOnNewLine("in the Go yurtctl's cluster, check finds each opening, and its command closes them", async () => {
  await label('cp', { [EDGE]: 'false' });
  for (const node of ['a', 'b']) await label(node, { [EDGE]: 'true' });
  const spec = podSpec(IMAGE, { nodeSelector: { [EDGE]: 'false' } });
  for (const name of ['yurt-controller-manager', 'yurt-tunnel-server'])
    await plant(DEPLOYMENTS, workload('Deployment', name, spec, 'kube-system'));
  await plantApprover('yurt-controller-manager');

  const found = await fleet.attempt('check');
  const anew = / revert && yurtctl \S+ convert/;
  expect(openingsIn(found)).toEqual({
    'security-certificates': matching(/^failed: .*can become anyone/),
    'security-placement': matching(/yurt-controller-manager, yurt-tunnel-server/),
    'security-tunnel': matching(anew),
    'security-hub-ports': matching(/Secrets: a, b /),
  });
  await runRemedy(found, 'security-certificates');
  expect(await openings()).toEqual({});
});

testOnNewLine("in Helm's cluster, check finds each opening, and its commands close them", async () => {
  await fleet.cp.kubectl('apply', '--filename=templates/v1.7.0/nodepool-crd.yaml');
  planted.push('/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodepools.apps.openyurt.io');
  const spec = podSpec(IMAGE, { nodeName: 'cp' });
  spec.containers[0].args = [
    '--controllers=-nodelifecycle,-yurtnodeconversion,*',
    '--disable-independent-webhooks=node',
  ];
  await plant(DEPLOYMENTS, workload('Deployment', 'yurt-manager', spec, 'kube-system'));
  await plantApprover('yurt-manager-csr-approver-controller', 'yurt-manager-csr-approver-controller-binding');
  const rule = { apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'list', 'watch'] };
  await plantRight('yurt-hub', 'yurt-hub', { kind: 'Group', name: 'system:nodes' }, rule);
  await plant(`${SYSTEM}/configmaps`, { metadata: { name: 'yurt-hub-cfg' } });
  await label('a', { [EDGE]: 'true', [POOL]: 'theirs' });
  const conditions = [{ type: 'YurtNodeConversionFailed', status: 'False', reason: 'Converted' }];
  await fleet.api.patch('/api/v1/nodes/a/status', { status: { conditions } }, 'strategic');

  const found = await fleet.attempt('check');
  expect(openingsIn(found)).toEqual({
    'security-certificates': matching(/delete clusterrolebinding yurt-manager-csr-approver-controller-binding$/),
    'security-hub-ports': matching(/Secrets: a /),
    'security-node-rights': matching(/ConfigMaps of all namespaces/),
  });
  await runRemedy(found, 'security-hub-ports');
  for (const name of ['security-certificates', 'security-node-rights', 'security-node-rights'])
    await runRemedy(await fleet.attempt('check'), name);
  expect(await openings()).toEqual({});
  expect(complaintsIn(await fleet.attempt('check'))['hub-access']).toBeUndefined();
});
