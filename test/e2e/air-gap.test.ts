import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { cp, readFile, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { load } from 'js-yaml';
import type { Json } from '../support/control-plane/index.js';
import { differingPaths, EdgeCluster, HUB_IMAGE, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { buildExecutable } from '../support/executable.js';
import { cniConfig } from '../support/kubeadm/host-disk.js';
import type { Host } from '../support/kubeadm/index.js';
import { prepareInit } from '../support/kubeadm/kubeadm.js';
import { mustRun } from '../support/run.js';
import { ACCOUNT, publish, REGISTRY, startRegistries } from '../support/site/private-registry.js';
import { waitFor } from '../support/wait.js';
import { ROOT, succeeded, withJson } from '../support/yurtctl.js';

// The rig mounts each host's `settings` folder here.
const STICK = '/run/rig/settings';
const CTR = 'ctr --namespace k8s.io images';

/** The shell blocks under a heading of the page. */
async function blocksOf(heading: string): Promise<string[]> {
  const page = await readFile(`${ROOT}docs/install.md`, 'utf8');
  const section = page.split('\n## ').find((text) => text.startsWith(`${heading}\n`))!;
  return [...section.matchAll(/```sh\n([^]*?)```/g)].map(([, block]) => block);
}

// The hosts have no Node.js on their PATH, and no image. Each test goes on from where the one before it left them.
describe(`the executable, by the page on air gaps, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let controlPlane: Host, edge: Host;
  let desk: string, env: Record<string, string>;
  let hubDigest: string, nodejsDigest: string, joinArgs: string[];

  const atDesk = async (script: string) =>
    succeeded(await cluster.rig.run('sh', ['-ec', script], { cwd: desk, env })).stdout;
  const onHost = (host: Host, script: string) =>
    host.sh(`cd ${STICK}; PATH=$PATH:${STICK}:/opt/bin REGISTRY=${REGISTRY} ACCOUNT=${ACCOUNT}
      export KUBECONFIG=/etc/kubernetes/admin.conf\n${script}`);
  const yurtctlOn = async (host: Host, ...args: string[]) =>
    withJson(await host.exec('env', ['KUBECONFIG=/etc/kubernetes/admin.conf', `${STICK}/yurtctl`, ...args, '-o=json']));
  const carry = (host: Host, ...files: string[]) =>
    Promise.all(files.map((file) => cp(join(desk, file), join(host.dir, 'settings', file))));
  const givePassword = async (host: Host) => onHost(host, (await blocksOf('A new cluster'))[1]);
  const takePassword = (host: Host) =>
    host.sh(`sed -i '/registry.configs/,$d' /etc/containerd/config.toml; systemctl restart containerd`);

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['edge-1'], { isBlank: true });
    const { rig } = cluster;
    [controlPlane, edge] = rig.hosts;
    desk = join(rig.sandbox.dir, 'desk');
    env = { ...(await startRegistries(rig, desk)), PATH: `${desk}:${process.env.PATH}` };
    await buildExecutable(desk, '--url=https://example.test/v1/');
    await symlink(join(rig.sandbox.dir, 'kubernetes'), join(desk, 'artifacts'));

    const [init, settings, kubelet, proxy]: Json[] = await prepareInit(controlPlane, rig.versions!);
    const documents = [
      { ...init, nodeRegistration: {} },
      { ...settings, imageRepository: `${REGISTRY}/edge` },
      kubelet,
      proxy,
    ];
    await writeFile(
      join(desk, 'cluster.yaml'),
      documents.map((document) => `---\n${JSON.stringify(document)}\n`).join(''),
    );

    const present = (await controlPlane.sh(`${CTR} list --quiet`)).split('\n');
    const { images } = JSON.parse(
      await atDesk('yurtctl images --init --cfg cluster.yaml --artifacts artifacts -o json'),
    );
    for (const { image, source = image } of images) {
      const name = source.startsWith('registry.k8s.io/')
        ? source
        : `docker.io/${source.includes('/') ? '' : 'library/'}${source}`;
      // CoreDNS and flannel are copied, and not run.
      const digest = await publish(rig, name, present.includes(name) ? name : rig.images.busybox);
      if (name === HUB_IMAGE) hubDigest = digest;
      if (name === rig.images.nodejs) nodejsDigest = digest;
    }
    for (const [number, host] of rig.hosts.entries()) {
      await carry(host, 'yurtctl', 'ca.crt', 'password', 'cluster.yaml');
      await host.sh(
        `cd ${STICK}; ln -s /opt/k8s/kubeadm /opt/k8s/kubelet /opt/k8s/kubectl .
        tar -czf cni-plugins-linux-$(dpkg --print-architecture)-v1.tgz -C /usr/lib/cni bridge host-local loopback portmap
        ${CTR} list --quiet | xargs ${CTR} remove --sync
        sed -i 's|registry.k8s.io/pause|${REGISTRY}/edge/pause|' /etc/containerd/config.toml
        mkdir -p /etc/cni/net.d /usr/lib/modules; cat >/etc/cni/net.d/10-bridge.conflist`,
        { input: cniConfig(number) },
      );
    }
  });
  afterAll(() => cluster?.stop());

  test('the release has true sums, a krew manifest and an SBOM, and its program is a kubectl plugin', async () => {
    await mustRun('sha256sum', ['--check', 'SHA256SUMS'], { cwd: desk });
    const [{ uri, sha256, bin }] = (load(await readFile(join(desk, 'yurt.yaml'), 'utf8')) as Json).spec.platforms;
    expect(await atDesk('cat SHA256SUMS')).toContain(`${sha256}  ${uri.replace('https://example.test/v1/', '')}\n`);
    const { components } = JSON.parse(await readFile(join(desk, 'yurtctl.cdx.json'), 'utf8'));
    const names = components.map(({ name }: Json) => name);
    expect([['node', 'yargs', 'handlebars'].every((name) => names.includes(name)), names.includes('jest')]).toEqual([
      true,
      false,
    ]);
    expect(await atDesk(`ln -s ${bin} kubectl-yurt; artifacts/kubectl yurt logs --help`)).toContain(
      'Usage: kubectl yurt logs',
    );
    expect(await atDesk('yurtctl manifests -t')).toBe(
      await atDesk(`${process.execPath} ${ROOT}bin/yurtctl.js manifests -t`),
    );
  });

  test('init and join work from the registry alone, with a read-only /usr', async () => {
    const [[outside], [fill], [trust], [listAll]] = await Promise.all(
      ['Where there is internet', 'Fill the registry', 'On each host', 'A new cluster'].map(blocksOf),
    );
    await atDesk(outside);
    await atDesk(listAll);
    // The manager's image is left behind, for the next test.
    await atDesk(`mv images/yurt-manager* .; ${fill}`);
    for (const host of cluster.rig.hosts) {
      await onHost(host, `${trust}\n! command -v node; mount --bind -o ro /usr /usr`);
      await givePassword(host);
    }
    const { json } = succeeded(
      await yurtctlOn(controlPlane, 'init', `--cfg=${STICK}/cluster.yaml`, `--artifacts=${STICK}`, '--cni=none'),
    );
    joinArgs = [...json.joinCommand.split(' ').slice(1, -2), `--artifacts=${STICK}`];
    succeeded(await yurtctlOn(edge, ...joinArgs, '--node-type=cloud'));
    await cluster.readyPods('k8s-app=kube-proxy', 2);
    expect(await edge.sh('ls /opt/bin')).toBe('kubeadm\nkubectl\nkubelet\n');
  });

  test('a missing image is found before anything is changed, and then the page converts the cluster', async () => {
    const [convert] = await blocksOf('Convert');
    await Promise.all(cluster.rig.hosts.map(takePassword));
    await carry(controlPlane, 'fleet.yaml', 'auth.json');
    await waitFor('the API server', () => cluster.rig.kubectl('get', 'nodes'));
    const marks = () => cluster.rig.kubectl('get', 'nodes,crds', '-o', 'jsonpath={.items[*].metadata.labels}');
    const before = await marks();
    await expect(onHost(controlPlane, convert)).rejects.toThrow(/cannot pull a component's image.*yurt-manager/);
    expect(await marks()).toBe(before);

    await atDesk(`mv yurt-manager* images; ${(await blocksOf('Fill the registry'))[0]}`);
    await onHost(controlPlane, `kubectl -n kube-system delete secret registry\n${convert}`);
    expect([await cluster.isLabelledEdge(edge), await cluster.kubeletPeers(edge)]).toEqual([true, ['10277']]);
  });

  test('a hub that is pinned by its digest is copied and run, and passes a drill', async () => {
    const pinned = `${REGISTRY}/edge/yurthub:v1.7.0@${hubDigest}`;
    await atDesk(`sed -i 's|^settings:|&\\n  yurthub-image: ${pinned}|' fleet.yaml
      ${(await blocksOf('Where there is internet'))[0].split('END\n').at(-1)}\n${(await blocksOf('Fill the registry'))[0]}`);
    await carry(controlPlane, 'fleet.yaml');
    succeeded(await yurtctlOn(controlPlane, 'convert', `--filename=${STICK}/fleet.yaml`));
    expect((await yurtctlOn(controlPlane, 'get', 'nodes', 'edge-1')).json.hubImage).toBe(pinned);
    const drill = await yurtctlOn(controlPlane, 'drill', '--edge-nodes=edge-1', '--duration=30s', '--yes');
    expect(succeeded(drill).states).toEqual({ 'edge-1': 'passed' });
  });

  test("join takes the hub and Node.js with the runtime's password, and without that leaves the host untouched; revert undoes all", async () => {
    succeeded(await yurtctlOn(edge, 'reset', '--force'));
    await edge.sh(
      `${CTR} list | grep -F -e ${hubDigest} -e ${nodejsDigest} | cut -d ' ' -f 1 | xargs ${CTR} remove --sync`,
    );
    const blank = await edge.snapshotFiles();
    const { code, json } = await yurtctlOn(edge, ...joinArgs);
    expect([code, json.error.message]).toEqual([2, expect.stringMatching(/cannot pull .*(401|no basic auth)/)]);
    expect(differingPaths(blank, await edge.snapshotFiles())).toEqual([]);

    await givePassword(edge);
    succeeded(await yurtctlOn(edge, ...joinArgs));
    expect(await cluster.kubeletPeers(edge)).toEqual(['10277']);
    expect(await edge.sh(`${CTR} list`)).toContain(nodejsDigest);
    expect(succeeded(await yurtctlOn(controlPlane, 'revert')).states['edge-1']).toBe('reverted');
    expect(await cluster.kubeletPeers(edge)).toEqual(['6443']);
  });
});
