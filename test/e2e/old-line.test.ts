import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { withoutPods } from '../support/api-snapshot.js';
import type { Json } from '../support/control-plane/index.js';
import { createRequest } from '../support/control-plane/pki.js';
import { EdgeCluster } from '../support/edge-cluster.js';
import { installPauses, pauseAfter } from '../support/host-faults/index.js';
import type { Host } from '../support/kubeadm/index.js';
import { IS_OLD_LINE } from '../support/release-line.js';
import { waitFor } from '../support/wait.js';
import { podSpec, workload } from '../support/workloads.js';

const MANIFEST = '/etc/kubernetes/manifests/kube-controller-manager.yaml';
const OFF = '--controllers=-nodelifecycle';
const BOOTSTRAP_FILE = '/var/lib/yurtctl/hub/root/bootstrap-hub.conf';

// This line has no stand-ins. Each test goes on from where the one before it left the cluster.
(IS_OLD_LINE ? describe : describe.skip)('an old kubeadm cluster, against the real OpenYurt v0.6.1', () => {
  let cluster: EdgeCluster;
  let controlPlane: Host, edge: Host;
  let filesBefore: Record<string, string>[];
  let apiBefore: Record<string, Json>;
  let flags: string[];

  const files = () => Promise.all(cluster.rig.hosts.map((host) => host.snapshotFiles()));
  const shop = async () => (await cluster.readyPods('app=shop', 1))[0];
  const managerArguments = async () =>
    (await controlPlane.sh('cat /proc/$(pgrep -x kube-controller)/cmdline')).split('\0');

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['edge-1']);
    [controlPlane, edge] = cluster.rig.hosts;
    flags = cluster.rig.hasTunnel ? ['-t'] : [];
    // Without autonomy, this pod would be evicted a second after its node became unreachable.
    const tolerations = [
      { key: 'node.kubernetes.io/unreachable', operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 1 },
    ];
    await cluster.rig.apply(workload('Deployment', 'shop', podSpec(cluster.rig.images.client, { tolerations })));
    await Promise.all([shop(), cluster.readyPods('k8s-app=kube-proxy', 2)]);
    const tokens = '--field-selector=type=bootstrap.kubernetes.io/token';
    await cluster.rig.kubectl('delete', 'secrets', '--namespace=kube-system', tokens);
    await cluster.rig.kubectl('delete', 'configmap', '--namespace=kube-public', 'cluster-info');
    await cluster.readyPods('tier=control-plane', 4);
    await installPauses(controlPlane);
    [filesBefore, apiBefore] = await Promise.all([files(), cluster.snapshotApi()]);
  });
  afterAll(() => cluster?.stop());

  test('convert puts the kubelet behind its hub and switches the stock controller off, and a rerun changes nothing', async () => {
    const { containerStatuses } = (await shop()).status;
    const { json, states } = await cluster.run('convert', ...flags);
    expect([json.release, json.warnings, states['edge-1']]).toEqual(['v0.6.1', [], 'converted']);
    expect(await managerArguments()).toContain(OFF);
    await cluster.waitUntilWorking(edge, 'hub');
    expect((await shop()).status.containerStatuses).toEqual(containerStatuses);
    expect(await edge.sh(`cat ${BOOTSTRAP_FILE}`)).not.toContain('token');
    const askers = (await cluster.rig.getJson('/apis/certificates.k8s.io/v1beta1/certificatesigningrequests')).items;
    const approved = askers.filter(({ status }: Json) => status.conditions?.[0].reason === 'YurtctlApproved');
    expect(approved.filter(({ spec }: Json) => spec.username === 'system:node:edge-1')).toHaveLength(2);

    const again = (await cluster.run('convert')).json;
    expect(again.objects.filter(({ action }: Json) => !['unchanged', 'keep'].includes(action))).toEqual([]);
    expect(again.nodes.map(({ state }: Json) => state)).toEqual(['unchanged', 'unchanged']);
  });

  test('a new pod reaches the API through the hub, and the tunnel, if it was given, carries logs', async () => {
    await cluster.rig.apply(workload('DaemonSet', 'client', podSpec(cluster.rig.images.client)));
    expect(await cluster.apiAddressFrom((await cluster.readyPods('app=client', 1))[0])).toBe('169.254.2.1');
    if (!cluster.rig.hasTunnel) return;
    const [{ metadata }] = await cluster.readyPods('app.kubernetes.io/name=yurt-tunnel-agent', 1);
    await waitFor('a request to pass through the agent', async () =>
      /dial.?req/i.test(await cluster.rig.kubectl('logs', '--namespace=kube-system', metadata.name)),
    );
  });

  test('a node that reboots with its link cut runs its pods again, and the cloud evicts none of them', async () => {
    const { uid } = (await shop()).metadata;
    await edge.setLink(false);
    await edge.powerOff();
    await edge.powerOn();
    const running = async () => (await edge.exec('pgrep', ['--count', '--full', '^sleep 86400'])).stdout.trim();
    await waitFor('both pods to run while the link is cut', async () => (await running()) === '2');
    await waitFor('the manager to spare the unreachable node', async () => {
      const log = await cluster.rig.kubectl('logs', '--namespace=kube-system', 'deployment/yurt-controller-manager');
      const { taints = [] } = (await cluster.node(edge)).spec;
      return log.includes('edge-1 is in autonomy status') && taints.some(({ effect }: Json) => effect === 'NoExecute');
    });
    await edge.setLink(true);
    await waitFor('the node to be Ready', () => cluster.isReady(edge));
    await cluster.waitUntilWorking(edge, 'hub');
    expect((await shop()).metadata.uid).toBe(uid);
  });

  test("a node gets its hub's identity, and no administrator's", async () => {
    const requests = '/apis/certificates.k8s.io/v1beta1/certificatesigningrequests';
    const ask = async (name: string, ...more: string[]) => {
      const organizations = ['system:nodes', 'openyurt:yurthub', ...more];
      const { request } = await createRequest({ commonName: 'system:node:edge-1', organizations });
      const spec = { request: btoa(request), usages: ['digital signature', 'key encipherment', 'client auth'] };
      await edge.sh(
        `curl --silent --fail --cacert /etc/kubernetes/pki/ca.crt --cert /var/lib/kubelet/pki/kubelet-client-current.pem \
          --header 'Content-Type: application/json' --data @- https://${controlPlane.address}:6443${requests}`,
        { input: JSON.stringify({ metadata: { name }, spec }) },
      );
    };
    const statusOf = async (name: string) => (await cluster.rig.getJson(`${requests}/${name}`)).status;
    await ask('administrator', 'system:masters');
    await ask('own');
    await waitFor('its own', async () => (await statusOf('own')).certificate);
    expect(await statusOf('administrator')).toEqual({});
  });

  test('no component was denied anything by RBAC', async () => {
    const denied = (await cluster.rig.auditEvents()).filter(
      ({ responseStatus, user, userAgent }) =>
        responseStatus?.code === 403 && /yurt|tunnel/.test(`${user.username} ${userAgent}`),
    );
    expect(denied.map(({ user, verb, requestURI }) => `${user.username} ${verb} ${requestURI}`)).toEqual([]);
  });

  test('after revert the stock controller runs, and hosts and objects are as before', async () => {
    await cluster.run('revert');
    await cluster.waitUntilWorking(edge, 'direct');
    expect(await managerArguments()).not.toContain(OFF);
    expect(await cluster.apiAddressFrom((await cluster.readyPods('app=client', 1))[0])).toBe('10.96.0.1');
    await cluster.rig.kubectl('delete', 'daemonset', 'client');
    await cluster.readyPods('app=client', 0);

    expect(await files()).toEqual(filesBefore);
    expect(await edge.sh('iptables-save')).not.toMatch(/10261|10268/);
    const restarted = ['kube-system/kube-proxy-', 'kube-system/kube-controller-manager-', 'default/shop-'];
    expect(withoutPods(await cluster.snapshotApi(), restarted)).toEqual(withoutPods(apiBefore, restarted));
  });

  test('when the servant dies in mid-switch, the host puts the manifest back by itself', async () => {
    const pause = await pauseAfter(controlPlane, /^mv .*\/kube-controller-manager.yaml/);
    const run = cluster.attempt('convert', ...flags, '--wait-servant-job-timeout=40s');
    await pause.reached();
    expect(await controlPlane.sh(`cat ${MANIFEST}`)).toContain(OFF);
    const { code, json } = await run;
    expect([code, json.error.code]).toEqual([1, 'NodeControllerNotSwitched']);
    expect(await cluster.isLabelledEdge(edge)).toBe(false);

    await pause.kill();
    await controlPlane.sh('rm -r /run/pause');
    await cluster.waitForFiles(controlPlane, filesBefore[0]);
    await waitFor('the stock controller to run', async () => !(await managerArguments()).includes(OFF));
  });
});
