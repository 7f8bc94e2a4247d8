// Two real registries on the cluster's switch: one that stands for the internet, and one with TLS and a password.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { registryProgram } from '../binaries/debian.js';
import type { KubeadmCluster } from '../kubeadm/index.js';
import { mustRun } from '../run.js';
import { waitFor } from '../wait.js';
import { succeeded } from '../yurtctl.js';

export const REGISTRY = '10.77.0.1:5000';
export const [ACCOUNT, PASSWORD] = ['ann', 'p@ss "word"$1'];
// On the switch's loopback, which no host can reach.
const INTERNET = '127.0.0.1:5001';

/** Leaves `ca.crt` and `password` in the folder. Gives the variables under which skopeo takes the first for the internet. */
export async function startRegistries(rig: KubeadmCluster, dir: string): Promise<Record<string, string>> {
  await mkdir(dir, { recursive: true });
  const script = `key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    openssl req -x509 $key -keyout ca.key -out ca.crt -subj /CN=private-ca
    openssl req -x509 $key -keyout tls.key -out tls.crt -subj /CN=registry -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:10.77.0.1
    cat >password
    perl -e 'print "${ACCOUNT}:", crypt(<STDIN>, q($2b$04$) . "a" x 22)' <password >htpasswd`;
  await mustRun('sh', ['-ec', script], { cwd: dir, input: PASSWORD });
  const tls = { certificate: join(dir, 'tls.crt'), key: join(dir, 'tls.key') };
  const configs = {
    internet: { http: { addr: INTERNET } },
    inside: { http: { addr: REGISTRY, tls }, auth: { htpasswd: { realm: 'inside', path: join(dir, 'htpasswd') } } },
  };
  const program = await registryProgram();
  for (const [name, config] of Object.entries(configs)) {
    const [file, storage] = [join(dir, `${name}.json`), { filesystem: { rootdirectory: join(dir, name) } }];
    await writeFile(file, JSON.stringify({ version: '0.1', log: { level: 'error' }, storage, ...config }));
    // It ends with the cluster.
    void rig.run(program, ['serve', file]);
    await waitFor(
      `the registry ${name}`,
      async () => (await rig.run('bash', ['-c', `: </dev/tcp/${config.http.addr.replace(':', '/')}`])).code === 0,
    );
  }
  const redirects = ['docker.io', 'registry.k8s.io'].map(
    (name) => `[[registry]]\nprefix = "${name}"\nlocation = "${INTERNET}/${name}"\ninsecure = true\n`,
  );
  await mkdir(join(dir, '.config/containers'), { recursive: true });
  await writeFile(join(dir, '.config/containers/registries.conf'), redirects.join(''));
  return { HOME: dir, REGISTRY, ACCOUNT };
}

/** Puts an image of the control plane on the internet, and gives its digest there. */
export async function publish(rig: KubeadmCluster, name: string, from = name): Promise<string> {
  await rig.controlPlane.sh(`ctr --namespace k8s.io images export /run/rig/settings/image.tar ${from}`);
  const source = `docker-archive:${join(rig.controlPlane.dir, 'settings/image.tar')}`;
  const flags = ['--quiet', '--dest-tls-verify=false', '--dest-compress-level=1', '--dest-compress-format=gzip'];
  const digestFile = join(rig.sandbox.dir, 'digest');
  succeeded(
    await rig.run('skopeo', ['copy', ...flags, `--digestfile=${digestFile}`, source, `docker://${INTERNET}/${name}`]),
  );
  return readFile(digestFile, 'utf8');
}
