import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { existsSync } from 'node:fs';
import { withoutPods } from '../support/api-snapshot.js';
import { complaintsIn, ROLLING_PROXY } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { EdgeCluster, HUB_IMAGE, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { waitFor } from '../support/wait.js';
import { podSpec, workload } from '../support/workloads.js';

const binaries = process.env.OPENYURT_BIN_DIR;
const withTunnel = binaries !== undefined && existsSync(`${binaries}/yurt-tunnel-server`);
const LONGEST_NAME = ['w', 'x', 'y', 'z']
  .map((letter) => letter.repeat(63))
  .join('.')
  .slice(0, 253);

// Each test goes on from where the one before it left the cluster. Its hubs are open to pods, as up to 0.3.0.
describe(`a kubeadm cluster with two workers, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let first: Host, second: Host;
  let filesBefore: Record<string, string>[];
  let apiBefore: Record<string, Json>;
  let containersBefore: Json[];

  const files = () => Promise.all(cluster.rig.hosts.map((host) => host.snapshotFiles()));
  const containersOfShop = async () =>
    (await cluster.readyPods('app=shop', 2)).map(({ status: { containerStatuses } }) => [
      containerStatuses[0].containerID,
      containerStatuses[0].restartCount,
    ]);
  const expectPeers = async (host: Host, port: string) =>
    expect(
      await waitFor('the kubelet to connect', async () => (await cluster.kubeletPeers(host)).join() || false),
    ).toBe(port);

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['edge-1', LONGEST_NAME]);
    [first, second] = cluster.rig.workers;
    const onEachWorker = [first, second].map(({ name }, index) => {
      const shop = workload('Deployment', 'shop', podSpec(cluster.rig.images.client, { nodeName: name }));
      return { ...shop, metadata: { name: `shop-${index}` } };
    });
    await cluster.rig.apply(...onEachWorker);
    containersBefore = await containersOfShop();
    // kubeadm's own clean-up must not show up as a difference.
    await cluster.rig.kubectl(
      'delete',
      'secrets',
      '--namespace=kube-system',
      '--field-selector=type=bootstrap.kubernetes.io/token',
    );
    await waitFor('cluster-info to lose its signature', async () => {
      const { data } = await cluster.rig.getJson('/api/v1/namespaces/kube-public/configmaps/cluster-info');
      return Object.keys(data).length === 1;
    });
    [filesBefore, apiBefore] = await Promise.all([files(), cluster.snapshotApi()]);
  });
  afterAll(() => cluster?.stop());

  test('a host that cannot make dummy links is told so, and left as it was', async () => {
    await first.setHubLink(false);
    const supportsDummies =
      (await first.exec('unshare', ['-n', 'ip', 'link', 'add', 'trial', 'type', 'dummy'])).code === 0;
    // Where this machine's kernel has them, the host gets the answer that a kernel without them gives.
    const refusingIp =
      '#!/bin/sh\ncase $* in *"type dummy"*) echo "Error: Unknown device type." >&2; exit 2;; esac\nexec /bin/ip "$@"\n';
    if (supportsDummies) await first.sh('cat >/usr/local/sbin/ip; chmod +x /usr/local/sbin/ip', { input: refusingIp });
    const result = await cluster.attempt('convert', '--no-private-hub', ...(withTunnel ? ['-t'] : []));
    const checked = await cluster.attempt('check', '--pre', '--on-nodes');
    await first.sh('rm -f /usr/local/sbin/ip');
    await first.setHubLink(true);

    expect([result.code, result.node(second.name).reason]).toEqual([1, 'CanaryFailed']);
    expect(result.node(first.name)).toMatchObject({
      reason: 'NoDummyLinks',
      hint: expect.stringContaining('dummy kernel module'),
    });
    expect(complaintsIn(checked).hosts).toMatch(/^failed: NoDummyLinks: .*: edge-1 \|[^\n]*$/);
    expect(await first.snapshotFiles()).toEqual(filesBefore[1]);
  });

  test('after convert each kubelet reaches the API server only through its hub, and no workload restarted', async () => {
    const { states, json } = await cluster.run('convert');
    expect(json.warnings).toEqual([expect.stringContaining('[node-names]')]);
    expect([states[first.name], states[second.name]]).toEqual(['converted', 'converted']);
    for (const host of [first, second]) {
      await expectPeers(host, '10277');
      expect((await cluster.node(host)).metadata.labels['openyurt.io/is-edge-worker']).toBe('true');
    }
    expect(await containersOfShop()).toEqual(containersBefore);
    expect((await cluster.rig.getJson('/apis/batch/v1/jobs')).items).toEqual([]);
  });

  test('a new pod runs on each worker and reaches the API through the hub', async () => {
    await cluster.rig.apply(workload('DaemonSet', 'client', podSpec(cluster.rig.images.client)));
    for (const pod of await cluster.readyPods('app=client', 2))
      expect(await cluster.apiAddressFrom(pod)).toBe('169.254.2.1');
  });

  test('the manager keeps the pods of the autonomous nodes from being evicted', async () => {
    const limits = async () =>
      (await cluster.readyPods('app=shop', 2)).flatMap(({ spec }) =>
        spec.tolerations.map(({ tolerationSeconds }: Json) => tolerationSeconds),
      );
    await waitFor('the tolerations to lose their limit', async () =>
      (await limits()).every((seconds) => seconds === undefined),
    );
    expect(await limits()).toHaveLength(4);
  });

  test('check finds nothing wrong, until our drop-in is edited and the guard is stopped', async () => {
    expect(complaintsIn(await cluster.run('check', '--on-nodes'))).toEqual({
      ...ROLLING_PROXY,
      'security-api-server-name': expect.stringMatching(/^warning: .*--private-hub$/),
    });
    expect(complaintsIn(await cluster.run('check', 'rbac'))).toEqual({});

    const dropIn = '/etc/systemd/system/kubelet.service.d/zz-yurtctl.conf';
    await first.sh(`echo '# edited' >>${dropIn}; systemctl stop yurtctl-guard`);
    const { hosts } = complaintsIn(await cluster.attempt('check', '--on-nodes'));
    await first.sh(`sed -i /edited/d ${dropIn}; systemctl daemon-reload; systemctl start yurtctl-guard`);
    expect(hosts).toMatch(/^failed: UnitDisabled: .*: edge-1 .*\nDropInDrifted: .*: edge-1 [^\n]*$/);
  });

  (withTunnel ? test : test.skip)('the tunnel server is ready, and carries logs to a connected agent', async () => {
    const [server] = await cluster.readyPods('app.kubernetes.io/name=yurt-tunnel-server', 1);
    const [agent] = await cluster.readyPods('app.kubernetes.io/name=yurt-tunnel-agent', 2);
    const logsOf = ({ metadata }: Json) => cluster.rig.kubectl('logs', '--namespace=kube-system', metadata.name);
    await waitFor('a request to pass through the agent', async () =>
      (await logsOf(agent)).includes('received dial request'),
    );
    expect(await logsOf(server)).toContain('agentID="edge-1"');
  });

  test('a second convert changes nothing', async () => {
    const writes = async () =>
      (await cluster.rig.auditEvents()).filter(
        ({ userAgent, verb, requestURI }) =>
          userAgent?.startsWith('yurtctl/') && !/get|list|watch/.test(verb) && !/accessreviews|dryRun/.test(requestURI),
      ).length;
    const [hub, before] = [await first.sh('systemctl show -P MainPID yurthub'), await writes()];
    expect(before).toBeGreaterThan(0);
    expect(new Set(Object.values((await cluster.run('convert')).states))).toEqual(new Set(['unchanged']));
    expect([await first.sh('systemctl show -P MainPID yurthub'), await writes()]).toEqual([hub, before]);
  });

  test('a new image, token mode and an awkward flag roll out, with the flag intact and the token in no argument', async () => {
    const awkward = `--host-control-plane-address=$(false) \`id\` $HOME \${X} %n %% ' " \\ = ü;#`;
    await cluster.rig.addImage('mirror.invalid/hub:2', HUB_IMAGE);
    const flags = [
      '--yurthub-image=mirror.invalid/hub:2',
      '--bootstrap-mode=token',
      '--no-confine-nodes',
      `--hub-arg=${awkward}`,
    ];
    expect((await cluster.run('convert', '--edge-nodes=edge-1', ...flags)).states[first.name]).toBe('converted');

    const args = await cluster.hubArguments(first);
    expect(args).toEqual(expect.arrayContaining([awkward, '--bootstrap-mode=token']));
    expect(args.join(' ')).not.toMatch(/\b[a-z0-9]{6}\.[a-z0-9]{16}\b/);
    expect(await first.sh('ls -d /opt/yurtctl/hub-* /var/lib/yurtctl/bootstrap* 2>/dev/null | wc -l')).toBe('1\n');
    expect(await cluster.hubArguments(second)).toContain('--bootstrap-mode=kubeletcertificate');
    await expectPeers(first, '10277');
  });

  test('a converted node that reboots with its link cut runs its pods again', async () => {
    const running = async () => (await first.exec('pgrep', ['--count', '--full', '^sleep 86400'])).stdout.trim();
    await first.setLink(false);
    await first.powerOff();
    await first.powerOn();
    await waitFor('both pods to run while the link is cut', async () => (await running()) === '2');
    expect((await first.sh('ip -brief link show up master cni0')).trim().split('\n')).toHaveLength(2);
    await first.setLink(true);
    await waitFor('the restarts to be reported', async () =>
      (await containersOfShop()).some(([, restarts]) => restarts > 0),
    );
  });

  test('no component was denied anything by RBAC', async () => {
    const denied = (await cluster.rig.auditEvents()).filter(
      ({ responseStatus, user, userAgent }) =>
        responseStatus?.code === 403 && /yurt|tunnel/.test(`${user.username} ${userAgent}`),
    );
    expect(denied.map(({ user, verb, requestURI }) => `${user.username} ${verb} ${requestURI}`)).toEqual([]);
    const log = await cluster.rig.kubectl('logs', '--namespace=kube-system', 'deployment/yurt-manager');
    expect(log).not.toBe('');
    expect(log).not.toMatch(/forbidden/i);
  });

  test('a narrowed revert leaves the other worker behind its hub and working', async () => {
    expect((await cluster.run('revert', '--edge-nodes=edge-1')).states).toEqual({ 'edge-1': 'reverted' });
    await expectPeers(first, '6443');
    await expectPeers(second, '10277');
    const onSecond = (await cluster.readyPods('app=client', 2)).find(({ spec }) => spec.nodeName === second.name);
    expect(await cluster.apiAddressFrom(onSecond)).toBe('169.254.2.1');
  });

  test('after revert, pods that started behind the hub reach the API, and hosts and objects are as before', async () => {
    await cluster.run('revert');
    await expectPeers(second, '6443');
    for (const pod of await cluster.readyPods('app=client', 2))
      expect(await cluster.apiAddressFrom(pod)).toBe('10.96.0.1');
    await cluster.rig.kubectl('delete', 'daemonset', 'client', '--cascade=foreground');

    expect(await files()).toEqual(filesBefore);
    // The first worker's shop started again behind the hub when its host rebooted.
    const restarted = ['kube-system/kube-proxy-', 'default/shop-0-'];
    expect(withoutPods(await cluster.snapshotApi(), restarted)).toEqual(withoutPods(apiBefore, restarted));
    for (const host of [first, second])
      expect(await host.sh('systemctl list-units --all --no-legend "yurt*"')).toBe('');
  });
});
