import type { Json } from '../control-plane/index.js';
import type { Host } from '../kubeadm/index.js';
import { waitFor } from '../wait.js';

const OWN_PLUGINS = '/opt/yurtctl/cni';
export const OWN_HOST_LOCAL = `${OWN_PLUGINS}/host-local`;
const ADDRESS_RECORDS = '/var/lib/yurtctl/site/addresses';
const LOCK = '/run/yurtctl-addresses.lock';
const STORE = '/run/trial-network';
const RANGES = [[{ subnet: '192.0.2.0/29' }], [{ subnet: '2001:db8::/120' }]];

/** Five IPv4 addresses, which a converted host gives out as it does to pods. A pod is named by one hex digit. */
export class TrialNetwork {
  private constructor(private readonly host: Host) {}

  /** The service would forget pods that the kubelet does not know. */
  static async open(host: Host): Promise<TrialNetwork> {
    await host.sh('systemctl stop yurtctl-site');
    return new TrialNetwork(host);
  }

  /** As a power cut leaves a pod. Where host-local's store has outlasted it, a sandbox that is gone has the addresses. */
  async remember(pod: string, addresses: string, { isAllocated = false } = {}): Promise<void> {
    await this.host.sh(`echo 'earlier-boot ${pod}-before ${addresses} ' >${ADDRESS_RECORDS}/${pod}`);
    if (isAllocated) await this.ask('ADD', pod, `${pod}-before`, { args: { cni: { ips: addresses.split(' ') } } });
  }

  /** As a power cut leaves the files of addresses that were given out just before it. */
  async tearStore(): Promise<void> {
    await this.host.sh(`cd ${STORE}/trial; truncate --size=0 [12]*; truncate --size=64 2*`);
  }

  async add(pod: string): Promise<string[]> {
    return JSON.parse(await this.ask('ADD', pod)).ips.map(({ address }: Json) => address.split('/')[0]);
  }

  /** Beside a pod that is slow to get its old address, and so holds the lock until this one has its own. */
  async addBesideSlowPod(pod: string): Promise<string[]> {
    await this.host.sh(`systemd-run --unit=slow-pod sh -c 'exec 9>>${LOCK}; flock --shared 9; exec sleep infinity'`);
    try {
      await waitFor('the lock to be held', () => this.host.sh(`! flock --nonblock ${LOCK} true`));
      return await this.add(pod);
    } finally {
      await this.host.sh('systemctl stop slow-pod');
    }
  }

  async remove(pod: string): Promise<void> {
    await this.ask('DEL', pod);
  }

  /** The sandbox that has each allocated address. */
  async holders(): Promise<string[]> {
    const files = await this.host.sh(
      `for file in ${STORE}/trial/[12]*; do awk 'FNR == 1' $file | grep . || echo nobody; done`,
    );
    return files.trim().split(/\s+/).sort();
  }

  async close(): Promise<void> {
    await this.host.sh(`rm -rf ${STORE} ${ADDRESS_RECORDS}/?; systemctl start yurtctl-site`);
  }

  private ask(command: string, pod: string, sandbox = pod, more = {}): Promise<string> {
    const ipam = { type: 'host-local', dataDir: STORE, ranges: RANGES };
    const env = `CNI_COMMAND=${command} CNI_CONTAINERID=${sandbox} CNI_NETNS=/none CNI_IFNAME=eth0 \
      CNI_PATH=${OWN_PLUGINS}:/usr/lib/cni CNI_ARGS='IgnoreUnknown=1;K8S_POD_UID=${pod}'`;
    const input = JSON.stringify({ cniVersion: '0.3.1', name: 'trial', ipam, ...more });
    return this.host.sh(`${env} ${OWN_HOST_LOCAL}`, { input });
  }
}
