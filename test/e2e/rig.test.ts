import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { startKubeadmCluster, type Host, type KubeadmCluster } from '../support/kubeadm/index.js';
import { mustRun } from '../support/run.js';
import { waitFor } from '../support/wait.js';

// As long as a node's name can be.
const WORKER = ['a', 'b', 'c', 'd']
  .map((letter) => letter.repeat(63))
  .join('.')
  .slice(0, 253);

/** Notes what a running cluster holds on this machine, and gives a function that lists what is still there. */
async function watchTraces(dir: string): Promise<() => Promise<string[]>> {
  const read = async (file: string) => (await readFile(`${dir}/${file}`, 'utf8')).trim();
  const paths = [dir, ...(await read('cgroups')).split('\n'), `/proc/${await read('sandbox.pid')}`];
  return async () => {
    const lines = (await mustRun('ps', ['-eww', '-o', 'args'])) + (await readFile('/proc/self/mounts', 'utf8'));
    return [...paths.filter(existsSync), ...lines.split('\n').filter((line) => line.includes(dir))];
  };
}

describe('a kubeadm cluster', () => {
  let cluster: KubeadmCluster;
  let worker: Host;

  const inPod = (text: string) => cluster.kubectl('exec', 'web', '--', 'sh', '-ec', text);
  const container = async () =>
    (await cluster.getJson('/api/v1/namespaces/default/pods/web')).status.containerStatuses[0];
  const curl = (from: Host, url: string) =>
    from.exec('curl', ['--fail', '--silent', '--insecure', '--max-time', '2', url]);
  const reachesApi = async () => (await curl(worker, `https://${cluster.controlPlane.address}:6443/livez`)).code === 0;
  const hubLink = async () => (await worker.exec('ip', ['-brief', 'address', 'show', 'hub-dummy0'])).stdout;

  beforeAll(async () => {
    cluster = await startKubeadmCluster({ workers: [WORKER] });
    worker = cluster.workers[0];
    const image = 'rig.invalid/renamed:1';
    await cluster.addImage(image, cluster.images.client);
    await cluster.kubectl(
      'run',
      'web',
      `--image=${image}`,
      '--',
      'sh',
      '-c',
      'echo hi >/tmp/index.html; httpd -fh /tmp',
    );
    await waitFor('the pod to run', async () => (await container()).ready);
  });

  afterAll(() => cluster?.stop());

  test('runs a pod that reaches the API Service, and audits its request', async () => {
    const reply = await inPod(`cd /var/run/secrets/kubernetes.io/serviceaccount
      curl -fsS -A rig-test --cacert ca.crt -H "Authorization: Bearer $(cat token)" https://$KUBERNETES_SERVICE_HOST/api`);
    expect(JSON.parse(reply).versions).toEqual(['v1']);

    const event = await waitFor('the audit event', async () =>
      (await cluster.auditEvents()).find(({ userAgent }) => userAgent === 'rig-test'),
    );
    expect(event).toMatchObject({
      user: { username: 'system:serviceaccount:default:default' },
      sourceIPs: [expect.stringMatching(/^10\.244\.1\./)],
      responseStatus: { code: 200 },
    });
  });

  test('serves a NodePort on another host than the pod', async () => {
    const expose = ['expose', 'pod', 'web', '--type=NodePort', '--port=80', '--output=jsonpath={..nodePort}'];
    const url = `http://${cluster.controlPlane.address}:${await cluster.kubectl(...expose)}`;
    expect(await waitFor('the NodePort', async () => (await curl(worker, url)).stdout || undefined)).toBe('hi\n');
  });

  test("keeps the hub's address on the host, where pods reach it, unless told not to", async () => {
    await worker.sh('ip link delete hub-dummy0');
    await waitFor('the link to return', async () => (await hubLink()).includes('169.254.2.1/32'));
    await worker.sh('echo hub >/run/index.html; busybox httpd -p 169.254.2.1:10268 -h /run');
    expect(await inPod('curl -fsS http://169.254.2.1:10268')).toBe('hub\n');

    await worker.setHubLink(false);
    expect(await hubLink()).toBe('');
    await worker.setHubLink(true);
    expect(await hubLink()).toContain('169.254.2.1/32');
  });

  test('shows changed content, modes and links in a snapshot', async () => {
    const before = await worker.snapshotFiles();
    await worker.sh(`echo >>/var/lib/kubelet/config.yaml; chmod 600 /etc/issue; ln -s there /usr/local/bin/here
      touch /etc/passwd /var/log/ignored`);
    const after = await worker.snapshotFiles();
    expect(Object.keys(after).filter((path) => after[path] !== before[path])).toEqual([
      '/etc/issue',
      '/usr/local/bin/here',
      '/var/lib/kubelet/config.yaml',
    ]);
  });

  test('keeps the disk and a cut link across a power cycle, but not /run', async () => {
    await worker.sh('touch /run/volatile');
    const before = await worker.snapshotFiles();
    await worker.setLink(false);
    expect(await reachesApi()).toBe(false);

    await worker.powerOff();
    expect(await worker.exec('true')).toMatchObject({ code: 125, stderr: 'the host is not running\n' });
    await worker.powerOn();
    expect(await worker.sh('ls /run')).not.toContain('volatile');
    expect(await hubLink()).toContain('169.254.2.1/32');
    expect(await reachesApi()).toBe(false);

    await worker.setLink(true);
    await waitFor('the pod to run again', async () => {
      const { ready, restartCount } = await container();
      return ready && restartCount === 1;
    });
    expect(await worker.snapshotFiles()).toEqual(before);
  });

  test('leaves nothing after stop', async () => {
    const traces = await watchTraces(cluster.sandbox.dir);
    expect(await traces()).toContain(cluster.sandbox.dir);
    await cluster.stop();
    expect(await traces()).toEqual([]);
  });
});

test('a sandbox leaves nothing after its owner is killed', async () => {
  const program = `
    const { openSandbox } = await import('${new URL('../support/kubeadm/sandbox.ts', import.meta.url)}');
    console.log((await openSandbox()).dir);
    process.stdin.resume();`;
  const owner = spawn(process.execPath, ['--import=tsx', '--input-type=module', '--eval', program]);
  try {
    const dir = String((await once(owner.stdout, 'data'))[0]).trim();
    const traces = await watchTraces(dir);
    expect(await traces()).toContain(dir);
    owner.kill('SIGKILL');
    await waitFor('every trace to go', async () => (await traces()).length === 0);
  } finally {
    owner.kill('SIGKILL');
  }
});
