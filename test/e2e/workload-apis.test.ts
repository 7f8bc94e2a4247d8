import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/api.js';
import { EdgeCluster } from '../support/edge-cluster.js';
import { Host } from '../support/kubeadm/host.js';
import { startRegistry } from '../support/site/registry.js';
import { waitFor } from '../support/wait.js';
import { isPodReady, podSpec, workload } from '../support/workloads.js';

const STRATEGY = 'apps.openyurt.io/update-strategy';
const IN_POOL = 'apps.openyurt.io/pool-name';

// The stand-in for yurt-manager has none of these controllers.
(process.env.OPENYURT_BIN_DIR ? describe : describe.skip)("OpenYurt's workload APIs", () => {
  let cluster: EdgeCluster;
  let north: Host, south: Host;

  const convert = () => cluster.run('convert', '--pool-from-label=store', '--canary=0', '-e');
  const list = async (path: string): Promise<Json[]> => (await cluster.rig.getJson(path)).items;
  const podOn = async (app: string, { name }: Host) =>
    (await list(`/api/v1/pods?labelSelector=app=${app}&fieldSelector=spec.nodeName=${name}`))[0];
  const spec = () => podSpec(cluster.rig.images.client, { hostNetwork: true });
  const appSet = (name: string, kind: string, more: Json = {}) => ({
    ...{ apiVersion: 'apps.openyurt.io/v1beta1', kind: 'YurtAppSet', metadata: { name } },
    spec: {
      nodepoolSelector: { matchLabels: { 'nodepool.openyurt.io/type': 'edge' } },
      workload: {
        workloadTemplate: { [kind]: { spec: { ...workload('Deployment', name, spec()).spec, ...more } } },
      } as Json,
    },
  });
  const change = (name: string) => cluster.rig.kubectl('set', 'env', `daemonset/${name}`, 'VERSION=2');
  const isUpdatedOn = async (app: string, host: Host) => {
    const pod = await podOn(app, host);
    return isPodReady(pod) && pod.spec.containers[0].env !== undefined;
  };
  async function addDaemonSet(name: string, strategy: string) {
    const daemonSet = workload('DaemonSet', name, spec());
    daemonSet.metadata.annotations = { [STRATEGY]: strategy };
    daemonSet.spec.updateStrategy = { type: 'OnDelete' };
    await cluster.rig.apply(daemonSet);
    await cluster.readyPods(`app=${name}`, 2);
  }

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['north', 'south']);
    [north, south] = cluster.rig.workers;
    for (const { name } of [north, south]) await cluster.rig.kubectl('label', 'node', name, `store=${name}`);
    await convert();
  });
  afterAll(() => cluster?.stop());

  test("a YurtAppSet gives each pool a Deployment or a StatefulSet, with that pool's tweaks", async () => {
    const web = appSet('web', 'deploymentTemplate', { replicas: 1 });
    web.spec.workload.workloadTweaks = [
      {
        pools: ['north'],
        tweaks: {
          replicas: 2,
          patches: [{ operation: 'add', path: '/spec/template/metadata/labels/size', value: 'large' }],
        },
      },
    ];
    await cluster.rig.apply(web, appSet('db', 'statefulSetTemplate', { serviceName: 'db' }));
    const placed = async (app: string, wanted: number) =>
      (await cluster.readyPods(`app=${app}`, wanted))
        .map(({ metadata, spec }) => `${metadata.labels[IN_POOL]} ${spec.nodeName}`)
        .sort();
    expect([await placed('web', 3), await placed('db', 2)]).toEqual([
      ['north north', 'north north', 'south south'],
      ['north north', 'south south'],
    ]);
    await cluster.rig.kubectl('wait', 'yas/web', '--for=jsonpath={.status.readyWorkloads}=2', '--timeout=1m');
    expect(await list('/api/v1/pods?labelSelector=size=large')).toHaveLength(2);
    await expect(cluster.rig.apply(appSet('bad', 'deploymentTemplate', { replicas: -1 }))).rejects.toThrow(
      'spec.replicas',
    );
  });

  test('an OTA DaemonSet waits until the host asks for the images, and then for the update', async () => {
    await addDaemonSet('ota', 'OTA');
    await startRegistry(cluster.rig, north).then((image) =>
      cluster.rig.kubectl('set', 'image', 'daemonset/ota', `main=${image}`),
    );
    await change('ota');
    const { name } = (await podOn('ota', north)).metadata;
    const post = (action: string) =>
      north.sh(
        `systemd-run --quiet --scope --slice=system-yurtctl.slice curl --silent --fail -X POST http://127.0.0.1:10267/openyurt.io/v1/namespaces/default/pods/${name}/${action}`,
      );
    await cluster.rig.kubectl('wait', `pod/${name}`, '--for=condition=PodNeedUpgrade', '--timeout=1m');
    await post('imagepull');
    await cluster.rig.kubectl('wait', `pod/${name}`, '--for=condition=PodImageReady', '--timeout=2m');
    await post('upgrade');
    await waitFor('the new pod', () => isUpdatedOn('ota', north));
    expect(await isUpdatedOn('ota', south)).toBe(false);
  });

  test('an AdvancedRollingUpdate DaemonSet passes a dark node, and updates it when it is back', async () => {
    await addDaemonSet('rolling', 'AdvancedRollingUpdate');
    await cluster.rig.setSiteLink(false, [south]);
    await waitFor('the cloud to miss south', async () => !(await cluster.isReady(south)));
    await change('rolling');
    await waitFor('north to be updated', () => isUpdatedOn('rolling', north));
    expect((await podOn('rolling', south)).metadata.deletionTimestamp).toBeUndefined();
    await cluster.rig.setSiteLink(true, [south]);
    await waitFor('south to be updated', () => isUpdatedOn('rolling', south));
  });

  test('the manager was denied nothing, and its workloads outlast a revert, a reboot and the next convert', async () => {
    expect(await cluster.rig.kubectl('logs', '--namespace=kube-system', 'deployment/yurt-manager')).not.toMatch(
      /forbidden/i,
    );
    const uids = async () => (await cluster.readyPods(IN_POOL, 5)).map(({ metadata }) => metadata.uid).sort();
    const before = await uids();
    await cluster.run('revert', '--canary=0');
    await north.powerOff();
    await north.powerOn();
    await cluster.waitUntilWorking(north, 'direct');
    await convert();
    await cluster.rig.kubectl('patch', 'yas', 'web', '--type=merge', '--patch={"spec":{"revisionHistoryLimit":5}}');
    await cluster.rig.kubectl('wait', 'yas/web', '--for=jsonpath={.status.observedGeneration}=2', '--timeout=1m');
    expect(await uids()).toEqual(before);
  });
});
