import { expect, test } from '@jest/globals';
import { join } from 'node:path';
import { complaintsIn, runRemedy } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { ADMISSION, untilRefused } from '../support/fault-proxy/policies.js';
import { PATIENT, useFaultRig } from '../support/fault-proxy/rig.js';
import { EDGE, JOBS, MANAGER, SYSTEM } from '../support/fleet.js';
import { mustRun } from '../support/run.js';
import { BYSTANDER } from '../support/simulation/index.js';
import { deleteWithPods, NO_CORE_DNS, testOnNewLine } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec, workload } from '../support/workloads.js';

const IMAGE = 'example.test/app';
const rig = useFaultRig([{ name: 'cp', controlPlane: true }, 'a', 'b', 'c', 'd']);

const matching = expect.stringMatching;
const editNode = (name: string, metadata: Json) => rig.fleet.api.patch(`/api/v1/nodes/${name}`, { metadata });

/** Runs check, and proves that it stored nothing. */
async function check(...args: string[]) {
  const { result, writes } = await rig.fleet.writesDuring(() => rig.fleet.attempt('check', ...args));
  expect(writes).toEqual([]);
  const complaints = complaintsIn(result);
  expect(result.code).toBe(Object.values(complaints).some((text) => text.startsWith('failed')) ? 1 : 0);
  return complaints;
}

/** What is new gets a few seconds' grace. */
const checkUntil = (...names: string[]) =>
  waitFor(`check to complain of ${names}`, async () => {
    const complaints = await check();
    return names.every((name) => name in complaints) && complaints;
  });

testOnNewLine('one run finds every fault that stands in the way of a conversion', async () => {
  const { fleet } = rig;
  expect(await check()).toEqual({});
  const nodes = [
    { name: 'offline', ready: false },
    { name: 'windows', operatingSystem: 'windows' },
    { name: 'mainframe', architecture: 's390x' },
    { name: 'rancher', kubeletVersion: 'v1.31.2+k3s1' },
    { name: 'full', maxPods: 1 },
  ];
  for (const node of nodes) await fleet.sim.addNode(node);
  await rig.createFor('/api/v1/namespaces/default/pods', barePod('filler', podSpec(IMAGE, { nodeName: 'full' })));
  const rules = [{ apiGroups: ['*'], apiVersions: ['*'], operations: ['CREATE'], resources: ['podtemplates'] }];
  const clientConfig = { service: { namespace: 'default', name: 'gone' } };
  const hook = { name: 'hook.example.test', admissionReviewVersions: ['v1'], sideEffects: 'None', rules, clientConfig };
  for (const failurePolicy of ['Fail', 'Ignore']) {
    const metadata = { name: `does-${failurePolicy.toLowerCase()}` };
    await rig.createFor(`${ADMISSION}/validatingwebhookconfigurations`, {
      metadata,
      webhooks: [{ ...hook, failurePolicy }],
    });
  }
  await rig.createFor(`${SYSTEM}/resourcequotas`, { metadata: { name: 'none' }, spec: { hard: { pods: '0' } } });
  await untilRefused(rig, `${SYSTEM}/pods`, barePod('probe', podSpec(IMAGE), 'kube-system'), 'exceeded quota');

  expect(await check('--pre', '--openyurt-version=v0.6.1')).toMatchObject({ version: matching(/^failed/) });
  expect(await check('--pre', '--image-pull-secret=absent')).toEqual({
    admission: matching(/^failed: the servant's pod would be refused: .*exceeded quota/),
    webhooks: matching(/^failed: validatingwebhookconfiguration\/does-fail .*default\/gone[^\n]*$/),
    distribution: matching(/^failed: k3s.*rancher/),
    'image-pull-secret': matching(/^failed/),
    'node-readiness': matching(/^failed: .*not Ready: offline /),
    platform: matching(/^warning: .*Linux: windows [^]*s390x: mainframe /),
    'node-obstacles': matching(/^failed: .*slots are taken.*: full /),
  });
  const { json } = await fleet.run('convert', '--dry-run', '--edge-nodes=a');
  expect(json.warnings).toEqual([
    NO_CORE_DNS,
    matching(/^\[admission\] the servant's pod/),
    matching(/^\[admission\] the pod of yurt-manager/),
    matching(/^\[admission\] the pod of yurtctl-approver/),
    matching(/^\[webhooks\]/),
  ]);
  for (const { name } of nodes) await fleet.sim.removeNode(name);
});

test('a caller with no rights is told which are missing, and that the rest went unchecked', async () => {
  expect(await check('--kubeconfig', await rig.fleet.cp.kubeconfigFor('nobody'))).toEqual({
    permissions: matching(/^failed: .*may not list nodes/),
    plan: matching(/^failed: this could not be checked/),
  });
});

testOnNewLine(
  'a healthy conversion gives no warning, and one run finds every fault planted in its components',
  async () => {
    const { fleet } = rig;
    await fleet.run('convert', '--canary=0', '-t');
    expect(await check()).toEqual({});
    expect(complaintsIn(await fleet.run('check', 'rbac'))).toEqual({});

    const key = join(fleet.cp.dir, 'hub.key');
    for (const name of ['a', 'stranger']) {
      const args = [
        'req',
        '-new',
        '-newkey',
        'rsa:2048',
        '-nodes',
        '-keyout',
        key,
        '-subj',
        `/O=system:nodes/CN=system:node:${name}`,
      ];
      const spec = {
        request: btoa(await mustRun('openssl', args)),
        signerName: 'kubernetes.io/kubelet-serving',
        usages: ['server auth'],
      };
      await rig.createFor('/apis/certificates.k8s.io/v1/certificatesigningrequests', {
        metadata: { name: `csr-${name}` },
        spec,
      });
    }
    await fleet.api.delete('/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/yurt-hub');
    await fleet.cp.kubectl('-n', 'kube-system', 'scale', 'deployment/yurt-tunnel-server', '--replicas=0');
    await fleet.api.patch(
      MANAGER,
      [{ op: 'add', path: '/spec/template/spec/containers/0/args/-', value: '--controllers=nodelifecycle' }],
      'json',
    );

    expect(await checkUntil('hub-certificates')).toEqual({
      components: matching(/^failed: [^]*yurt-tunnel-server: it has no ready pod/),
      drift: matching(/^failed: .*deleted: ClusterRoleBinding yurt-hub [^]*yurt-manager has been edited at \S+args/),
      'node-lifecycle': matching(/kube-controller-manager and yurt-manager each/),
      'hub-access': matching(/^failed: as system:node:a, it may not list nodepools/),
      'hub-certificates': matching(/^failed: 1 request .*: csr-a /),
    });
    await fleet.reset();
  },
);

testOnNewLine('a run in progress is no fault, but what a killed one leaves is', async () => {
  const { fleet } = rig;
  const servants = rig.holdServants(['b'], ({ node }) =>
    node === 'c' ? { exitCode: 42, message: 'reason=DiskFull\nmessage=/opt is full\nhostUnchanged=yes' } : undefined,
  );
  const run = rig.launch('convert', '--canary=0', '--max-failures=9', PATIENT);
  await servants.running(run);
  for (const words of ['a: converted', 'c: failed', 'd: converted']) await run.says(words);
  const { result, writes } = await fleet.writesDuring(() => fleet.attempt('check'));
  // The run in progress renews its lock meanwhile.
  const isRenewal = ({ verb, objectRef }: Json) => verb === 'patch' && objectRef.name === 'yurtctl-lock';
  expect([result.code, writes.filter((write) => !isRenewal(write))]).toEqual([1, []]);
  expect(complaintsIn(result)).toEqual({
    conversions: matching(/^failed: DiskFull: .*\/opt is full: c \| Free some space[^\n]*$/),
    leftovers: matching(/^warning: a run by .* is in progress/),
  });

  run.child.kill('SIGKILL');
  await fleet.api.delete(`${JOBS}/yurtctl-servant-convert-b`, { propagationPolicy: 'Background' });
  await editNode('a', { annotations: { 'yurtctl.openyurt.io/off-hub': 'the hub stayed dead' } });
  for (const name of ['b', 'd']) await fleet.sim.setReady(name, false);
  const complaints = await waitFor('the lock to go stale', async () => {
    const found = await check();
    return found.leftovers.includes('left the lock') && found;
  });
  for (const name of ['b', 'd']) await fleet.sim.setReady(name, true);
  expect(complaints).toEqual({
    conversions: matching(/^failed: OffHub: .*: a [^]*HalfConverted: .*: b .*power and uplink[^]*DiskFull/),
    online: matching(/^warning: NotReady.*: d /),
    leftovers: matching(/left the lock[^]*1 Job left: yurtctl-servant-convert-c/),
  });
});

testOnNewLine('autonomy is found not to be in effect, for each of its reasons', async () => {
  const { fleet } = rig;
  await fleet.run('convert', '--canary=0', '--edge-nodes=d');
  await fleet.create(workload('DaemonSet', 'cilium', podSpec(IMAGE), 'kube-system'));
  const agents = await fleet.readyPods('cilium', 4);
  await waitFor('the next second', () =>
    agents.every(({ status }) => Date.now() >= Date.parse(status.startTime) + 1000),
  );
  await fleet.run('convert', '--canary=0', '--restart-pods=none');
  const tolerations = [{ operator: 'Exists' }];
  await rig.createFor(
    '/api/v1/namespaces/default/pods',
    barePod('patient', podSpec(IMAGE, { nodeName: 'c', tolerations })),
  );
  await rig.createFor('/api/v1/namespaces/default/pods', barePod('forgotten', podSpec(IMAGE, { nodeName: 'c' })));
  await editNode('a', { labels: { [EDGE]: null } });
  await editNode('b', {
    annotations: { 'node.beta.openyurt.io/autonomy': null, 'node.openyurt.io/autonomy-duration': '3d' },
  });

  expect(await checkUntil('autonomy-tolerations')).toEqual({
    conversions: matching(/^failed: LabelsChanged: .*: a /),
    rollouts: matching(/^warning: .*kube-system\/cilium would stall/),
    'autonomy-marks': matching(/^failed: without the edge label.*: a [^]*no duration.*: b /),
    'autonomy-tolerations': matching(/^failed: the tolerations of default\/forgotten have not been extended: c /),
    'autonomy-network': matching(
      /^failed: .*cilium reads.* b, c, d .*--cache-agents cilium-agent,cilium,cilium-dbg -l \S+\n.*bypasses the hub: b, c /,
    ),
  });
  await fleet.run('markautonomous', '-a', 'b', '--autonomy-duration=off');
  expect((await check())['autonomy-marks']).not.toContain('no duration');
  await deleteWithPods(fleet.api, '/apis/apps/v1/namespaces/kube-system/daemonsets/cilium');
});

testOnNewLine('Calico is cached by default, and a setup of it that cannot work offline is named', async () => {
  const { fleet } = rig;
  const DAEMON_SET = '/apis/apps/v1/namespaces/kube-system/daemonsets/calico-node';
  // Only a first conversion looks for the CNI, and the components outlast each test.
  await fleet.run('revert');
  const spec = podSpec(IMAGE);
  spec.containers[0].env = ['FELIX_TYPHAK8SSERVICENAME', 'ETCD_ENDPOINTS'].map((name) => ({ name, value: 'a' }));
  await fleet.create(workload('DaemonSet', 'calico-node', spec, 'kube-system'));
  await fleet.readyPods('calico-node', 4);
  for (const agent of ['*', 'calico-ipam'])
    expect((await fleet.attempt('convert', `--cache-agents=${agent}`)).json.error.code).toBe('UnsafeCacheAgents');
  await fleet.run('convert', '--canary=0', '--edge-nodes=a');
  const config = '/api/v1/namespaces/kube-public/configmaps/yurt-hub-cfg';
  expect((await fleet.api.get(config)).data.cache_agents).toBe('calico-node');

  await fleet.api.patch(config, { data: { cache_agents: '*' } });
  await rig.createFor('/api/v1/namespaces/kube-system/configmaps', {
    metadata: { name: 'kubernetes-services-endpoint' },
    data: { KUBERNETES_SERVICE_HOST: 'api.example.com' },
  });
  await fleet.readyPods('calico-node', 4);
  expect((await check())['autonomy-network']).toMatch(
    /^failed: .*one address: a .*--cache-agents calico-node -l[^]*services-endpoint[^]*through Typha[^]*in etcd/,
  );
  await deleteWithPods(fleet.api, DAEMON_SET);
  await fleet.run('revert');
});

test('--on-nodes reports what each host says, takes no lock, and leaves nothing, after Ctrl-C too', async () => {
  const { fleet } = rig;
  await fleet.run('convert', '--canary=0', '--edge-nodes=a,b');
  const before = await fleet.snapshot();
  const messages: Record<string, string> = {
    a: 'path=hub\nproblem=DropInDrifted they differ',
    b: 'path=direct\n',
    c: 'path=direct\nproblem=PortInUse port 10261\nproblem=DiskFull /opt is full',
  };
  fleet.sim.onServant(({ node }) =>
    node === 'd'
      ? { exitCode: 128, reason: 'StartError', message: 'no shell' }
      : { exitCode: 0, message: messages[node] },
  );
  const { result, writes } = await fleet.writesDuring(() => fleet.attempt('check', '--on-nodes'));
  const { findings } = result.json.checks.find(({ name }: Json) => name === 'hosts');
  expect([result.code, findings.map(({ message, nodes }: Json) => `${message.split(':')[0]} ${nodes}`)]).toEqual([
    1,
    ['DropInDrifted a', 'OffHub b', 'PortInUse c', 'DiskFull c', 'StartError d'],
  ]);
  expect(writes.map(({ objectRef }) => objectRef?.name)).not.toContain('yurtctl-lock');

  const servants = rig.holdServants(['a', 'b', 'c', 'd']);
  const run = rig.launch('check', '--on-nodes');
  await servants.running(run);
  run.child.kill('SIGINT');
  expect((await run.ended()).code).toBe(130);
  await waitFor(
    'the pods to go',
    async () => (await fleet.api.get(`${SYSTEM}/pods?labelSelector=job-name`)).items.length === 0,
  );
  expect(await fleet.snapshot()).toEqual(before);
});

test('runs of --on-nodes outlast each other and a convert, and what a killed one left goes once it is stale', async () => {
  const { fleet } = rig;
  await fleet.run('convert', '--canary=0', '--edge-nodes=a');
  const before = await fleet.snapshot();
  const servants = rig.holdServants(['a']);
  const onNodes = () => rig.launch('check', '--on-nodes', '--edge-nodes=a', PATIENT);
  const [first, second, killed] = [onNodes(), onNodes(), onNodes()];
  await first.until('three servants', async () => (await fleet.jobNames()).length === 3);
  killed.child.kill('SIGKILL');

  expect(
    (await fleet.writesDuring(() => fleet.run('convert', '--edge-nodes=a'))).result.json.objects,
  ).not.toContainEqual(expect.objectContaining({ action: 'delete' }));
  expect(await fleet.jobNames()).toHaveLength(3);
  servants.release({ exitCode: 0, message: 'path=hub' });
  for (const run of [first, second]) {
    const { hosts, leftovers } = complaintsIn(await run.result());
    expect([hosts, leftovers]).toEqual([undefined, undefined]);
  }

  const { items } = await fleet.api.get(`${SYSTEM}/configmaps?labelSelector=yurtctl.openyurt.io/action=check`);
  const annotations = { 'yurtctl.openyurt.io/renewed': '2020-01-01T00:00:00Z' };
  await fleet.api.patch(`${SYSTEM}/configmaps/${items[0].metadata.name}`, { metadata: { annotations } });
  await fleet.run('convert', '--edge-nodes=a');
  await waitFor(
    'its Job and pod to go',
    async () => Object.keys(await fleet.snapshot()).length === Object.keys(before).length,
  );
  expect(await fleet.snapshot()).toEqual(before);
});

testOnNewLine('nodes that are selected must be protected, and a flag with no effect says so', async () => {
  const { fleet } = rig;
  await fleet.run('convert', '--canary=0', '--edge-nodes=a,b', '--node-pool=oslo');
  await editNode('c', { labels: { store: '041' } });
  expect(await check()).toEqual({ protection: matching(/^warning: .*not converted.*: c, d \|/) });
  expect(await check('-l', 'store=041')).toEqual({
    protection: matching(/^failed: .*not converted.*: c \| .*convert --edge-nodes c\noutside the selection.*: d \|/),
  });
  expect((await check('--edge-nodes=cp')).protection).toMatch(/^failed/);

  await fleet.run('convert', '--edge-nodes=c,d', '--node-pool=rome');
  await editNode('d', { labels: { [EDGE]: null } });
  expect([await check('--in-pool=oslo'), (await check('--in-pool=rome')).conversions]).toEqual([{}, matching(/: d /)]);
  expect((await fleet.attempt('check', '--in-pool=olso')).json.error.hint).toContain('Did you mean oslo?');
  expect((await fleet.attempt('check', '--node-pool=oslo')).json.error.hint).toContain('--in-pool');
  const { stderr } = await fleet.attempt('check', '-t', '--concurrency=3');
  expect(stderr.match(/--\S+(?= has no effect)/g)).toEqual(['--concurrency', '--deploy-yurttunnel']);
});

testOnNewLine('an endpoint that was left serving for a pod that is not ready is found', async () => {
  const { fleet } = rig;
  await fleet.run('convert', '--canary=0');
  const pod = barePod('stock', podSpec(IMAGE, { nodeName: 'a', tolerations: [{ operator: 'Exists' }] }));
  const { uid } = (await fleet.create({ ...pod, metadata: { ...pod.metadata, labels: { [BYSTANDER]: '' } } })).metadata;
  const conditions = [{ type: 'Ready', status: 'False', lastTransitionTime: '2020-01-01T00:00:00Z' }];
  await fleet.api.patch('/api/v1/namespaces/default/pods/stock/status', { status: { conditions } });
  // With no selector, so that the controller leaves the slice alone, as it does one that a hook has changed.
  await rig.createFor('/api/v1/namespaces/default/services', {
    metadata: { name: 'stock' },
    spec: { ports: [{ port: 80 }] },
  });
  const addSlice = (name: string, serving: boolean) =>
    rig.createFor('/apis/discovery.k8s.io/v1/namespaces/default/endpointslices', {
      metadata: { name, labels: { 'kubernetes.io/service-name': 'stock' } },
      addressType: 'IPv4',
      endpoints: [{ addresses: ['192.0.2.1'], conditions: { ready: true, serving }, targetRef: { kind: 'Pod', uid } }],
    });

  await addSlice('published-though-not-ready', false);
  expect((await check()).readiness).toBeUndefined();
  await addSlice('stale', true);
  const checked = await fleet.attempt('check');
  await fleet.api.delete('/api/v1/namespaces/default/pods/stock', { gracePeriodSeconds: 0 });
  expect(complaintsIn(checked).readiness).toMatch(/^failed: .*not ready: default\/stock \|/);
  await runRemedy(checked, 'readiness');
  expect((await fleet.api.get('/api/v1/namespaces/default/services/stock')).metadata.annotations).toBeUndefined();
});
