import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { join } from 'node:path';
import { mapConcurrently } from '../../src/async.js';
import { readEdgePods } from '../../src/checks/edge-pods.js';
import { listNodes } from '../../src/cluster/nodes/every-node.js';
import { slimNode } from '../../src/cluster/nodes/nodes.js';
import { listEveryPod } from '../../src/cluster/pods/every-pod.js';
import { packer, unpack } from '../../src/cluster/pods/packed.js';
import { slimPod } from '../../src/cluster/pods/pods.js';
import { type Cluster, reading } from '../../src/engine/connect.js';
import { DEFAULT_WIDTH } from '../../src/kube/client.js';
import { unpack as unpackBundle } from '../support/bundle.js';
import type { AuditEvent, Json } from '../support/control-plane/index.js';
import { SITE, startConvertedFleet } from '../support/converted-fleet.js';
import { FaultProxy, type ProxiedRequest } from '../support/fault-proxy/index.js';
import { isJobCreation, nodeOfJob } from '../support/fault-proxy/rig.js';
import { Fleet } from '../support/fleet.js';
import { addAutonomyConditions, edgeNames, startLargeFleet } from '../support/large-fleet.js';
import { BYSTANDER } from '../support/simulation/index.js';
import { nodeObject, readyCondition } from '../support/simulation/nodes.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec, workload } from '../support/workloads.js';

const byName = (a: Json, b: Json) => a.name.localeCompare(b.name);

function readVia<T>(kubeconfig: string, work: (cluster: Cluster) => Promise<T>): Promise<T> {
  const context = { kubeconfig, env: {}, homeDir: '/nonexistent', emit: () => {} };
  return reading({ ...context, signal: new AbortController().signal } as never, work);
}

describe('a fleet too large to ask about node by node', () => {
  const NODES = edgeNames(60);
  const CONCURRENCY = 10;
  let fleet: Fleet;
  let proxy: FaultProxy;

  const viaProxy = (command: string) => [command, '--kubeconfig', proxy.kubeconfig, `--concurrency=${CONCURRENCY}`];
  const read = <T>(work: (cluster: Cluster) => Promise<T>) => readVia(proxy.kubeconfig, work);

  beforeAll(async () => {
    fleet = await startLargeFleet(NODES.length, 10);
    proxy = await FaultProxy.start(fleet.cp);
  });
  afterAll(() => proxy.stop().finally(() => fleet.stop()));

  async function expectLight(command: string): Promise<void> {
    proxy.reset();
    const { requests } = await fleet.writesDuring(() => fleet.run(...viaProxy(command)));
    const nodeOf = ({ objectRef, requestURI }: AuditEvent) => /edge-\d+/.exec(`${objectRef?.name} ${requestURI}`)?.[0];
    const perNode = NODES.map((node) =>
      requests.filter((request) => nodeOf(request) === node && !request.requestURI.includes('dryRun')),
    );
    expect(new Set(perNode.map((own) => own.map(({ verb }) => verb).join()))).toEqual(
      new Set(['patch,create,patch,delete']),
    );
    expect(requests.length).toBeLessThanOrEqual(5 * NODES.length + 250);
    expect(requests.filter(({ verb, requestURI }) => verb === 'list' && !requestURI.includes('limit='))).toEqual([]);
    expect(proxy.handshakes).toBeLessThanOrEqual(CONCURRENCY + 10);
  }

  test('costs four requests a node and a few handshakes, with a limit on every list, and reverts exactly', async () => {
    const plain = await fleet.snapshot();
    await expectLight('convert');
    await addAutonomyConditions(fleet, NODES);
    await expectLight('revert');
    expect(await fleet.snapshot()).toEqual(plain);
    const { items } = await fleet.api.get('/api/v1/nodes');
    expect(items.filter(({ status }: Json) => status.conditions.some(({ type }: Json) => type === 'Autonomy'))).toEqual(
      [],
    );
  });

  test('a run on a part of it lists the pods of those nodes alone, once each', async () => {
    const some = NODES.slice(0, 25);
    for (const command of ['convert', 'revert']) {
      const { requests } = await fleet.writesDuring(() => fleet.run(command, `--edge-nodes=${some}`));
      const lists = requests.filter(
        ({ verb, requestURI }) => verb === 'list' && requestURI.startsWith('/api/v1/pods?'),
      );
      const nodes = lists.map(({ requestURI }) => /nodeName%3D([\w-]+)/.exec(requestURI)?.[1]);
      // The preflight looks for room on the cloud node.
      expect(nodes.filter((node) => node !== 'cp').sort()).toEqual(some);
    }
    await fleet.reset();
  });

  test("the cache's protobuf tells of each pod what JSON does, and pages serve where it fails", async () => {
    const terms = [
      {
        matchExpressions: [
          { key: 'a', operator: 'NotIn', values: ['b', ''] },
          { key: 'c', operator: 'DoesNotExist' },
        ],
        matchFields: [{ key: 'metadata.name', operator: 'In', values: ['cp'] }],
      },
    ];
    const tolerations = [
      { key: 'node.kubernetes.io/unreachable', operator: 'Exists', effect: 'NoExecute' },
      { key: 'k', value: 'v', effect: 'NoExecute', tolerationSeconds: 0 },
      { operator: 'Exists' },
    ];
    const rich = barePod(
      'rich',
      podSpec('example.test/app', {
        ...{ nodeName: 'cp', nodeSelector: { empty: '' }, priorityClassName: 'system-node-critical', tolerations },
        affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } } },
        initContainers: [{ name: 'side', image: 'example.test/side' }],
      }),
    );
    Object.assign(rich.metadata, {
      finalizers: ['example.test/stay'],
      labels: { app: 'rich', 'app.kubernetes.io/name': 'rich' },
      annotations: { 'apps.openyurt.io/original-unreachable-toleration-duration': '300' },
    });
    const path = '/api/v1/namespaces/default/pods/rich';
    await fleet.create(rich);
    await fleet.readyPods('rich', 1);
    await fleet.run('convert', `--edge-nodes=${NODES[0]}`);

    const pack = packer();
    const agree = () =>
      waitFor('both lists to agree', () =>
        read(async ({ reader }) => {
          proxy.requests.length = 0;
          const { items } = await listEveryPod(reader, (pod) => unpack(pack(slimPod(pod))));
          const requests = proxy.requests.length;
          expect(items.toSorted(byName)).toEqual(
            (await reader.list('/api/v1/pods', {}, slimPod)).items.toSorted(byName),
          );
          return requests;
        }),
      );
    proxy.reset();
    expect(await agree()).toBe(1);
    await fleet.api.delete(path);
    expect(await agree()).toBe(1);
    proxy.rule = ({ path }) => (path === '/api/v1/pods' && proxy.requests.length === 1 ? 'reset' : undefined);
    expect(await agree()).toBe(3);
    await fleet.api.patch(path, { metadata: { finalizers: null } });
    await fleet.reset();
  });

  test('the Nodes past the first page come in one answer that tells what JSON does, or else in pages', async () => {
    const extras = edgeNames(460).map((name) => ({ name: `extra-${name}` }));
    const rich = {
      name: 'rich',
      annotations: { 'yurtctl.openyurt.io/off-hub': 'größer', 'rke.cattle.io/empty': '' },
      taints: [{ key: 'a', value: 'b', effect: 'NoSchedule', timeAdded: '2025-01-02T03:04:05Z' }],
      status: {
        addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
        nodeInfo: { machineID: 'm', osImage: 'Flatcar', kubeletVersion: 'v1.30.1', operatingSystem: 'windows' },
        conditions: [readyCondition(false), { type: 'Autonomy', status: 'Unknown' }],
      },
    };
    await mapConcurrently([...extras, rich], 8, (node) => fleet.api.post('/api/v1/nodes', nodeObject(node, '1.30.0')));
    await fleet.api.patch('/api/v1/nodes/rich', { spec: { podCIDR: '10.1.0.0/24', podCIDRs: ['10.1.0.0/24'] } });
    const isRest = ({ query }: ProxiedRequest) => query.get('limit') === '0';
    const limitsOnceAgreed = () =>
      waitFor('both lists to agree', () =>
        read(async ({ reader }) => {
          proxy.requests.length = 0;
          const { items } = await listNodes(reader);
          const limits = proxy.requests.map(({ query }) => query.get('limit'));
          expect(items).toEqual((await reader.list('/api/v1/nodes', {}, slimNode)).items);
          return limits;
        }),
      );
    proxy.reset();
    expect(await limitsOnceAgreed()).toEqual(['250', '0']);
    proxy.rule = (request) => (isRest(request) ? 'reset' : undefined);
    expect(await limitsOnceAgreed()).toEqual(['250', '0', '250', '250']);
    await mapConcurrently([...extras, rich], 8, ({ name }) => fleet.api.delete(`/api/v1/nodes/${name}`));
  });

  test('one node at a time, it still makes at most ten handshakes more', async () => {
    const few = `--edge-nodes=${NODES.slice(0, 6)}`;
    for (const args of [['convert', few], ['revert']]) {
      proxy.reset();
      await fleet.run(...args, '--kubeconfig', proxy.kubeconfig, '--concurrency=1');
      expect(proxy.handshakes).toBeLessThanOrEqual(11);
    }
  });

  test('a plan reads the pods and all the components at once, to spare a slow link round trips', async () => {
    const isComponent = ({ path }: ProxiedRequest) => /\/(serviceaccounts|(cluster)?role(binding)?s)\/./.test(path);
    const isPodList = ({ path }: ProxiedRequest) => path === '/api/v1/pods';
    for (const command of ['convert', 'revert']) {
      proxy.reset();
      const { objects } = (await fleet.run(command, '--dry-run')).json;
      const expected = objects.filter(({ kind }: Json) => /ServiceAccount|Role/.test(kind)).length;
      expect(expected).toBeGreaterThan(DEFAULT_WIDTH);
      let release!: () => void;
      const released = new Promise<void>((resolve) => (release = resolve));
      proxy.rule = async (request) => void ((isComponent(request) || isPodList(request)) && (await released));

      const planning = fleet.run(command, '--dry-run', '--kubeconfig', proxy.kubeconfig, '--request-timeout=0');
      const inFlight = waitFor(
        'all those reads to be in flight',
        () => proxy.requests.some(isPodList) && proxy.requests.filter(isComponent).length === expected,
      ).finally(release);
      await Promise.all([inFlight, planning]);
      await fleet.run(command);
    }
  });

  test('revert costs one request more for each pod whose tolerations the manager lengthened', async () => {
    await fleet.run('convert');
    const paths = NODES.slice(0, 30).map((node) => `/api/v1/namespaces/default/pods/till-0-${node}`);
    const { tolerations } = (await fleet.api.get(paths[0])).spec;
    const saved = ['not-ready', 'unreachable'].map((kind) => [
      `apps.openyurt.io/original-${kind}-toleration-duration`,
      '300',
    ]);
    const lengthened = tolerations.map((toleration: Json) => ({ ...toleration, tolerationSeconds: undefined }));
    for (const path of paths) {
      await fleet.api.patch(path, {
        metadata: { annotations: Object.fromEntries(saved) },
        spec: { tolerations: lengthened },
      });
    }
    const { requests } = await fleet.writesDuring(() => fleet.run('revert'));
    expect(requests.filter(({ requestURI }) => requestURI.includes('/pods/till-'))).toHaveLength(paths.length);
    for (const path of paths) expect((await fleet.api.get(path)).spec.tolerations).toEqual(tolerations);
  });

  test('still sees the pods that come after the plan, though the watch of them stalls', async () => {
    const [stalled, late, picky] = [NODES.at(-1)!, NODES[1], NODES[30]];
    const systemPod = async (name: string, nodeName: string) => {
      await fleet.create(workload('Deployment', name, podSpec('example.test/app', { nodeName }), 'kube-system'));
      const [pod] = await fleet.readyPods(name, 1);
      await waitFor('the next second', () => Date.now() >= Date.parse(pod.status.startTime) + 1000);
    };
    proxy.reset();
    fleet.sim.onServant(async ({ node }) => {
      if (node === late) await systemPod('late', late);
      if (node !== stalled) return;
      proxy.stallWatches('/api/v1/pods');
      await systemPod('unseen', stalled);
    });
    proxy.rule = async (request) => {
      if (!isJobCreation(request) || nodeOfJob(request.body) !== NODES[0]) return;
      await fleet.create(barePod('picky', podSpec('example.test/app', { nodeName: picky, nodeSelector: { a: 'b' } })));
      await waitFor('the watch to carry it', () => proxy.hasWatchCarried('"picky"'));
    };

    const result = await fleet.attempt(...viaProxy('convert'));
    expect(result.node(picky).reason).toBe('PodWouldBeRejected');
    expect(result.node(stalled).restartPods).toEqual([expect.stringContaining('/unseen-')]);
    expect(result.node(late).restartPods).toEqual([expect.stringContaining('/late-')]);
  });
});

describe('a fleet with a pool and a StatefulSet for each node', () => {
  const NODES = edgeNames(24);
  let fleet: Fleet;

  beforeAll(async () => {
    fleet = await startConvertedFleet(NODES.length);
  });
  afterAll(() => fleet?.stop());

  /** The URIs of its requests, for a resource. */
  async function requestsOf(...args: string[]) {
    const { result, requests } = await fleet.writesDuring(() => fleet.attempt(...args));
    const of = (resource: string) =>
      requests.filter(({ objectRef }) => objectRef?.resource === resource).map(({ requestURI }) => requestURI);
    return { ...result, of };
  }
  const fromCache = (node: string) => `/api/v1/pods?fieldSelector=spec.nodeName%3D${node}&resourceVersion=0&limit=500`;
  const ALL_FROM_CACHE = '/api/v1/pods?resourceVersion=0&limit=500';

  test.each([['drill', '--dry-run'], ['check']])(
    "%s reads the selected nodes' pods once, from the cache",
    async (...command) => {
      const podListsOf = async (selection: string) =>
        (await requestsOf(...command, selection)).of('pods').filter((uri) => uri.startsWith('/api/v1/pods'));
      expect(await podListsOf(`--selector=${SITE}`)).toEqual([ALL_FROM_CACHE]);
      expect(await podListsOf('--in-pool=site-1')).toEqual([fromCache(NODES[1])]);
    },
  );

  test('a drill of the whole fleet still finds the pod that would be evicted', async () => {
    await fleet.create(barePod('hasty', podSpec('example.test/app:1', { nodeName: NODES[2] })));
    const { json } = await fleet.attempt('drill', '--dry-run', `--selector=${SITE}`);
    expect(json.error.message).toBe(`Kubernetes could evict default/hasty on ${NODES[2]} during the drill`);
    await fleet.api.delete('/api/v1/namespaces/default/pods/hasty');
  });

  test("the cache's protobuf tells check of each pod what JSON does", async () => {
    const spec = podSpec('example.test/app:1', { nodeName: NODES[3] });
    const env = [{ name: 'KUBERNETES_SERVICE_HOST', value: 'api' }, { name: 'EMPTY' }];
    Object.assign(spec.containers[0], { imagePullPolicy: 'Always', command: ['a.shop'], args: ['b.shop'], env });
    const ran = {
      ...barePod('ran', spec),
      metadata: { name: 'ran', namespace: 'default', labels: { [BYSTANDER]: '' } },
    };
    const containerStatuses = [
      { name: 'main', image: 'other:1', imageID: 'example.test/app@sha256:0', ready: false, restartCount: 0 },
    ];
    const conditions = [{ type: 'Ready', status: 'False', lastTransitionTime: '2025-01-02T03:04:05Z' }];
    const { metadata } = await fleet.create(ran);
    await fleet.api.patch('/api/v1/namespaces/default/pods/ran/status', {
      status: { phase: 'Running', containerStatuses, conditions },
    });
    await readVia(fleet.cp.kubeconfig, async ({ reader }) => {
      const nodeStatus = { autonomy: 'forever' };
      const nodes: Json[] = (await listNodes(reader)).items.flatMap((node) =>
        node.controlPlane ? [] : { ...node, nodeStatus },
      );
      // In a fleet so much larger, each node's pods come as JSON.
      const inJson = await waitFor('the pod to be past its grace', async () => {
        const pods = await readEdgePods(reader, nodes, 100 * nodes.length);
        return pods.withShortTolerations.some(({ name }) => name === 'ran') && pods;
      });
      expect(inJson).toMatchObject({
        unready: new Set([metadata.uid]),
        workloads: [{ name: 'ran', pullsAlways: false, calls: new Set(['shop/a', 'shop/b', 'default/api']) }],
      });
      const inProtobuf = await readEdgePods(reader, nodes, nodes.length);
      for (const pods of [inJson, inProtobuf]) pods.withShortTolerations.sort(byName);
      expect(inProtobuf).toEqual(inJson);
    });
  });

  test.each([['status'], ['cluster-info']])('%s of one site lists the Nodes once', async (command) => {
    const { code, of } = await requestsOf(command, '--in-pool=site-1');
    expect([code, of('nodes')]).toEqual([0, ['/api/v1/nodes?limit=250']]);
  });

  test('a support bundle lists the Nodes once, and has every pool with no request for any', async () => {
    const file = join(fleet.cp.dir, 'bundle.tar.gz');
    const { of } = await requestsOf('support-bundle', `--output-file=${file}`);
    // The second is the sample from which check estimates the traffic.
    expect(of('nodes')).toEqual(['/api/v1/nodes?limit=250', '/api/v1/nodes?limit=20']);
    expect(of('nodepools').filter((uri) => uri.includes('/nodepools/'))).toEqual([]);
    const names = Object.keys(await unpackBundle(file));
    expect(names.filter((name) => name.startsWith('objects/NodePool/'))).toHaveLength(NODES.length);
  });

  test('rollout status lists the pods and revisions of a namespace once, and tells what it does of one workload', async () => {
    const { json, of } = await requestsOf('rollout', 'status', '-n', 'sites');
    expect([
      json.workloads.length,
      ...['pods', 'controllerrevisions', 'statefulsets'].map((kind) => of(kind).length),
    ]).toEqual([NODES.length, 1, 1, 1]);
    const [named, all] = await Promise.all(
      [['ds/till'], []].map((name) => fleet.run('rollout', 'status', ...name, '-n', 'shop')),
    );
    expect(named.json.workloads).toMatchObject([{ pods: NODES.length, updated: 0 }]);
    expect(all.json.workloads).toEqual(named.json.workloads);
  });
});

test("behind the Job controller's default rate limit no node times out, and the setting is named", async () => {
  // At 20 requests a second, the last pod comes well after the timeout.
  const names = edgeNames(150);
  const fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, ...names], { isThrottled: true });
  try {
    const flags = ['--canary=0', `--concurrency=${names.length}`, '--wait-servant-job-timeout=10s'];
    const { result, writes } = await fleet.writesDuring(() => fleet.run('convert', ...flags));
    expect(result.json.warnings).toContainEqual(expect.stringContaining('raise --kube-api-qps'));

    const overdue = fleet.sim.servantRuns.filter(
      ({ env, pod }) => Date.parse(pod.metadata.creationTimestamp) > Number(env.START_BY) * 1000,
    );
    const excused = writes
      .filter(({ objectRef }) => objectRef?.resource === 'pods')
      .map(({ objectRef }) => objectRef!.name);
    expect(overdue.length).toBeGreaterThan(0);
    expect(excused).toEqual(expect.arrayContaining(overdue.map(({ pod }) => pod.metadata.name)));
  } finally {
    await fleet.stop();
  }
});
