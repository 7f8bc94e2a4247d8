import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer, connect as dial, type Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { type Api, connect, type Json } from '../support/control-plane/api.js';
import { untilEstablished } from '../support/control-plane/caches.js';
import { follow } from '../support/control-plane/follow.js';
import { type ControlPlane, startControlPlane } from '../support/control-plane/index.js';
import { freePorts, openWorkspace, type Program, type Workspace } from '../support/control-plane/workspace.js';
import { IS_OLD_LINE } from '../support/release-line.js';
import { run } from '../support/run.js';
import { simulateNodes, type Simulation } from '../support/simulation/index.js';
import { buildStandIns } from '../support/stand-ins/index.js';
import { waitFor } from '../support/wait.js';

const TOKEN = 'abcdef.0123456789abcdef';
const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const LEASE = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/edge';
const PODS = '/api/v1/namespaces/default/pods';
const OWN_PODS = '/api/v1/pods?fieldSelector=spec.nodeName=edge';

let cp: ControlPlane, nodes: Simulation, host: Workspace, hub: Program, kubelet: Api, stranger: Api;
let ports: Record<string, number>, flags: Record<string, unknown>, ca: string;

// The hub's only way to the API server, so that the tests can cut it.
const uplink = { isCut: false, sockets: new Set<Socket>() };
const relay = createServer((near) => {
  if (uplink.isCut) return void near.destroy();
  const far = dial(Number(new URL(cp.server).port), '127.0.0.1');
  for (const socket of [near, far])
    uplink.sockets.add(socket.on('error', () => [near, far].map((end) => end.destroy())));
  near.pipe(far).pipe(near);
});
function cutUplink() {
  uplink.isCut = true;
  for (const socket of uplink.sockets) socket.destroy();
}

const hostEnv = () => ({ STAND_IN_HOST_ROOT: host.dir });
const hubArguments = (changes = {}) => [
  join(host.dir, 'yurthub'),
  ...Object.entries({ ...flags, ...changes }).map(([name, value]) => `--${name}=${value}`),
];
const startHub = (changes = {}) => (hub = host.start('yurthub', process.execPath, hubArguments(changes), hostEnv()));
const health = async (path: string) => (await fetch(`http://127.0.0.1:${ports.health}/v1/${path}`)).text();
const untilReadyzSays = (text: string) => hub.until(text, async () => (await health('readyz')).includes(text));
const names = (list: Json) => list.items.map(({ metadata }: Json) => metadata.name);
const createPod = (name: string) =>
  cp.api.post(PODS, {
    metadata: { name },
    spec: { nodeName: 'edge', containers: [{ name, image: 'example.invalid/app' }] },
  });

async function approveNextRequest(): Promise<Json> {
  const request = await waitFor('a CSR', async () =>
    (await cp.api.get(CSRS)).items.find(({ status }: Json) => !status.conditions),
  );
  await cp.kubectl('certificate', 'approve', request.metadata.name);
  return request.spec;
}

async function letNodesRead(resource: string) {
  await cp.kubectl('create', 'clusterrole', resource, '--verb=list,watch', `--resource=${resource}`);
  await cp.kubectl('create', 'clusterrolebinding', resource, `--clusterrole=${resource}`, '--group=system:nodes');
}

function writeHostFile(path: string, content: string) {
  mkdirSync(dirname(join(host.dir, path)), { recursive: true });
  writeFileSync(join(host.dir, path), content);
}

beforeAll(async () => {
  [cp, host] = await Promise.all([
    startControlPlane(),
    openWorkspace(),
    once(relay.listen(0, '127.0.0.1'), 'listening'),
  ]);
  nodes = simulateNodes(cp);
  await Promise.all([buildStandIns(host.dir), nodes.addNode({ name: 'edge' })]);
  await createPod('app');
  await cp.api.post('/api/v1/namespaces/kube-system/secrets', {
    metadata: { name: 'bootstrap-token-abcdef' },
    type: 'bootstrap.kubernetes.io/token',
    stringData: {
      'token-id': TOKEN.split('.')[0],
      'token-secret': TOKEN.split('.')[1],
      'usage-bootstrap-authentication': 'true',
      'auth-extra-groups': 'system:bootstrappers:kubeadm:default-node-token',
    },
  });

  const server = `https://127.0.0.1:${(relay.address() as AddressInfo).port}`;
  const config = JSON.parse(readFileSync(cp.kubeconfig, 'utf8'));
  config.clusters[0].cluster.server = server;
  config.users[0].user = { token: TOKEN };
  writeHostFile('bootstrap.conf', JSON.stringify(config));
  ca = readFileSync(join(cp.dir, 'ca.crt'), 'utf8');

  const [health, plain, secure, pool] = await freePorts(4);
  ports = { health: health!, plain: plain!, secure: secure! };
  flags = {
    ...{ 'node-name': 'edge', 'nodepool-name': 'site', 'node-ip': '127.0.0.1', 'server-addr': server },
    ...{ 'serve-port': health, 'proxy-port': plain, 'proxy-secure-port': secure, 'multiplexer-port': pool },
    'bootstrap-file': join(host.dir, 'bootstrap.conf'),
    'root-dir': join(host.dir, 'root'),
    'disk-cache-path': join(host.dir, 'cache'),
    'enable-dummy-if': false,
    'heartbeat-interval-seconds': 1,
    'kubelet-health-grace-period': '1h',
  };
  kubelet = connect({ server: `http://127.0.0.1:${plain}`, userAgent: 'kubelet/v1' });
  stranger = connect({ server: `http://127.0.0.1:${plain}`, userAgent: 'stranger/v1' });
});

afterAll(async () => {
  cutUplink();
  relay.close();
  await nodes?.stop().finally(() => Promise.all([host.close(), cp.stop()]));
});

test.each([
  [{ 'no-such-flag': 1 }, 'unknown flag: --no-such-flag'],
  [{ 'node-name': '' }, '--node-name'],
  [{ 'nodepool-name': '' }, '--nodepool-name'],
  [{ 'server-addr': 'http://127.0.0.1' }, 'https'],
  [{ 'bootstrap-file': '' }, '--bootstrap-file'],
  [{ profiling: 'maybe' }, '--profiling'],
  [{ 'bootstrap-mode': 'kubeletcertificate' }, 'kubelet.conf'],
])('refuses to start with %j', async (changes, errorText) => {
  const result = await run(process.execPath, hubArguments(changes), { env: hostEnv() });
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining(errorText) });
});

// One hub goes through these in order. It imitates v1.7.0.
(IS_OLD_LINE ? describe.skip : describe)("a hub's life", () => {
  test('it opens no port until both of its certificates are approved', async () => {
    startHub();
    expect(await approveNextRequest()).toMatchObject({
      signerName: 'kubernetes.io/kube-apiserver-client',
      username: 'system:bootstrap:abcdef',
    });
    await expect(health('healthz')).rejects.toThrow('fetch failed');
    expect(await approveNextRequest()).toMatchObject({
      signerName: 'kubernetes.io/kubelet-serving',
      username: 'system:node:edge',
    });
    await hub.until('healthz', async () => (await health('healthz')) === 'OK');
    expect(existsSync(join(host.dir, 'var/lib/yurthub/autonomy/aof'))).toBe(true);
  });

  test('it serves nobody until it can list ConfigMaps and NodePools', async () => {
    await untilReadyzSays('configmap is not synced');
    await expect(kubelet.get(OWN_PODS)).rejects.toMatchObject({ code: 503 });
    await letNodesRead('configmaps');
    await untilReadyzSays('resources needed by filters are not synced');
    const versions = [
      { name: 'v1beta2', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } },
    ];
    await cp.api.post('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
      metadata: { name: 'nodepools.apps.openyurt.io' },
      spec: { group: 'apps.openyurt.io', scope: 'Cluster', names: { plural: 'nodepools', kind: 'NodePool' }, versions },
    });
    await untilEstablished(cp.api, 'nodepools.apps.openyurt.io');
    await letNodesRead('nodepools.apps.openyurt.io');
    await untilReadyzSays('OK');
  });

  test('it shows the kubelet, and only the kubelet, itself as the kubernetes Service', async () => {
    const service = async (api: Api) => (await api.get('/api/v1/services')).items[0].spec;
    expect(await service(kubelet)).toMatchObject({ clusterIP: '127.0.0.1', ports: [{ port: ports.secure }] });
    expect(await service(stranger)).toMatchObject({ clusterIP: '10.96.0.1', ports: [{ port: 443 }] });
  });

  test('a pod speaks through it under its own token', async () => {
    const { token } = (await cp.api.post('/api/v1/namespaces/default/serviceaccounts/default/token', { spec: {} }))
      .status;
    const pod = connect({ server: `https://127.0.0.1:${ports.secure}`, ca, token: () => token });
    await expect(pod.get(PODS)).rejects.toThrow('"system:serviceaccount:default:default" cannot list');
  });

  test('it renews the Lease itself, and sets Autonomy when the kubelet reads its Node', async () => {
    const before = (await cp.api.get(LEASE)).spec.renewTime;
    await waitFor('a renewal', async () => (await cp.api.get(LEASE)).spec.renewTime > before);
    await kubelet.get('/api/v1/nodes/edge');
    const { conditions } = (await cp.api.get('/api/v1/nodes/edge')).status;
    expect(conditions).toContainEqual(expect.objectContaining({ type: 'Autonomy', status: 'False' }));
  });

  test('cut off and restarted, it is ready and serves what the kubelet listed and watched', async () => {
    const pods = follow(kubelet, OWN_PODS);
    await pods.synced;
    await createPod('late');
    await waitFor('the new pod to be cached', () =>
      existsSync(join(host.dir, 'cache/kubelet/pods.v1.core/default/late')),
    );
    await pods.stop();
    cutUplink();
    await waitFor('the hub to notice', () =>
      stranger.get(OWN_PODS).then(
        () => false,
        ({ code }) => code === 400,
      ),
    );

    await hub.kill();
    rmSync(join(host.dir, 'bootstrap.conf'));
    startHub();
    await untilReadyzSays('OK');
    expect(names(await kubelet.get(OWN_PODS))).toEqual(['app', 'late']);
    await expect(kubelet.get(`${PODS}/unseen`)).rejects.toMatchObject({ code: 404 });
  });

  test('cut off, it pretends that writes succeed', async () => {
    const annotations = { written: 'offline' };
    expect(
      (await kubelet.patch(`${PODS}/app/status`, { metadata: { annotations } })).metadata.annotations,
    ).toBeUndefined();
    expect(await kubelet.put(LEASE, await kubelet.get(LEASE))).toMatchObject({ spec: { holderIdentity: 'edge' } });
    expect(await kubelet.post(PODS, { metadata: { name: 'echo' } })).toEqual({ metadata: { name: 'echo' } });
    const tokenRequest = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: {} };
    const { status } = await kubelet.post('/api/v1/namespaces/default/serviceaccounts/default/token', tokenRequest);
    await expect(connect({ server: cp.server, ca, token: () => status.token }).get(PODS)).rejects.toMatchObject({
      code: 401,
    });
    await expect(kubelet.delete(`${PODS}/app`)).rejects.toMatchObject({ code: 403 });
  });

  test('when the link returns it ends its empty watches, and replays nothing', async () => {
    const watch = await kubelet.stream(`${OWN_PODS}&watch=true`, AbortSignal.timeout(120_000));
    await createPod('missed');
    expect(watch.complete).toBe(false);
    uplink.isCut = false;
    expect(await watch.toArray()).toEqual([]);
    const pods = await kubelet.get(OWN_PODS);
    expect(names(pods)).toEqual(['app', 'late', 'missed']);
    expect(pods.items[0].metadata.annotations).toBeUndefined();
  });

  test("with the kubelet's certificate it asks for a serving certificate alone", async () => {
    await hub.kill();
    const config = readFileSync(await cp.kubeconfigFor('system:node:edge', ['system:nodes']), 'utf8');
    const { user } = JSON.parse(config).users[0];
    writeHostFile('etc/kubernetes/kubelet.conf', config);
    writeHostFile('etc/kubernetes/pki/ca.crt', ca);
    writeHostFile(
      'var/lib/kubelet/pki/kubelet-client-current.pem',
      atob(user['client-certificate-data']) + atob(user['client-key-data']),
    );
    startHub({ 'bootstrap-mode': 'kubeletcertificate', 'root-dir': join(host.dir, 'other-root') });
    expect(await approveNextRequest()).toMatchObject({ signerName: 'kubernetes.io/kubelet-serving' });
    await untilReadyzSays('OK');
  });
});
