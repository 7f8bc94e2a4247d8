import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import type { EdgeCluster } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { KubeadmUpgrade } from '../support/kubeadm/upgrade.js';
import { stepsOf } from '../support/manual.js';
import { Chain, LOST, now } from '../support/site/chain.js';
import { CACHE } from '../support/site/mishaps.js';
import { startRegistry } from '../support/site/registry.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';

process.env.KUBERNETES_VERSION = '1.33.4';
const { OPENYURT_BIN_DIR, FLANNEL_BIN_DIR, COREDNS_BIN_DIR, KUBERNETES_BIN_DIR } = process.env;
const isReal = OPENYURT_BIN_DIR && FLANNEL_BIN_DIR && COREDNS_BIN_DIR && !KUBERNETES_BIN_DIR;

// Each test goes on from where the one before it left the cluster.
(isReal ? describe : describe.skip)('two stores that go from Kubernetes 1.33 to 1.34, and beyond', () => {
  let chain: Chain;
  let cluster: EdgeCluster;
  let upgrade: KubeadmUpgrade;
  let north: Host[], south: Host;

  const powerCycle = (hosts: Host[]) => Promise.all(hosts.map((host) => host.powerOff().then(() => host.powerOn())));
  const reconnect = async (store: Host[]) => {
    await cluster.rig.setSiteLink(true, store);
    for (const host of store) await cluster.waitUntilWorking(host, 'hub');
  };
  const bootOffline = async (store: Host[]) => {
    await cluster.rig.setSiteLink(false, store);
    await powerCycle(store);
    await chain.waitUntilAnswered(store, ['stock'], store);
  };
  const followPage = async () => {
    for (const step of stepsOf('upgrading.md', 'Finish kube-proxy and local DNS', {})) {
      const words = step.map((word) => word.replaceAll("'", ''));
      // The plain node is to stay plain.
      await cluster.follow(words[1] === 'convert' ? [...words, '--selector=store'] : words);
    }
  };
  const versionsOn = async (host: Host) => {
    const selectors = `labelSelector=k8s-app=kube-proxy&fieldSelector=spec.nodeName=${host.name}`;
    const [proxy] = (await cluster.rig.getJson(`/api/v1/pods?${selectors}`)).items;
    return [(await cluster.node(host)).status.nodeInfo.kubeletVersion, proxy.spec.containers[0].image.split(':')[1]];
  };
  const waitUntilUpgraded = (hosts: Host[]) =>
    waitFor('the new versions', async () => {
      const versions = (await Promise.all(hosts.map(versionsOn))).flat();
      if (versions.some((version) => version !== upgrade.version)) throw new Error(versions.join());
      return true;
    });

  beforeAll(async () => {
    chain = await Chain.open();
    ({ cluster, north, south } = chain);
    await chain.convert();
    upgrade = await KubeadmUpgrade.prepare(cluster.rig, '1.34');
    await chain.dial(chain.stores, 'stock');
  });
  afterAll(() => cluster?.stop());

  test('with one store dark throughout, the rest is upgraded, and neither store loses a call', async () => {
    await cluster.rig.setSiteLink(false, [south]);
    await waitFor('the dark store to be given up', async () => !(await cluster.isReady(south)));
    await chain.waitUntilAnswered([south], ['stock'], [south]);
    await chain.waitUntilAnswered(north, ['stock'], north);
    const since = now();

    await upgrade.upgradeControlPlane();
    await followPage();
    for (const host of [...north, chain.plain]) await upgrade.upgradeWorker(host);
    await waitUntilUpgraded([...north, chain.plain]);
    expect(await chain.answersSince(since, chain.stores)).not.toContain(LOST);
  });

  test('the upgraded store boots offline, and so does the dark one', async () => {
    await Promise.all([bootOffline(north), powerCycle([south])]);
    await chain.waitUntilAnswered([south], ['stock'], [south]);
    await reconnect(north);
  });

  test('the dark store returns, is upgraded by the same steps, and boots offline', async () => {
    await reconnect([south]);
    await followPage();
    await upgrade.upgradeWorker(south);
    await waitUntilUpgraded([south]);
    await cluster.readyPods('k8s-app=kube-proxy', cluster.rig.hosts.length);
    const complaints = complaintsIn(await cluster.attempt('check', '--on-nodes'));
    expect(Object.values(complaints).filter((text) => text.startsWith('failed'))).toEqual([]);
    await bootOffline([south]);
    await reconnect([south]);
  });

  test('as in 1.35, a private image starts offline after its pull Secret was made again, and for no other pod', async () => {
    const { rig } = cluster;
    await rig.addProgramImage('rig.invalid/private:1', {});
    const image = await startRegistry(rig, south, 'rig.invalid/private:1');
    const gate = 'featureGates:\n  KubeletEnsureSecretPulledImages: true\n';
    await south.sh('cat >>/var/lib/kubelet/config.yaml; systemctl restart kubelet', { input: gate });
    const createSecret = async (password: string) => {
      const flags = [`--docker-server=${image.split('/')[0]}`, '--docker-username=a', `--docker-password=${password}`];
      await rig.kubectl('create', 'secret', 'docker-registry', 'pull', ...flags);
      return (await rig.getJson('/api/v1/namespaces/default/secrets/pull')).metadata.uid;
    };
    const pod = (name: string, more: Json) => {
      const spec = podSpec(image, { nodeName: south.name, ...more });
      spec.containers[0].command = ['sh', '-c', `sleep 86400; : ${name}`];
      return barePod(name, spec);
    };
    await createSecret('first');
    await rig.apply(pod('private', { imagePullSecrets: [{ name: 'pull' }] }));
    await cluster.readyPods('app=private', 1);
    await rig.controlPlane.sh('pkill --full "[/]run/registry.cjs"');
    await rig.kubectl('delete', 'secret', 'pull');
    const uid = await createSecret('second');
    await waitFor('the record to name it', () => south.sh(`grep -r ${uid} /var/lib/kubelet/image_manager/pulled`));

    await bootOffline([south]);
    await waitFor('the private pod', () => south.sh('pgrep --full "[:] private$"'));
    await reconnect([south]);
    await rig.apply(pod('intruder', {}));
    await waitFor('the other pod to be refused', async () => {
      const { status } = await rig.getJson('/api/v1/namespaces/default/pods/intruder');
      return /ErrImagePull|ImagePullBackOff/.test(status.containerStatuses[0].state.waiting.reason);
    });
  });

  test('a watch in protobuf of a kind that the hub does not know goes on, and is cached', async () => {
    const [host] = north;
    const rules = [{ apiGroups: ['apiregistration.k8s.io'], resources: ['apiservices'], verbs: ['list', 'watch'] }];
    const [apiVersion, metadata] = ['rbac.authorization.k8s.io/v1', { name: 'unknown-kind' }];
    await cluster.rig.apply(
      { apiVersion, kind: 'ClusterRole', metadata, rules },
      {
        ...{ apiVersion, kind: 'ClusterRoleBinding', metadata },
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: metadata.name },
        subjects: [{ kind: 'ServiceAccount', namespace: 'kube-system', name: 'kube-proxy' }],
      },
    );
    const token = '/proc/$(pgrep -xn kube-proxy)/root/var/run/secrets/kubernetes.io/serviceaccount/token';
    const url = 'https://127.0.0.1:10278/apis/apiregistration.k8s.io/v1/apiservices?watch=1&timeoutSeconds=2';
    const watch = `sed 's/^/Authorization: Bearer /' ${token} |
      curl -sfk -m 20 -A kube-proxy/test -H @- -H 'Accept: application/vnd.kubernetes.protobuf, */*' '${url}'`;
    expect(await waitFor('the role to take effect', () => host.sh(watch))).toContain('v1.storage.k8s.io');
    await waitFor('the cache', () => host.sh(`ls ${CACHE}/kube-proxy/apiservices.*/v1.storage.k8s.io`));
  });
});
