import { parseJson } from '../../stored.js';
import { addressesIn, type AddressRecords } from '../addresses/records.js';
import { isInRange } from '../network.js';
import { namesIn } from '../processes.js';
import { readText } from '../system.js';
import { CALICO_NODE } from './plugin.js';

const CACHED_BLOCKS = `${CALICO_NODE}/ipamblocks.v1.crd.projectcalico.org`;

interface Block {
  spec: {
    cidr: string;
    /** For each address of the block, an index into `attributes`, or null where it is free. */
    allocations: (number | null)[];
    attributes: { secondary?: { namespace?: string; pod?: string } }[] | null;
  };
}

export interface IpamLinks {
  /** Runs the real calico-ipam. Returns its output, or undefined if it fails. */
  callPlugin: (command: 'ADD' | 'DEL', sandbox: string) => string | undefined;
  isOnline: boolean;
  records: Pick<AddressRecords, 'of' | 'all' | 'forget' | 'markEnded'>;
  /** The hub's cache folder. */
  cache: string;
}

/**
 * Runs in front of calico-ipam, which needs the API server to allocate or release an address. Offline, a pod keeps the
 * allocation that it has, and a pod that has none gets none. Returns undefined to leave the request to calico-ipam.
 */
export function answerIpam(
  { config, env }: { config: string; env: Readonly<Record<string, string | undefined>> },
  { callPlugin, isOnline, records, cache }: IpamLinks,
): string | undefined {
  const { CNI_COMMAND: command, CNI_CONTAINERID: sandbox = '', CNI_ARGS: args = '', CNI_IFNAME: link } = env;
  const argument = (name: string): string => new RegExp(`(?:^|;)${name}=([^;]*)`).exec(args)?.[1] ?? '';
  const uid = argument('K8S_POD_UID');
  if (!/^[0-9a-f-]+$/.test(uid) || link !== 'eth0') return undefined;
  const record = records.of(uid);

  if (command === 'DEL') {
    // containerd deletes a former sandbox again as it removes it, and the pod may still use that sandbox's allocation.
    if (record && !record.isOld && record.sandbox !== sandbox) return '{}';
    // The record is dropped first, since a release may take effect though its response is lost.
    if (isOnline && record) records.forget(uid);
    if (isOnline) return undefined;
    if (record?.sandbox === sandbox) records.markEnded(record);
    return '{}';
  }

  if (isOnline) {
    const inUse = records.all().flatMap((other) => (other.isOld || other.uid === uid ? [] : other.addresses));
    return argument('IP') ? undefined : allocateBeside(inUse, sandbox, callPlugin);
  }
  const pod = `${argument('K8S_POD_NAMESPACE')}/${argument('K8S_POD_NAME')}`;
  if (!record?.isOld || !record.addresses.every((address) => holderOf(address, cache) === pod)) return undefined;
  const ips = record.addresses.map((address) =>
    address.includes(':') ? { version: '6', address: `${address}/128` } : { version: '4', address: `${address}/32` },
  );
  return JSON.stringify({ cniVersion: (JSON.parse(config) as { cniVersion?: string }).cniVersion, ips });
}

/**
 * Calico frees the address of a pod that was deleted during an outage, while that pod still runs here. Such an address
 * stays allocated, and the next is asked for under another handle. calico-kube-controllers frees what no pod has.
 */
function allocateBeside(inUse: readonly string[], sandbox: string, call: IpamLinks['callPlugin']): string | undefined {
  for (let count = 0; ; count++) {
    const answer = call('ADD', count === 0 ? sandbox : `${sandbox}-${count}`);
    if (!addressesIn(parseJson(answer)).some((address) => inUse.includes(address))) return answer;
  }
}

/** The NAMESPACE/NAME of the pod to which Calico had allocated the address as of Felix's last update. */
function holderOf(address: string, cache: string): string | undefined {
  const folder = `${cache}/${CACHED_BLOCKS}`;
  for (const name of namesIn(folder)) {
    const spec = (parseJson(readText(`${folder}/${name}`)) as Block | undefined)?.spec;
    if (!spec || !isInRange(address, spec.cidr)) continue;
    const index = spec.allocations[lastTwoBytes(address) % spec.allocations.length];
    const { namespace = '', pod = '' } = spec.attributes?.[index ?? -1]?.secondary ?? {};
    return `${namespace}/${pod}`;
  }
  return undefined;
}

/** A block is aligned to its size, which is at most 4,096 addresses. */
function lastTwoBytes(address: string): number {
  if (address.includes(':')) return parseInt(address.split(':').at(-1) || '0', 16);
  const [, , third = 0, fourth = 0] = address.split('.').map(Number);
  return third * 256 + fourth;
}
