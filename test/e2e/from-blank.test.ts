import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { differingPaths, EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { cniConfig } from '../support/kubeadm/host-disk.js';
import type { Host } from '../support/kubeadm/index.js';
import { prepareInit } from '../support/kubeadm/kubeadm.js';
import { stepsOf } from '../support/manual.js';
import { addFlannelImages } from '../support/site/cluster-services.js';
import { waitFor } from '../support/wait.js';
import { podSpec, workload } from '../support/workloads.js';
import { ROOT, succeeded, withJson } from '../support/yurtctl.js';

const { FLANNEL_BIN_DIR: flannel } = process.env;
// The rig mounts each host's `settings` folder here.
const STICK = '/run/rig/settings';
const YURTCTL = ['/opt/rig/node', `${STICK}/yurtctl/bin/yurtctl.js`];
const VIP = '10.77.0.100';
const INIT = ['init', `--cfg=${STICK}/cluster.yaml`, `--artifacts=${STICK}`, '--convert', '--node-pool=shops'];
const KUBE_PROXY = '/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy';

// Each test goes on from where the one before it left the hosts.
describe(`blank hosts, against ${HUB_UNDER_TEST}, with ${flannel ? 'the real flannel' : 'the bridge plugin'}`, () => {
  let cluster: EdgeCluster;
  let controlPlane: Host, edge: Host;
  let blankFiles: Record<string, string>;
  let joinArgs: string[];

  const on = async (host: Host, ...args: string[]) =>
    withJson(await host.exec(YURTCTL[0], [YURTCTL[1], ...args, '-o=json']));
  const pidOf = (host: Host, unit: string) => host.sh(`systemctl show -P MainPID ${unit}`);

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['edge-1'], { isBlank: true });
    const { rig } = cluster;
    [controlPlane, edge] = rig.hosts;
    for (const [number, host] of rig.hosts.entries()) {
      for (const part of ['bin', 'dist', 'templates', 'package.json']) {
        await cp(join(ROOT, part), join(host.dir, 'settings/yurtctl', part), { recursive: true });
      }
      await host.sh(`cd ${STICK}; ln -s /opt/k8s/kubeadm /opt/k8s/kubelet .
        tar -czf cni-plugins-linux-$(dpkg --print-architecture)-v1.tgz -C /usr/lib/cni bridge host-local loopback portmap
        echo 0 >/proc/sys/net/ipv4/ip_forward; echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables`);
      if (!flannel)
        await host.sh('mkdir -p /etc/cni/net.d; cat >/etc/cni/net.d/10-bridge.conflist', { input: cniConfig(number) });
    }
    if (flannel) await addFlannelImages(rig);

    const [init, settings, kubelet, proxy]: Json[] = await prepareInit(controlPlane, rig.versions!);
    const masterConfiguration = {
      ...{ ...init, ...settings, kind: undefined, kubernetesVersion: undefined },
      ...{ nodeRegistration: { imagePullPolicy: 'Never' }, nodeName: 'named-otherwise' },
      ...{ kubeletConfiguration: { baseConfig: kubelet }, kubeProxy: { config: proxy } },
    };
    const input = `\ufeff${JSON.stringify({ masterConfiguration, vipConfiguration: { IP: VIP } }, null, 2)}`;
    await controlPlane.sh(`cat >${STICK}/cluster.yaml`, { input: input.replaceAll('\n', '\r\n') });
    blankFiles = await edge.snapshotFiles();
  });
  afterAll(() => cluster?.stop());

  test("init fails in kubeadm's own words, can be interrupted, and run again makes a cluster on its floating address", async () => {
    await controlPlane.sh(
      `systemd-run --quiet --unit=squatter /opt/rig/node -e 'require("net").createServer().listen(6443)'`,
    );
    await waitFor('the port to be taken', () => controlPlane.sh('ss -ltn | grep :6443'));
    const failed = await on(controlPlane, ...INIT);
    expect([failed.code, failed.json.error.message]).toEqual([1, expect.stringContaining('[ERROR Port-6443]')]);
    await controlPlane.sh('systemctl stop squatter');

    const interrupted = await controlPlane.exec('sh', [
      '-c',
      '"$@" & until [ -e /etc/kubernetes/manifests/kube-scheduler.yaml ] || ! kill -0 $!; do sleep 0.1; done; kill $!; wait $!',
      ...['sh', ...YURTCTL, ...INIT],
    ]);
    expect([interrupted.code, interrupted.stderr]).toEqual([143, expect.stringContaining('Interrupted')]);

    const { json } = succeeded(await on(controlPlane, ...INIT));
    joinArgs = [...json.joinCommand.split(' ').slice(1), `--artifacts=${STICK}`];
    expect(joinArgs[1]).toBe(`${VIP}:6443`);
    expect(await edge.sh(`curl --silent --insecure https://${VIP}:6443/livez`)).toBe('ok');
    expect(await controlPlane.sh('stat -c %a /var/lib/yurtctl-host/kubeadm.yaml')).toBe('600\n');
    const { data } = await cluster.rig.getJson('/api/v1/namespaces/kube-flannel/configmaps/kube-flannel-cfg');
    expect([JSON.parse(data['net-conf.json']).Network, JSON.parse(data['cni-conf.json']).plugins[0].type]).toEqual([
      '10.244.0.0/16',
      'flannel',
    ]);
    const { spec } = await cluster.rig.getJson('/apis/apps/v1/namespaces/kube-flannel/daemonsets/kube-flannel-ds');
    expect(spec.template.spec.tolerations).toEqual([{ operator: 'Exists', effect: 'NoSchedule' }]);
  });

  test('a pool that does not exist and a wrong CA are refused, with the host untouched', async () => {
    const [pool, ca] = [
      await on(edge, ...joinArgs, '--node-pool=shop'),
      await on(edge, ...joinArgs.with(5, `sha256:${'0'.repeat(64)}`)),
    ];
    expect([pool.code, pool.json.error.hint, ca.code, ca.json.error.code]).toEqual([
      2,
      expect.stringContaining('Did you mean shops?'),
      2,
      'CaMismatch',
    ]);
    expect(differingPaths(blankFiles, await edge.snapshotFiles())).toEqual([]);
  });

  test('a join that failed at any stage gets past that stage when run again', async () => {
    const failureOf = async (kubeletExtraArgs: object, ...args: string[]) => {
      const timeouts = { kubeletHealthCheck: 'broken' in kubeletExtraArgs ? '1s' : '4m', tlsBootstrap: '1s' };
      const input = JSON.stringify({ nodeConfiguration: { timeouts, nodeRegistration: { kubeletExtraArgs } } });
      await edge.sh(`cat >${STICK}/node.yaml`, { input });
      return (await on(edge, ...joinArgs, `--cfg=${STICK}/node.yaml`, ...args)).json.error.message;
    };
    const confs = () => edge.sh('cd /etc/kubernetes; find . -name "*.conf" -o -name ca.crt | sort | xargs');
    expect(await failureOf({}, '--node-name=named-otherwise')).toMatch(/"Ready" already exists/);
    expect(await failureOf({ broken: 'true' })).toMatch(/failed while waiting for the kubelet to start/);
    expect(await confs()).toBe('./pki/ca.crt\n');

    const approval = 'clusterrolebinding/kubeadm:node-autoapprove-bootstrap';
    const { subjects } = JSON.parse(await cluster.rig.kubectl('get', approval, '-o=json'));
    await cluster.rig.kubectl('patch', approval, '-p', '{"subjects":[]}');
    expect(await failureOf({})).toMatch(/failed while waiting for TLS bootstrap/);
    expect(await confs()).toBe('./kubelet.conf ./pki/ca.crt\n');
    // Or it would go on asking, and the next test's join would find its work done.
    await edge.sh('systemctl stop kubelet');
    await cluster.rig.kubectl('delete', 'csr', '--all');
    await cluster.rig.kubectl('patch', approval, '-p', JSON.stringify({ subjects }));
  });

  test('join makes an edge node that convert, check and status take for their own, with no secret left on it', async () => {
    succeeded(await on(edge, ...joinArgs, '--node-type=edge-node', '--node-labels=site=berlin'));
    await cluster.waitUntilWorking(edge, 'hub');
    expect(await cluster.kubeletPeers(edge)).toEqual(['10277']);
    expect(await edge.sh('ctr --namespace k8s.io containers list --quiet')).not.toContain('yurtctl');
    expect(await edge.sh('cat /proc/sys/net/bridge/bridge-nf-call-iptables /etc/sysctl.d/*yurtctl*')).toMatch(
      /^1\nnet.bridge.bridge-nf-call-iptables = 1\n/,
    );
    expect(
      (await edge.exec('grep', ['-rlF', joinArgs[3], '/etc', '/var/lib/yurtctl', '/var/lib/yurtctl-host'])).stdout,
    ).toBe('');

    expect(new Set(Object.values((await cluster.run('convert')).states))).toEqual(new Set(['unchanged']));
    expect((await cluster.run('status')).json.pools).toEqual([
      { name: 'shops', converted: 1, pending: 0, failed: 0, offline: 0, plain: 0, outdated: 0, held: 0, pilot: 0 },
    ]);
    expect((await cluster.node(edge)).metadata.labels.site).toBe('berlin');
    await cluster.readyPods('k8s-app=kube-proxy', 2);
    expect(complaintsIn(await cluster.attempt('check', '--on-nodes'))).toEqual({});
  });

  test('pods on the two nodes reach each other', async () => {
    const spec = podSpec(cluster.rig.images.busybox, { tolerations: [{ operator: 'Exists' }] });
    spec.containers[0].command = ['sh', '-c', 'hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp'];
    await cluster.rig.apply(workload('DaemonSet', 'web', spec));
    const pods = await cluster.readyPods('app=web', 2);
    for (const [from, to] of [pods, pods.toReversed()]) {
      const get = ['exec', from.metadata.name, '--', 'timeout', '5', 'wget', '-qO-', `http://${to.status.podIP}:8080`];
      expect(await waitFor('an answer', () => cluster.rig.kubectl(...get))).toBe(`${to.metadata.name}\n`);
    }
    if (flannel) expect(await edge.sh('ip route')).toMatch(/10.244.0.0\/24 via .* dev flannel.1/);
    await cluster.rig.kubectl('delete', 'daemonset', 'web');
  });

  test("a second init or join harms nothing and says why, and init gives kube-proxy its node's name where that is missing", async () => {
    const kubelets = () =>
      Promise.all([pidOf(controlPlane, 'kubelet'), pidOf(edge, 'kubelet'), pidOf(edge, 'yurthub')]);
    const [before, { metadata, spec }] = [await kubelets(), await cluster.rig.getJson(KUBE_PROXY)];
    const { command } = spec.template.spec.containers[0];
    expect([metadata.generation, command.at(-1)]).toEqual([1, '--hostname-override=$(NODE_NAME)']);
    const without = [{ op: 'replace', path: '/spec/template/spec/containers/0/command', value: command.slice(0, -1) }];
    await cluster.rig.kubectl('patch', '-n=kube-system', 'ds/kube-proxy', '--type=json', '-p', JSON.stringify(without));

    expect(succeeded(await on(controlPlane, ...INIT)).json.warnings).toEqual([
      expect.stringContaining('control plane already'),
    ]);
    expect((await cluster.rig.getJson(KUBE_PROXY)).spec).toEqual(spec);
    const again = succeeded(await on(edge, ...joinArgs));
    expect([again.states, again.json.warnings]).toEqual([
      { 'edge-1': 'unchanged' },
      [expect.stringContaining('already')],
    ]);
    expect(succeeded(await on(edge, ...joinArgs, '--node-labels=site=bonn')).json.warnings[1]).toMatch(
      /^--node-labels has no effect: .*`kubectl label --overwrite node edge-1 site=bonn`/,
    );
    const refusals = [
      await on(controlPlane, ...INIT, '--pod-network-cidr=10.9.0.0/16'),
      await on(controlPlane, ...joinArgs),
      await on(edge, 'reset'),
    ];
    expect(refusals.map(({ code, json }) => `${code} ${json.error.code}`)).toEqual([
      '2 HostInUse',
      '2 HostInUse',
      '2 Declined',
    ]);
    expect(await kubelets()).toEqual(before);
  });

  test('reset removes what join added and nothing else; the host then joins again with a Node.js of its own, and revert undoes that', async () => {
    await edge.sh('echo mine >/opt/cni/bin/mine');
    expect(succeeded(await on(edge, 'reset', '-f')).json.node).toBe('edge-1');
    // kubeadm empties its folders, and leaves them. The last is one that kube-proxy's pod mounts.
    const left = differingPaths(blankFiles, await edge.snapshotFiles()).filter(
      (path) => !/^\/(etc|usr\/libexec)\/kubernetes|^\/(var\/lib\/kubelet|usr\/lib\/modules)$/.test(path),
    );
    expect(left).toEqual(['/opt/cni', '/opt/cni/bin', '/opt/cni/bin/mine']);
    expect(await cluster.isLabelledEdge(edge)).toBe(false);

    await edge.sh(`ln -s /opt/rig/node ${STICK}; ctr --namespace k8s.io images remove ${cluster.rig.images.nodejs}`);
    // The host is blank again, and so stands for the new box of the on-call page.
    const [forget, invite, verify] = stepsOf('failures.md', 'Replace a box', { NODE: edge.name });
    await cluster.follow(forget);
    const { joinCommand } = (await cluster.follow(invite))!.json;
    succeeded(await on(edge, ...joinCommand.split(' ').slice(1), `--artifacts=${STICK}`));
    await cluster.waitUntilWorking(edge, 'hub');
    await waitFor('the new box to pass', () => cluster.follow(verify));
    expect((await cluster.run('revert')).states['edge-1']).toBe('reverted');
    await cluster.waitUntilWorking(edge, 'direct');
    await cluster.rig.getJson('/apis/apps/v1/namespaces/kube-flannel/daemonsets/kube-flannel-ds');
  });

  test('join registers a host again whose Node was deleted', async () => {
    await cluster.rig.kubectl('delete', 'node', 'edge-1');
    succeeded(await on(edge, ...joinArgs, '--node-type=cloud'));
    expect(await cluster.isReady(edge)).toBe(true);
  });

  test("reset removes what kubeadm put in certificatesDir, and not its owner's files", async () => {
    succeeded(await on(edge, 'reset', '-f'));
    await edge.sh(`mkdir -p /srv/pki; echo mine >/srv/pki/mine; cat >${STICK}/pki.yaml`, {
      input: 'masterConfiguration: { certificatesDir: /srv/pki, networking: { podSubnet: 10.9.0.0/16 } }',
    });
    // With no kubelet there is no API server, so init fails as soon as kubeadm has written its files.
    const skipped = `preflight etcd control-plane kubelet-start wait-control-plane upload-config upload-certs
      mark-control-plane bootstrap-token kubelet-finalize addon show-join-command`;
    const failed = await on(
      edge,
      'init',
      `--cfg=${STICK}/pki.yaml`,
      `--artifacts=${STICK}`,
      `--skip-phases=${skipped}`,
    );
    expect([failed.json.error.code, await edge.sh('ls /srv/pki')]).toEqual([
      'Unreachable',
      expect.stringContaining('ca.key'),
    ]);
    succeeded(await on(edge, 'reset', '-f'));
    expect(await edge.sh('ls /srv/pki')).toBe('mine\n');
  });
});
