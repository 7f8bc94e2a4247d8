import { expect, test } from '@jest/globals';
import { readPodRanges } from '../../src/components/site-agent/pod-ranges.js';
import type { Json } from '../support/control-plane/index.js';

const NODES = [{ name: 'a', podRanges: ['10.244.1.0/24', 'fd00:0:0:1::/64'] }];
const KUBEADM = { 'kubeadm-config': { ClusterConfiguration: 'networking: { podSubnet: 10.244.0.0/16 }' } };
const manager = (ranges: string) => ({ spec: { containers: [{ command: ['kcm', `--cluster-cidr=${ranges}`] }] } });
const dnsAt = (podIP: string) => ({ spec: { nodeName: 'a' }, status: { phase: 'Running', podIP } });

function readerOf({ configMaps = {}, daemonSets = [], managers = [], dns = [] }: Json): Json {
  return {
    find: async (path: string) => ({ data: configMaps[path.split('/').at(-1)!] }),
    async list(path: string, { labelSelector = '' }: Json, slim: (object: Json) => unknown) {
      const pods = labelSelector.includes('kube-dns') ? dns : managers;
      return {
        items: (path.endsWith('pods') ? pods : daemonSets.map((name: string) => ({ metadata: { name } }))).map(slim),
      };
    },
  };
}

test.each<[string, Json, string[]]>([
  [
    "the controller manager's",
    { managers: [manager('10.244.0.0/15,fd00::/48')], configMaps: KUBEADM },
    ['10.244.0.0/15', 'fd00::/48'],
  ],
  [
    "kubeadm's",
    { configMaps: KUBEADM, daemonSets: ['kube-flannel-ds'], dns: [dnsAt('10.244.1.7')] },
    ['10.244.0.0/16'],
  ],
  [
    "kube-proxy's",
    { configMaps: { 'kube-proxy': { 'config.conf': 'clusterCIDR: 10.244.0.0/17' } } },
    ['10.244.0.0/17'],
  ],
  ['none where nothing says', { configMaps: { 'kube-proxy': { 'config.conf': 'a: [' } } }, []],
  ['none that holds no Node', { managers: [manager('192.168.0.0/16')] }, []],
  ["none with Calico's IPAM", { configMaps: KUBEADM, daemonSets: ['calico-node'] }, []],
  [
    "none with Cilium's pool",
    { configMaps: { ...KUBEADM, 'cilium-config': { ipam: 'cluster-pool' } }, daemonSets: ['cilium'] },
    [],
  ],
  [
    "kubeadm's where Cilium uses podCIDRs",
    { configMaps: { ...KUBEADM, 'cilium-config': { ipam: 'kubernetes' } }, daemonSets: ['cilium'] },
    ['10.244.0.0/16'],
  ],
  ["none where a pod is outside its Node's range", { configMaps: KUBEADM, dns: [dnsAt('10.244.9.7')] }, []],
])('the pod ranges are %s', async (_, cluster, expected) => {
  expect(await readPodRanges(readerOf(cluster), NODES as Json)).toEqual(expected);
});

test('there are none where no Node has a podCIDR', async () => {
  expect(await readPodRanges(readerOf({ configMaps: KUBEADM }), [{ name: 'a', podRanges: [] }] as Json)).toEqual([]);
});
