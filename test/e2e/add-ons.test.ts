import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { withoutPods } from '../support/api-snapshot.js';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';

const NOTICE = '/run/ups/on-battery';
const SIZE = { accessModes: ['ReadWriteOnce'], storageClassName: '' };

// Each test goes on from where the one before it left the cluster.
describe(`the add-ons, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let edge: Host;
  let apiBefore: Record<string, Json>;

  const pod = (name: string) => cluster.rig.getJson(`/api/v1/namespaces/default/pods/${name}`);
  const taints = async () => ((await cluster.node(edge)).spec.taints ?? []).map(({ key }: Json) => key).join();

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['edge-1']);
    [edge] = cluster.rig.workers;
    apiBefore = await cluster.snapshotApi();
    await cluster.run(
      'convert',
      '--volume-guard',
      `--termination-notice=${NOTICE}`,
      `--nodejs-image=${cluster.rig.images.nodejs}`,
    );
  });
  afterAll(() => cluster?.stop());

  test('a pod bound to a cloud volume is kept off the edge node, and one with a local volume runs there', async () => {
    const here = {
      required: {
        nodeSelectorTerms: [
          { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [edge.name] }] },
        ],
      },
    };
    const sources = {
      cloud: { csi: { driver: 'ebs.csi.aws.com', volumeHandle: 'vol-1' } },
      local: { local: { path: '/srv' }, nodeAffinity: here },
    };
    const [cloud, local] = Object.entries(sources).map(([name, source]) => [
      {
        apiVersion: 'v1',
        kind: 'PersistentVolume',
        metadata: { name },
        spec: { ...SIZE, capacity: { storage: '1Gi' }, ...source },
      },
      {
        apiVersion: 'v1',
        kind: 'PersistentVolumeClaim',
        metadata: { name },
        spec: { ...SIZE, volumeName: name, resources: { requests: { storage: '1Gi' } } },
      },
      barePod(
        name,
        podSpec(cluster.rig.images.busybox, {
          volumes: [{ name: 'data', persistentVolumeClaim: { claimName: name } }],
        }),
      ),
    ]);
    // The Service's route follows its pod by a moment, in which the guard fails open.
    await waitFor('the API server to call the guard', async () => {
      const [kubectl, ...flags] = cluster.rig.kubectlCommand;
      const rehearsal = ['create', '--dry-run=server', '-o=json', '-f=-'];
      return (
        await cluster.rig.run(kubectl, [...flags, ...rehearsal], { input: JSON.stringify(cloud[0]) })
      ).stdout.includes('NotIn');
    });
    await cluster.rig.apply(...cloud, ...local);

    expect((await cluster.readyPods('app=local', 1))[0].spec.nodeName).toBe(edge.name);
    await waitFor('the scheduler to turn the edge node down', async () =>
      /1 node\(s\) .*[Vv]olume.* node affinity/.test((await pod('cloud')).status.conditions[0].message),
    );
    expect((await pod('cloud')).spec.nodeName).toBeUndefined();
    expect((await cluster.rig.getJson('/api/v1/persistentvolumes/local')).spec.nodeAffinity).toEqual(here);
    expect([complaintsIn(await cluster.run('check')), complaintsIn(await cluster.run('check', 'rbac'))]).toEqual([
      {},
      {},
    ]);
  });

  test('the DaemonSet evacuates its node on a notice file, as that node, and clears the taint afterwards', async () => {
    await edge.sh(`touch ${NOTICE}`);
    await cluster.readyPods('app=local', 0);
    expect(await taints()).toBe('yurtctl.openyurt.io/evacuating');
    await edge.sh(`rm ${NOTICE}`);
    await waitFor('the taint to go', async () => (await taints()) === '');

    const own = (await cluster.rig.auditEvents()).filter(({ userAgent }) => userAgent?.includes('yurtctl-evacuator'));
    const evictors = own.filter(({ requestURI }) => requestURI.includes('/pods/local/eviction'));
    expect([...new Set(evictors.map(({ user }) => user.username))]).toEqual([`system:node:${edge.name}`]);
    expect(own.filter(({ responseStatus }) => responseStatus?.code === 403)).toEqual([]);
    expect(await cluster.rig.kubectl('describe', 'node', edge.name)).toContain('ImpendingNodeTermination');
  });

  test("whoever has that pod's token can touch no pod, no other Node, no label and no other taint", async () => {
    const [{ metadata }] = await cluster.readyPods('app.kubernetes.io/name=yurtctl-evacuator', 1);
    const patch = (node: string, change: Json) =>
      edge.sh(
        `sed 's/^/Authorization: Bearer /' /var/lib/kubelet/pods/${metadata.uid}/volumes/*projected/*/token >/run/header
        curl --silent --cacert /etc/kubernetes/pki/ca.crt --header @/run/header --request PATCH --data @- \
          --header 'Content-Type: application/merge-patch+json' https://${cluster.rig.controlPlane.address}:6443/api/v1/nodes/${node}`,
        { input: JSON.stringify(change) },
      );
    expect(await patch('control-plane', { spec: { unschedulable: true } })).toContain('may change only its own Node');
    const labels = { 'node-restriction.kubernetes.io/yurtctl-cloud': 'true' };
    expect(await patch(edge.name, { metadata: { labels } })).toContain('may change no label');
    const taints = [{ key: 'other', effect: 'NoSchedule' }];
    expect(await patch(edge.name, { spec: { taints } })).toContain('may change no other taint');
    const rights = ['auth', 'can-i', '--list', '--as=system:serviceaccount:kube-system:yurtctl-evacuator'];
    expect(await cluster.rig.kubectl(...rights)).not.toMatch(/^(pods|events)/m);
  });

  test('revert leaves nothing of either, even in the middle of a notice', async () => {
    await cluster.rig.kubectl('delete', 'pods,pvc,pv', '--all');
    await edge.sh(`touch ${NOTICE}`);
    await waitFor('the taint', async () => (await taints()) !== '');
    await cluster.run('revert');
    const restarted = ['kube-system/kube-proxy-'];
    expect(withoutPods(await cluster.snapshotApi(), restarted)).toEqual(withoutPods(apiBefore, restarted));
  });
});
