import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { listEveryPod } from '../../src/cluster/pods/every-pod.js';
import { syncPolicy } from '../../src/components/local-dns/sync-policy.js';
import { complaintsIn, runRemedy } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { Fleet, SYSTEM } from '../support/fleet.js';
import { clientAs } from '../support/product-client.js';
import { clusterDns, CORE_DNS } from '../support/simulation/cluster-dns.js';
import { success } from '../support/simulation/servant.js';
import { testOnNewLine } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec, workload } from '../support/workloads.js';

const IMAGE = 'example.test/app:1';
const DAEMON_SETS = '/apis/apps/v1/namespaces/kube-system/daemonsets';
const LOCAL_DNS = `${DAEMON_SETS}/yurtctl-local-dns`;
const PROXY_CONFIG = `${SYSTEM}/configmaps/kube-proxy`;
const CONFIG = '# ours\nkind: KubeProxyConfiguration\nenableProfiling: yes\nfeatureGates: {Other: true}\n';
const ALL_OFF = ['--no-local-dns', '--no-keep-pod-ips', '--offline-start=false', '--no-readiness-keeper'];
const matching = expect.stringMatching;

let fleet: Fleet;
let planted: string[] = [];

const convert = (...flags: string[]) => fleet.run('convert', '--canary=0', '--pool-from-label=site', ...flags);
const proxyConfig = async () => (await fleet.api.get(PROXY_CONFIG)).data['config.conf'];
const check = async (...flags: string[]) => {
  const run = await fleet.attempt('check', ...flags);
  const sites = Object.fromEntries(run.json.sites.map(({ pool, worksOffline }: Json) => [pool, worksOffline]));
  return { ...run, complaints: complaintsIn(run), sites };
};
async function plant(collection: string, object: Json) {
  await fleet.api.post(collection, object);
  planted.push(`${collection}/${object.metadata.name}`);
}
const onNoNode = (name: string, image = IMAGE) =>
  workload('DaemonSet', name, podSpec(image, { nodeSelector: { no: 'node' } }), 'kube-system');
async function plantProxy(version: string) {
  await plant(DAEMON_SETS, onNoNode('kube-proxy', `registry.test:5000/kube-proxy:${version}`));
  await plant(`${SYSTEM}/configmaps`, { metadata: { name: 'kube-proxy' }, data: { 'config.conf': CONFIG } });
}

beforeAll(async () => {
  fleet = await Fleet.start([
    { name: 'cp', controlPlane: true },
    ...['oslo-1', 'oslo-2'].map((name) => ({ name, labels: { site: 'oslo' } })),
    { name: 'rome-1', labels: { site: 'rome' }, kubeletVersion: 'v1.35.0' },
  ]);
  for (const object of clusterDns('cp')) await fleet.create(object);
});
afterEach(async () => {
  await fleet.reset();
  for (const path of planted) await fleet.api.delete(path, { gracePeriodSeconds: 0 });
  planted = [];
});
afterAll(() => fleet?.stop());

testOnNewLine(
  "a first conversion has every feature, with a copy of the cluster's CoreDNS that follows it",
  async () => {
    expect((await convert()).json.warnings).toEqual([]);
    const envs = fleet.sim.servantRuns.splice(0).map(({ env }) => env.SITE_FEATURES);
    expect(envs).toEqual(Array(3).fill('local-dns,keep-pod-ips,offline-start,readiness-keeper,private-hub'));
    const { metadata, spec } = (await fleet.api.get(LOCAL_DNS)).spec.template;
    const { clusterIP } = (await fleet.api.get(`${SYSTEM}/services/kube-dns`)).spec;
    expect([metadata.labels, metadata.annotations]).toEqual([
      { 'app.kubernetes.io/name': 'yurtctl-local-dns' },
      { 'yurtctl.openyurt.io/route': `1053 8181 /ready ${clusterIP}` },
    ]);
    expect(spec).toMatchObject({
      containers: [
        {
          imagePullPolicy: 'IfNotPresent',
          env: [
            { name: 'KUBE_FEATURE_WatchListClient', value: 'false' },
            { name: 'KUBERNETES_SERVICE_HOST', value: '127.0.0.1' },
            { name: 'KUBERNETES_SERVICE_PORT', value: '10268' },
          ],
        },
      ],
      volumes: [{ configMap: { name: 'coredns' } }, { name: 'yurtctl-route' }],
    });
    expect(await check()).toMatchObject({ code: 0, sites: { oslo: 'yes', rome: 'yes' } });
    expect((await fleet.run('status')).json.features.keepPodIps).toEqual({ enabled: true, nodes: 3 });
    expect((await fleet.writesDuring(() => convert())).writes).toEqual([]);

    const image = 'mirror.test/coredns:v2';
    await fleet.api.patch(
      CORE_DNS,
      [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: image }],
      'json',
    );
    await fleet.api.patch(`${SYSTEM}/configmaps/coredns`, { data: { Corefile: 'kubernetes {\n pods verified\n}' } });
    const behind = await check();
    expect(behind.complaints).toEqual({
      'offline-names': matching(/^warning: ClusterRole [^]*DaemonSet .* at \S+image/),
      'up-to-date': matching(/^warning: .*DaemonSet kube-system\/yurtctl-local-dns/),
    });
    await runRemedy(behind, 'offline-names');
    expect((await fleet.api.get(LOCAL_DNS)).spec.template.spec.containers[0].image).toBe(image);
    expect([(await check()).complaints, fleet.takeServantNodes()]).toEqual([{}, []]);
  },
);

testOnNewLine('features that are off stay off, and check prints the commands that turn them on', async () => {
  await convert(...ALL_OFF);
  expect(fleet.sim.servantRuns.map(({ env }) => env.SITE_FEATURES)).toEqual(Array(3).fill('private-hub'));
  expect((await fleet.writesDuring(() => convert())).writes).toEqual([]);
  const off = await check();
  expect([off.code, off.sites, off.complaints]).toEqual([
    1,
    { oslo: 'no', rome: 'no' },
    {
      readiness: matching(/^warning: .*oslo-1, oslo-2, rome-1 .* convert --readiness-keeper$/),
      'offline-addresses': matching(/^failed: .*oslo-1, oslo-2, rome-1 .* convert --keep-pod-ips$/),
      'offline-names': matching(/^failed: .* convert --local-dns$/),
      'offline-start': matching(/^failed: the streaming .* rome-1 \|.*\nfrom Kubernetes 1.35, .* oslo-1, oslo-2 \|/),
    },
  ]);
  const allowed = await check('--allow=offline-addresses,offline-names,offline-start,offline-name');
  expect([allowed.code, allowed.sites, allowed.stderr]).toEqual([0, off.sites, matching(/Did you mean offline-names/)]);

  await convert('--local-dns', '--keep-pod-ips', '--offline-start', '--readiness-keeper', '-l', 'site=oslo');
  const half = await check();
  expect(half.sites).toEqual({ oslo: 'yes', rome: 'no' });
  await runRemedy(half, 'offline-names');
  expect((await check()).complaints).toEqual({});
});

testOnNewLine('with the inventory lost, the features are read back from the nodes', async () => {
  await convert('--no-keep-pod-ips');
  await fleet.api.delete(`${SYSTEM}/configmaps/yurtctl-inventory`);
  fleet.takeServantNodes();
  await fleet.run('convert');
  const { features } = (await fleet.run('status')).json;
  expect([features.localDns.enabled, features.keepPodIps.enabled, fleet.takeServantNodes()]).toEqual([true, false, []]);
});

testOnNewLine('local DNS is left out beside NodeLocal DNSCache, but not beside a policy', async () => {
  const to = [{ podSelector: { matchLabels: { 'k8s-app': 'kube-dns' } } }];
  const policy = { metadata: { name: 'dns-only' }, spec: { podSelector: {}, egress: [{ to }] } };
  await plant('/apis/networking.k8s.io/v1/namespaces/default/networkpolicies', policy);
  expect((await convert('--dry-run')).json.warnings).toEqual([]);

  await plant(DAEMON_SETS, onNoNode('node-local-dns'));
  expect((await convert('--local-dns')).json.warnings).toEqual([matching(/^Local DNS is left out, because NodeLocal/)]);
  expect([await fleet.api.tryGet(LOCAL_DNS), fleet.sim.servantRuns[0].env.SITE_FEATURES]).toEqual([
    undefined,
    'keep-pod-ips,offline-start,readiness-keeper,private-hub',
  ]);
  expect(await check()).toMatchObject({ code: 0, sites: { oslo: 'at-risk', rome: 'at-risk' } });
});

testOnNewLine("local DNS's policy follows those of CoreDNS, and goes with local DNS", async () => {
  const policies = '/apis/networking.k8s.io/v1/namespaces/kube-system/networkpolicies';
  const own = `${policies}/yurtctl-local-dns`;
  const rulesAre = (ingress?: Json[], egress: Json[] = [{}]) =>
    waitFor('the rules', async () => {
      const { spec } = await fleet.api.get(own);
      expect([spec.ingress, spec.egress]).toEqual([ingress, egress]);
      return true;
    });
  await convert();
  const { spec } = (await fleet.api.get('/apis/apps/v1/namespaces/kube-system/deployments/yurtctl-dns-policy')).spec
    .template;
  expect(spec.containers[0].args).toEqual(['--deployment=coredns', '--hub-port=10268']);

  const rule = { ports: [{ port: 53, protocol: 'UDP' }] };
  const ofCoreDns = { podSelector: { matchLabels: { 'k8s-app': 'kube-dns' } }, ingress: [rule] };
  await plant(policies, { metadata: { name: 'dns' }, spec: ofCoreDns });
  await plant(policies, {
    metadata: { name: 'other' },
    spec: { podSelector: { matchLabels: { a: 'b' } }, ingress: [{}] },
  });
  expect((await check()).complaints).toEqual({
    'offline-names': matching(/NetworkPolicy .* deployment\/yurtctl-dns-policy/),
  });

  const stop = new AbortController();
  const client = await clientAs(fleet.cp, 'system:serviceaccount:kube-system:yurtctl-dns-policy', stop.signal);
  const syncing = syncPolicy(client, { deployment: 'coredns', hubPort: 10268 }, stop.signal, () => {});
  try {
    await rulesAre([rule]);
    expect((await check()).complaints).toEqual({});
    await fleet.api.patch(`${policies}/dns`, {
      spec: { ingress: [], egress: [rule], policyTypes: ['Ingress', 'Egress'] },
    });
    const egress = [rule, { ports: [{ port: 10268, protocol: 'TCP' }] }];
    await rulesAre(undefined, egress);
    await fleet.api.patch(own, { spec: { ingress: [{}] } });
    await rulesAre(undefined, egress);
    await fleet.api.patch(`${policies}/dns`, { spec: { podSelector: { matchLabels: { tier: 'dns' } } } });
    await rulesAre([{}]);
    await fleet.api.delete(own);
    await rulesAre([{}]);
    await fleet.api.patch(CORE_DNS, { spec: { template: { metadata: { labels: { tier: 'dns' } } } } });
    await rulesAre(undefined, egress);
    await expect(client.delete(`${policies}/dns`, {})).rejects.toThrow(/forbidden/i);
    await convert('--no-local-dns');
    await waitFor('the policy to go', async () => !(await fleet.api.tryGet(own)));
  } finally {
    stop.abort();
    await syncing;
  }
});

testOnNewLine('when the hubs open to pods, each DNS pod is evicted only after its successor is ready', async () => {
  await convert();
  const { writes } = await fleet.writesDuring(() => convert('--no-private-hub', '--edge-nodes=rome-1'));
  const toPods = writes.filter(({ objectRef }) => objectRef?.name?.startsWith('yurtctl-local-dns-'));
  expect(toPods.map(({ verb, objectRef }) => objectRef!.subresource ?? verb)).toEqual(['patch', 'eviction']);
});

testOnNewLine('check names the pods whose tokens another program would have to verify', async () => {
  const withToken = (name: string, nodeName: string, serviceAccountToken: Json) => {
    const volumes = [
      { name: 'token', projected: { sources: [{ serviceAccountToken: { path: 'token', ...serviceAccountToken } }] } },
    ];
    return barePod(name, podSpec(IMAGE, { nodeName, volumes, tolerations: [{ operator: 'Exists' }] }));
  };
  await convert();
  for (const pod of [
    withToken('till', 'rome-1', { audience: 'vault' }),
    withToken('reader', 'oslo-1', {}),
    withToken('explicit', 'oslo-1', { audience: 'https://kubernetes.default.svc.cluster.local' }),
    withToken('cloud', 'cp', { audience: 'vault' }),
  ])
    await plant('/api/v1/namespaces/default/pods', pod);
  const warning = { 'offline-tokens': matching(/^warning: default\/till has a token for vault, .*: rome-1 [^\n]*$/) };
  expect(await check()).toMatchObject({ complaints: warning, sites: { oslo: 'yes', rome: 'at-risk' } });

  // A large fleet's pods are read as protobuf.
  const client = await clientAs(fleet.cp, 'system:kube-controller-manager', new AbortController().signal);
  const { items } = await listEveryPod(client, (pod) => (pod.metadata.name === 'till' ? pod : undefined), 'detailed');
  expect(items[0].spec!.volumes![0].projected).toMatchObject({
    sources: [{ serviceAccountToken: { audience: 'vault' } }],
  });
});

testOnNewLine('a host that cannot keep addresses is converted, and convert and check say so', async () => {
  const gap = 'gap=keep-pod-ips the addresses of 10-calico.conflist do not come from host-local\n';
  fleet.sim.onServant((run) =>
    run.node === 'rome-1' ? { exitCode: 0, message: success(run).message + gap } : undefined,
  );
  expect((await convert()).json.warnings).toEqual([matching(/^--keep-pod-ips is left out where the addresses of 10-/)]);
  const { code, sites, complaints } = await check();
  expect([code, sites, complaints]).toEqual([
    0,
    { oslo: 'yes', rome: 'at-risk' },
    { 'offline-addresses': matching(/^warning: .*: rome-1 \|.*10-calico.conflist/) },
  ]);
});

testOnNewLine("kube-proxy's ConfigMap is left alone, and its gate matters only where no agent answers it", async () => {
  await plantProxy('v1.35.0');
  const gap = 'gap=readiness-keeper the host has no nft\n';
  fleet.sim.onServant((run) =>
    run.node === 'rome-1' ? { exitCode: 0, message: success(run).message + gap } : undefined,
  );
  await convert();
  expect([await proxyConfig(), (await check()).complaints]).toEqual([
    CONFIG,
    {
      readiness: matching(/^warning: .*: rome-1 \|.*the host has no nft/),
      'offline-start': matching(/^failed: kube-proxy has the streaming watch on.*: rome-1 \| Set featureGates/),
    },
  ]);

  fleet.sim.onServant(undefined);
  await convert('--no-offline-start');
  expect((await check()).complaints['offline-start']).toMatch(
    /^failed: [^]*kube-proxy has .* convert --offline-start$/,
  );
  await fleet.api.patch(PROXY_CONFIG, { data: { 'config.conf': 'featureGates: { WatchListClient: false }' } });
  expect((await check()).complaints['offline-start']).not.toContain('kube-proxy has');
});

testOnNewLine('check names each workload and hub that would fail a site', async () => {
  const pods = '/api/v1/namespaces/default/pods';
  const pod = (name: string, nodeName: string, container: Json = {}) => {
    const spec = podSpec(IMAGE, { nodeName, tolerations: [{ operator: 'Exists' }] });
    return barePod(name, { ...spec, containers: [{ ...spec.containers[0], ...container }] });
  };
  const serve = async (name: string, ...nodes: string[]) => {
    await plant('/api/v1/namespaces/default/services', {
      metadata: { name },
      spec: { selector: { name }, ports: [{ port: 80 }] },
    });
    await plant('/apis/discovery.k8s.io/v1/namespaces/default/endpointslices', {
      metadata: { name, labels: { 'kubernetes.io/service-name': name } },
      addressType: 'IPv4',
      endpoints: nodes.map((nodeName, index) => ({ nodeName, addresses: [`10.244.9.${index + 1}`] })),
    });
  };
  await convert();
  await serve('stock', 'oslo-2');
  await serve('prices', 'oslo-2', 'cp');
  await serve('unused', 'cp');
  const args = ['--stock=http://stock/v1'];
  await plant(pods, pod('till-oslo', 'oslo-1', { args, env: [{ name: 'A', value: 'prices.default.svc:80' }] }));
  await plant(pods, pod('till-rome', 'rome-1', { args }));
  const cronJobs = { report: { 'apps.openyurt.io/nodepool': 'rome' }, anywhere: { 'kubernetes.io/os': 'linux' } };
  for (const [name, nodeSelector] of Object.entries(cronJobs)) {
    const template = { spec: podSpec(IMAGE, { nodeSelector, restartPolicy: 'Never' }) };
    const spec = { schedule: '0 0 29 2 *', jobTemplate: { spec: { template } } };
    await plant('/apis/batch/v1/namespaces/default/cronjobs', { metadata: { name }, spec });
  }

  const found = await waitFor('the pods to be all that is wrong', async () => {
    const run = await check();
    return run.code === 0 && run;
  });
  expect([found.sites, found.complaints]).toEqual([
    { oslo: 'at-risk', rome: 'at-risk' },
    {
      'offline-services': matching(
        /^warning: Service default\/prices spans sites .*: oslo-2 .*\nService default\/stock has no endpoint .*till-rome: rome-1 [^\n]*$/,
      ),
      'offline-cronjobs': matching(/^warning: CronJob default\/report needs the control plane .*: rome-1 [^\n]*$/),
    },
  ]);
  await runRemedy(found, 'offline-services');
  const { metadata } = await fleet.api.get('/api/v1/namespaces/default/services/prices');
  expect(metadata.annotations).toEqual({ 'openyurt.io/topologyKeys': 'openyurt.io/nodepool' });
  const conditions = [{ type: 'Autonomy', status: 'Unknown', reason: 'cache failed' }];
  await fleet.api.patch('/api/v1/nodes/rome-1/status', { status: { conditions } }, 'strategic');
  const { sites, complaints } = await check();
  expect([sites, complaints['offline-cache']]).toEqual([
    { oslo: 'yes', rome: 'no' },
    matching(/cannot keep its cache.* rome-1/),
  ]);
  const pulls = async () => (await check()).complaints['offline-pulls'];
  await plant(pods, pod('signage', 'rome-1', { imagePullPolicy: 'Always' }));
  expect(await waitFor('the pod to run', pulls)).toMatch(/^failed: default\/signage has .* Always.*: rome-1 /);
  const { containerStatuses } = (await fleet.api.get(`${pods}/signage`)).status;
  const pulled = { containerStatuses: [{ ...containerStatuses[0], image: IMAGE, imageID: 'sha256:1' }] };
  await fleet.api.patch(`${pods}/signage/status`, { status: pulled });
  expect(await pulls()).toBeUndefined();

  // The annotation would leave Rome with no answer at all.
  await serve('news', 'oslo-2', 'cp');
  for (const node of ['oslo-1', 'rome-1']) await plant(pods, pod(`reader-${node}`, node, { args: ['http://news'] }));
  expect((await check()).complaints['offline-services']).toMatch(
    /news spans sites .* check again.* 'openyurt.io\/topologyKeys=\*'$/m,
  );
});

testOnNewLine('a node that moves leaves its pool first, since the manager notices no move', async () => {
  await convert();
  const move = () => fleet.run('convert', '--edge-nodes=oslo-2', '--node-pool=rome');
  const { resourceVersion } = (await fleet.api.get('/api/v1/nodes')).metadata;
  await move();
  const watch = `/api/v1/nodes?watch&resourceVersion=${resourceVersion}&fieldSelector=metadata.name=oslo-2&timeoutSeconds=1`;
  const events = (await fleet.cp.kubectl('get', '--raw', watch)).trim().split('\n');
  const pools = events.map((event) => JSON.parse(event).object.metadata.labels['apps.openyurt.io/nodepool']);
  expect([...new Set(pools)]).toEqual(['oslo', undefined, 'rome']);
});

testOnNewLine('rights on PriorityClasses are asked for only where there is local DNS', async () => {
  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  const groups = ['', 'apps', 'batch', 'apps.openyurt.io'].concat(
    ['rbac.authorization', 'apiextensions', 'admissionregistration', 'coordination'].map((name) => `${name}.k8s.io`),
  );
  const metadata = { name: 'narrow' };
  await plant(`${rbac}/clusterroles`, { metadata, rules: [{ apiGroups: groups, resources: ['*'], verbs: ['*'] }] });
  await plant(`${rbac}/clusterrolebindings`, {
    ...{ metadata, roleRef: { kind: 'ClusterRole', name: 'narrow' }, subjects: [{ kind: 'User', name: 'narrow' }] },
  });
  const narrow = ['--dry-run', '--kubeconfig', await fleet.cp.kubeconfigFor('narrow')];
  const refusals = async () => {
    const runs = [await fleet.attempt('convert', ...narrow), await fleet.attempt('revert', ...narrow)];
    return runs.map(({ json }) => json.error?.message);
  };
  await convert(...ALL_OFF);
  expect(await refusals()).toEqual([undefined, undefined]);
  await convert('--local-dns');
  expect(await refusals()).toEqual(Array(2).fill(matching(/\[permissions\] .* priorityclasses/)));
});
