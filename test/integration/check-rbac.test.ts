import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { kubernetesBinaries } from '../support/binaries/index.js';
import { commandsIn, complaintsIn } from '../support/checks.js';
import { untilDenied } from '../support/control-plane/caches.js';
import type { Json } from '../support/control-plane/index.js';
import { Fleet } from '../support/fleet.js';
import { mustRun } from '../support/run.js';
import { waitFor } from '../support/wait.js';
import { podSpec, workload } from '../support/workloads.js';
import { withJson, yurtctl } from '../support/yurtctl.js';

const RBAC = 'rbac.authorization.k8s.io/v1';
const NODES = [{ apiGroups: [''], resources: ['nodes'], verbs: ['get', 'update'] }];
const matching = expect.stringMatching;

let fleet: Fleet;
beforeAll(async () => void (fleet = await Fleet.start(['a'])));
afterAll(() => fleet.stop());

const account = (name: string, namespace = 'default') =>
  fleet.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace } });
const role = (name: string, rules: Json) =>
  fleet.create({ apiVersion: RBAC, kind: 'ClusterRole', metadata: { name }, rules });

function bind(name: string, roleName: string, subject: string, namespace?: string) {
  const [subjectNamespace, subjectName] = subject.split('/');
  return fleet.create({
    ...{ apiVersion: RBAC, kind: namespace ? 'RoleBinding' : 'ClusterRoleBinding', metadata: { name, namespace } },
    roleRef: { kind: 'ClusterRole', name: roleName },
    subjects: [{ kind: 'ServiceAccount', namespace: subjectNamespace, name: subjectName }],
  });
}

async function deploy(name: string): Promise<void> {
  await account(name);
  await fleet.create(workload('Deployment', name, podSpec('example.test/app', { serviceAccountName: name })));
}

/** Expects a denial, then pastes the commands that it printed into a shell, and expects access. */
async function diagnoseAndCure(...args: string[]): Promise<{ complaints: Record<string, string>; commands: string[] }> {
  const result = await fleet.attempt('check', 'rbac', ...args);
  const commands = commandsIn(result);
  expect([result.code, commands.length > 0]).toEqual([1, true]);
  const env = {
    HOME: fleet.cp.dir,
    PATH: `${(await kubernetesBinaries()).dir}:${process.env.PATH}`,
  };
  for (const command of commands) await mustRun('sh', ['-c', command], { env });
  await waitFor('the cure to work', () => fleet.run('check', 'rbac', ...args));
  return { complaints: complaintsIn(result), commands };
}

test('a misspelt ServiceAccount is named with both spellings, from the DaemonSet, from its log, and under cluster-admin', async () => {
  const [right, wrong] = ['node-termination-handler', 'node-terrmination-handler'];
  await Promise.all([account(right, 'kube-system'), account(wrong, 'kube-system'), role(right, NODES)]);
  await bind(right, right, `kube-system/${right}`);
  await fleet.create(
    workload('DaemonSet', right, podSpec('example.test/app', { serviceAccountName: wrong }), 'kube-system'),
  );
  await role('elections', [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get'] }]);
  await bind('elections', 'elections', `kube-system/${wrong}`, 'kube-system');
  const both = `runs as kube-system/${wrong}, but ClusterRoleBinding ${right} names kube-system/${right}`;
  const cure = `kubectl --kubeconfig=${fleet.cp.kubeconfig} set subject clusterrolebinding ${right} --serviceaccount=kube-system:${wrong}`;

  const denial = await fleet.cp
    .kubectl('get', 'node', 'a', `--as=system:serviceaccount:kube-system:${wrong}`)
    .catch(String);
  const input = `I0101 starting\n${JSON.stringify({ level: 'error', message: denial })}\n`;
  const fromLog = withJson(
    await yurtctl(['check', 'rbac', '--from-error', '-', '-o=json', '--kubeconfig', fleet.cp.kubeconfig], { input }),
  );
  expect([fromLog.code, complaintsIn(fromLog), commandsIn(fromLog)]).toEqual([
    1,
    { access: expect.stringContaining(both) },
    [cure],
  ]);

  await bind('workaround', 'cluster-admin', `kube-system/${wrong}`);
  const masked = await waitFor('the workaround to work', () =>
    fleet.run('check', 'rbac', `daemonset/${right}`, '-n', 'kube-system'),
  );
  expect(complaintsIn(masked)).toEqual({
    'least-privilege': matching(new RegExp(`^warning: .*workaround[^]*${both}`)),
  });
  await fleet.api.delete(`/apis/${RBAC}/clusterrolebindings/workaround`);
  await untilDenied(fleet.api, {
    user: `system:serviceaccount:kube-system:${wrong}`,
    resourceAttributes: { verb: 'get', resource: 'nodes' },
  });

  expect(await diagnoseAndCure(`ds/${right}`, '-n', 'kube-system')).toEqual({
    complaints: { access: expect.stringContaining(both) },
    commands: [cure],
  });
});

test('a copy of cluster-admin is warned of as cluster-admin is', async () => {
  await Promise.all([deploy('mighty'), role('mighty', [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }])]);
  await bind('mighty', 'mighty', 'default/mighty');
  expect(complaintsIn(await fleet.run('check', 'rbac', 'deploy/mighty'))).toEqual({
    'least-privilege': matching(/^warning: ClusterRoleBinding mighty lets it do anything in the cluster/),
  });
});

test('a subject in the wrong namespace', async () => {
  await Promise.all([deploy('moved'), role('moved', NODES), bind('moved', 'moved', 'kube-public/moved')]);
  const { complaints } = await diagnoseAndCure('deployment.apps/moved');
  expect(complaints).toEqual({
    access: matching(/runs as default\/moved, .* names kube-public\/moved, in another namespace/),
  });
});

test('a missing ServiceAccount, and a missing role', async () => {
  await account('accountant');
  await fleet.create(
    workload('Deployment', 'orphan', podSpec('example.test/app', { serviceAccountName: 'acountant' })),
  );
  expect((await diagnoseAndCure('deploy', 'orphan')).complaints).toEqual({
    account: matching(/no ServiceAccount default\/acountant, but there is accountant/),
  });

  await Promise.all([
    deploy('roleless'),
    role('node-reader', NODES),
    bind('roleless', 'node-raeder', 'default/roleless'),
  ]);
  expect((await diagnoseAndCure('deploy/roleless', '--needs=get:no')).complaints).toEqual({
    access: matching(/ClusterRole node-raeder, which does not exist.*ClusterRole node-reader does/),
  });
});

test('a RoleBinding where the cluster scope is needed', async () => {
  const rules = [...NODES, { apiGroups: [''], resources: ['pods'], verbs: ['list'] }];
  await Promise.all([deploy('local'), role('local', rules), bind('local', 'local', 'default/local', 'default')]);
  await waitFor('its own namespace to be allowed', () =>
    fleet.run('check', 'rbac', 'deploy/local', '--needs=list:pods'),
  );
  expect((await diagnoseAndCure('deploy/local', '--needs=list:pods,get:nodes', '-A')).complaints).toEqual({
    access: matching(/list pods, get nodes: RoleBinding default\/local holds only in its own namespace/),
  });
});

test('no cure binds a general role more widely, joins a twin in another namespace, or helps an anonymous user', async () => {
  await Promise.all([deploy('twin'), account('twin', 'kube-public'), role('twin', NODES)]);
  await Promise.all([bind('twin', 'twin', 'kube-public/twin'), bind('twin', 'admin', 'default/twin', 'default')]);
  const { commands } = await diagnoseAndCure('deploy/twin', '--needs=list:pods,get:nodes', '-A');
  expect(commands).toEqual([matching(/--verb=list --resource=pods /), matching(/--verb=get --resource=nodes /)]);

  const denial = 'User "system:anonymous" cannot list resource "secrets" in API group "" at the cluster scope';
  const anonymous = await fleet.attempt('check', 'rbac', '--from-error', denial);
  expect([complaintsIn(anonymous).access, commandsIn(anonymous)]).toEqual([matching(/sent no credentials/), []]);
});

test('a missing verb gets the smallest rule, in its own role but never in one that others share', async () => {
  const awkward = `it's $(own) role`;
  await Promise.all([deploy('verbs'), role(awkward, NODES), bind('verbs', awkward, 'default/verbs')]);
  const own = await diagnoseAndCure('deploy/verbs', '--needs=get:nodes,list:nodes,watch:nodes');
  expect(own.complaints.access).toContain('{"apiGroups":[""],"resources":["nodes"],"verbs":["list","watch"]}');
  expect(own.commands).toEqual([matching(/^kubectl \S+ patch clusterrole /)]);

  await bind('sharer', awkward, 'default/default');
  const shared = await diagnoseAndCure(
    'deploy/verbs',
    '--needs=patch:nodes,create:pods/eviction,update:deployments.apps/scale,get:/metrics',
  );
  expect(shared.commands).toEqual(Array(4).fill(matching(/^kubectl \S+ (-n default )?create (cluster)?role /)));
});

test('a sound workload gives no warning, though a namesake that is in use has more rights', async () => {
  await Promise.all([
    deploy('service-v1'),
    deploy('service-v2'),
    role('service', NODES),
    bind('service', 'service', 'default/service-v1'),
  ]);
  const [pod] = await fleet.readyPods('service-v1', 1);
  for (const target of ['deploy/service-v1', 'deploy/service-v2', `pod/${pod.metadata.name}`]) {
    expect(complaintsIn(await fleet.run('check', 'rbac', target))).toEqual({});
  }
});

test.each([
  [['deploy/servce-v1'], /no Deployment default\/servce-v1 Did you mean service-v1/],
  [['demonset/x'], /Did you mean daemonset/],
  [['deploy/service-v1', '--needs=get:nodez'], /no resource "nodez" Did you mean nodes/],
  [['deploy/service-v1', '--needs=read:nodes'], /no verb "read"/],
  [['--from-error', 'connection refused'], /no denial/],
  [[], /no components/],
])('%j is refused', async (args, expected) => {
  const { code, json } = await fleet.attempt('check', 'rbac', ...args);
  expect([code, `${json.error.message} ${json.error.hint}`]).toEqual([2, matching(expected)]);
});
