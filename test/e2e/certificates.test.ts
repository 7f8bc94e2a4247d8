import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { abandon, deleteServantPods, installPauses, pauseAfter } from '../support/host-faults/index.js';
import type { Host } from '../support/kubeadm/index.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';
import { ROOT } from '../support/yurtctl.js';

const HUB_PKI = '/var/lib/yurtctl/hub/root/pki';
const FILES = {
  'kubelet-client': '/var/lib/kubelet/pki/kubelet-client-current.pem',
  'hub-client': `${HUB_PKI}/yurthub-current.pem`,
  'hub-serving': `${HUB_PKI}/yurthub-server-current.pem`,
};
const MANIFEST = '/etc/kubernetes/manifests/kube-controller-manager.yaml';
const SIGNING = '--cluster-signing-duration';
const AUTO_APPROVAL = 'kubeadm:node-autoapprove-certificate-rotation';
const CERTIFICATE_REFUSED = 60;

// Each test goes on from where the one before it left the cluster.
describe(`the certificates of a hub, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  // The first hub borrows its kubelet's identity, and the cluster signs its certificate. The second has its own of both.
  let borrower: Host;
  let owner: Host;

  const onEach = <T>(work: (host: Host) => Promise<T>) => Promise.all([borrower, owner].map(work));
  const endOf = async (host: Host, name: keyof typeof FILES) =>
    Date.parse(new X509Certificate(await host.sh(`cat ${FILES[name]}`)).validTo);
  const endsOn = (host: Host) =>
    Promise.all([endOf(host, host === owner ? 'hub-client' : 'kubelet-client'), endOf(host, 'hub-serving')]);
  const horizons = async () => {
    const { horizons } = (await cluster.attempt('check')).json;
    return [borrower, owner].map(({ name }) => Date.parse(horizons.find((one: Json) => one.name === name).until));
  };
  const expectTrueHorizons = async () =>
    expect(await horizons()).toEqual((await onEach(endsOn)).map((ends) => Math.min(...ends)));
  const tills = () => onEach((host) => host.sh('pgrep --full "^sleep 86400"'));
  const signFor = async (duration: string) => {
    const { controlPlane } = cluster.rig;
    await controlPlane.sh(
      `sed -e '/${SIGNING}/d' -e '/- kube-controller-manager$/a\\    - ${SIGNING}=${duration}' ${MANIFEST} >/etc/draft; mv /etc/draft ${MANIFEST}`,
    );
    await waitFor('the new signer', () =>
      controlPlane.sh(`pgrep --full '^kube-controller-manager ${SIGNING}=${duration}'`),
    );
  };

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['edge-1', 'edge-2']);
    await cluster.rig.favour();
    [borrower, owner] = cluster.rig.workers;
    await onEach(installPauses);
    await onEach(({ name }) =>
      cluster.rig.apply(barePod(name, podSpec(cluster.rig.images.busybox, { nodeName: name }))),
    );
    await cluster.run('convert', '--edge-nodes=edge-1', '--no-private-hub');
    await cluster.run('convert', '--edge-nodes=edge-2', '--bootstrap-mode=token', '--private-hub');
    await onEach(({ name }) => cluster.readyPods(`app=${name}`, 1));
  });
  afterAll(() => cluster?.stop());

  test('the horizon is the end of the first, and renew moves both and restarts no workload', async () => {
    await expectTrueHorizons();
    const [before, running] = [await onEach(endsOn), await tills()];
    const { states } = await cluster.run('renew');
    expect(states).toEqual({ 'edge-1': 'renewed', 'edge-2': 'renewed' });
    const moved = (await onEach(endsOn)).flat().map((end, index) => end > before.flat()[index]);
    expect([moved, await tills()]).toEqual([[true, true, true, false], running]);
    await expectTrueHorizons();
    const leftOver = 'find /var/lib/yurtctl /var/lib/kubelet/pki -name "*before-renewal" -o -name bootstrap.conf';
    expect(await onEach((host) => host.sh(leftOver))).toEqual(['', '']);
  });

  test('a canary that gets no certificate goes back to its old ones, and the other node is spared', async () => {
    const { rig } = cluster;
    const before = await onEach(endsOn);
    const { roleRef, subjects, apiVersion, kind } = await rig.getJson(
      `/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/${AUTO_APPROVAL}`,
    );
    await rig.kubectl('delete', 'clusterrolebinding', AUTO_APPROVAL);
    const run = await cluster.attempt('renew', '--wait-servant-job-timeout=2m');
    await rig.apply({ apiVersion, kind, metadata: { name: AUTO_APPROVAL }, roleRef, subjects });
    expect(run.json.nodes).toMatchObject([
      { reason: 'NotRenewed', message: expect.stringContaining('rolled itself back') },
      { state: 'not-started', reason: 'CanaryFailed' },
    ]);
    await cluster.waitUntilWorking(borrower, 'hub');
    expect(await onEach(endsOn)).toEqual(before);
  });

  test('a power cut while they are set aside loses none', async () => {
    const before = await onEach(endsOn);
    const pauses = [
      await pauseAfter(borrower, /^mv .*kubelet-client-current.pem.before-renewal$/),
      await pauseAfter(owner, /^mv .*yurthub-current.pem.before-renewal$/),
    ];
    await abandon(cluster, cluster.attempt('renew', '--canary=0'), pauses);
    await onEach((host) => host.powerOff().then(() => host.powerOn()));
    await deleteServantPods(cluster);
    await onEach((host) => cluster.waitUntilWorking(host, 'hub'));
    expect(await onEach(endsOn)).toEqual(before);
  });

  test('with certificates of minutes, a node works offline up to its horizon and not beyond', async () => {
    await signFor('4m');
    const { json } = await cluster.run('renew', '--canary=0');
    await cluster.rig.setSiteLink(false);
    expect(json.warnings).toEqual([expect.stringContaining(SIGNING)]);
    await expectTrueHorizons();
    const [horizon] = await horizons();
    const strict = await cluster.attempt('check', '--min-offline=1h');
    expect(complaintsIn(strict)['offline-horizon']).toMatch(/^failed: an outage could not last 1h/);
    await signFor('8760h');

    const asKubeProxy = ['--silent', '--cacert', '/etc/kubernetes/pki/ca.crt', 'https://127.0.0.1:10278/version'];
    await borrower.powerOff().then(() => borrower.powerOn());
    await waitFor('its pod to be back', () => borrower.sh('pgrep --full "^sleep 86400"'));
    expect((await borrower.exec('curl', asKubeProxy)).code).toBe(0);
    const isRefused = async () => (await borrower.exec('curl', asKubeProxy)).code !== 0 && Date.now();
    const refusedAt = await waitFor('the hub to be refused', isRefused, { timeoutMs: 300_000 });
    expect([refusedAt >= horizon, refusedAt < horizon + 10_000]).toEqual([true, true]);
    // The hub looks at its certificates now and then, and may just have exited for that reason.
    if ((await borrower.exec('curl', asKubeProxy)).code !== CERTIFICATE_REFUSED)
      await waitFor('the hub to say why', () => borrower.sh('journalctl -b -u yurthub | grep -i "cert.* has expired"'));

    const last = Math.max(...(await endsOn(borrower)), await endOf(owner, 'hub-client'));
    await waitFor('all of them to end', () => Date.now() > last + 1000);
    await onEach((host) => host.powerOff().then(() => host.powerOn()));
    await onEach((host) => waitFor('the kubelet to give up waiting', () => host.sh('systemctl is-active kubelet')));
    const signsOfLife = 'ss -Hltn sport :10267 | grep . || pgrep --full "^sleep 86400" || true';
    expect(await onEach((host) => host.sh(signsOfLife))).toEqual(['', '']);
    expect(complaintsIn(await cluster.attempt('check'))['offline-horizon']).toMatch(
      /^failed: .*expired: edge-1, edge-2/,
    );
  });

  test('back online, the node whose kubelet still has an identity recovers by itself', async () => {
    await cluster.rig.setSiteLink(true);
    await cluster.waitUntilWorking(owner, 'hub');
    await waitFor('its new horizon', async () => (await horizons())[1] > Date.now() + 300 * 86_400_000);
    await waitFor('the borrowed identity to go', () => owner.sh('test ! -e /var/lib/yurtctl/bootstrap.conf'));
  });

  test("and the other by the manual's steps", async () => {
    const page = (await readFile(`${ROOT}docs/failures.md`, 'utf8')).split('## After certificates have ended')[1];
    const [makeToken, readToken, onHost, convertAgain] = [...page.matchAll(/```sh\n([^]*?)```/g)].map(([, block]) =>
      block.trim(),
    );
    const wordsOf = (line: string) => line.replace('NODE', borrower.name).split(' ').slice(1);
    expect(await cluster.isReady(borrower)).toBe(false);

    const { token } = (await cluster.run(...wordsOf(makeToken))).json;
    await borrower.sh(`${readToken}\n${onHost}`, { input: `${token}\n` });
    await cluster.waitUntilWorking(borrower, 'direct');
    const [annotate, convert] = convertAgain.split('\n').map(wordsOf);
    await cluster.rig.kubectl(...annotate);
    await cluster.run(...convert);
    await cluster.waitUntilWorking(borrower, 'hub');
    expect(complaintsIn(await cluster.attempt('check', '--min-offline=300d'))['offline-horizon']).toBeUndefined();
  });
});
