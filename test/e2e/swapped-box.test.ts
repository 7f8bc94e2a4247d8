import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { waitFor } from '../support/wait.js';

const UNITS = '/etc/systemd/system';
// A new system, beside a data partition on which the hub's cache has outlived the old one.
const RE_IMAGE = `systemctl disable --now yurtctl-guard yurthub
  rm -rf /opt/yurtctl ${UNITS}/yurthub.service ${UNITS}/yurtctl-guard.service ${UNITS}/kubelet.service.d/zz-yurtctl.conf
  find /var/lib/yurtctl -maxdepth 1 -type f -delete
  tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id`;

let cluster: EdgeCluster;

beforeAll(async () => {
  cluster = await EdgeCluster.start(['box']);
});
afterAll(() => cluster.stop());

test(`a re-imaged host is named by check, and converted again under a quota, against ${HUB_UNDER_TEST}`, async () => {
  const [box] = cluster.rig.workers;
  const machineId = async () => (await cluster.node(box!)).status.nodeInfo.machineID;
  await cluster.run('convert');
  const oldId = await machineId();
  await box!.sh(RE_IMAGE);
  await box!.powerOff();
  await box!.powerOn();
  await cluster.waitUntilWorking(box!, 'direct');
  await waitFor('the kubelet to report its new machine', async () => (await machineId()) !== oldId);

  const { conversions, hosts } = complaintsIn(await cluster.attempt('check', '--on-nodes'));
  expect([conversions, hosts]).toEqual([expect.stringMatching(/^failed: MachineChanged: .*: box /), undefined]);

  // A real kubelet must take the servant's amounts of zero for no limit.
  const quota = ['-n', 'kube-system', 'quota', 'amounts'];
  await cluster.rig.kubectl('create', ...quota, '--hard=requests.cpu=99,limits.memory=99Gi');
  await waitFor('the quota to be counted', async () =>
    (await cluster.rig.kubectl('get', ...quota, '-o=jsonpath={.status.used}')).includes('cpu'),
  );
  expect((await cluster.run('convert', '--restart-pods=none')).states.box).toBe('converted');
  await cluster.waitUntilWorking(box!, 'hub');
  expect(complaintsIn(await cluster.attempt('check')).conversions).toBeUndefined();
});
