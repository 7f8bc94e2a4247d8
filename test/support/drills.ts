import type { EdgeCluster } from './edge-cluster.js';
import type { Host } from './kubeadm/index.js';
import { waitFor } from './wait.js';

// For a moment at a boot, the site agent turns the silence into a refusal.
const [REFUSED, TIMED_OUT] = [7, 28];

export const isCut = async (host: Host) => (await host.sh('nft list tables')).includes('yurtctl-drill');

export const waitUntilCut = (host: Host) => waitFor(`${host.name} to be cut off`, () => isCut(host));

export const bootOf = (host: Host) => host.sh('cat /proc/sys/kernel/random/boot_id');

/** An answer of any kind counts. */
export async function reachesApi({ rig }: EdgeCluster, host: Host): Promise<boolean> {
  const url = `https://${rig.controlPlane.address}:6443/livez`;
  const { code, stderr } = await host.exec('curl', ['--silent', '--show-error', '--insecure', '--max-time', '2', url]);
  if (![0, REFUSED, TIMED_OUT].includes(code)) throw new Error(`curl exited with ${code}: ${stderr}`);
  return code === 0;
}

/** The hub's cache and the pods' addresses change with every pod. */
export async function waitUntilNothingIsLeft(cluster: EdgeCluster, host: Host, files: Record<string, string>) {
  const traces = 'nft list tables; ls /run /run/yurtctl /etc/systemd/system; systemctl list-units --all --plain';
  const hasLeft = () => host.sh(`! { ${traces}; } | grep drill`);
  await waitFor(`the drill to leave ${host.name}`, hasLeft, { timeoutMs: 180_000 });
  await cluster.waitForFiles(host, files, ['/var/lib/yurtctl/hub/cache', '/var/lib/yurtctl/site', '/var/lib/yurthub']);
}
