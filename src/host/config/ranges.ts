import { type Cidr, parseCidrs } from '../../cluster/cidr.js';
import { type Document, section } from './documents.js';
import { flagEntries } from './kubeadm.js';

// kubeadm's limits on the sizes of a cluster's ranges.

const BITS = { ipv4: 32, ipv6: 128 };
const NODE_PREFIX = { ipv4: 24, ipv6: 64 };
const MOST_NODE_BITS = 16;
const SERVICE_BITS = { least: 4, most: 20 };
// An older kubeadm has no upper limits, and picks the size of a node's IPv6 range itself.
const FIRST_STRICT_MINOR = 22;

/** Each pod range, with the prefix of the part that each node gets. */
function podRanges(cluster: Document): (Cidr & { nodePrefix: number })[] {
  const flags = new Map(flagEntries(section(cluster.controllerManager).extraArgs));
  return (parseCidrs(section(cluster.networking).podSubnet) ?? []).map((range) => {
    const given = flags.get(`node-cidr-mask-size-${range.family}`) ?? flags.get('node-cidr-mask-size');
    return { ...range, nodePrefix: Number(given ?? NODE_PREFIX[range.family]) };
  });
}

/** Returns what kubeadm 1.`minor` would refuse in the pod and service ranges of a ClusterConfiguration. */
export function rangeFaults(cluster: Document, minor: number): string[] {
  const isStrict = minor >= FIRST_STRICT_MINOR;
  const pods = podRanges(cluster).map(({ text, prefix, nodePrefix, family }) => {
    const eachNode = `each node takes a /${nodePrefix} of it`;
    if (prefix > nodePrefix && (isStrict || family === 'ipv4'))
      return `the pod range ${text} is too small: ${eachNode}, so 256 nodes need a /${nodePrefix - 8}`;
    const isTooLarge = isStrict && nodePrefix - prefix > MOST_NODE_BITS;
    return (
      isTooLarge && `the pod range ${text} is too large: ${eachNode}, so /${nodePrefix - MOST_NODE_BITS} is the most`
    );
  });
  const services = (parseCidrs(section(cluster.networking).serviceSubnet) ?? []).map(({ text, prefix, family }) => {
    const [largest, smallest] = [BITS[family] - SERVICE_BITS.most, BITS[family] - SERVICE_BITS.least];
    const isUnfit = prefix > smallest || (isStrict && prefix < largest);
    return isUnfit && `the service range ${text} must be from a /${largest} to a /${smallest}`;
  });
  return [...pods, ...services].filter((fault) => fault !== false);
}

/** Warns of a pod range that fits one node. That is no error, since some CNI plugins allocate addresses themselves. */
export function whyRoomForOneNode(cluster: Document): string | undefined {
  const range = podRanges(cluster).find(({ prefix, nodePrefix }) => prefix === nodePrefix);
  return range && `The pod range ${range.text} has room for one node. With flannel, pods on any other get no address.`;
}
