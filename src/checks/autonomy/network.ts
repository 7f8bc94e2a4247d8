import { commandForNodes } from '../../cluster/nodes/repairs.js';
import { nodesOf } from '../../cluster/pods/pods.js';
import { groupBy } from '../../collections.js';
import { readHubConfig } from '../../components/hub/config.js';
import { NETWORK_AGENTS, unsafeBesideCalico } from '../../components/hub/network-agents.js';
import { nodesWith } from '../../components/site-features.js';
import { type Check, type Finding, findingForNodes } from '../../findings/check.js';
import type { KubeReader } from '../../kube/client.js';
import { objectPath } from '../../kube/paths.js';
import type { ConfigMap } from '../../kube/types.js';
import { NAMESPACE } from '../../releases/keys.js';
import { agentsIn, uncachedAmong } from '../../settings/cache-agents.js';
import type { FleetCheckInput } from '../input.js';
import { CALICO_NEEDS_CLOUD, type NetworkPod, SERVER_VARIABLE } from './network-pods.js';

export const networkCheck: Check<FleetCheckInput> = {
  name: 'autonomy-network',
  title: 'kube-proxy, flannel, Cilium and Calico, if there, could start offline',
  problem: "the network's agents could not start offline",
  async test(input) {
    const config = await readHubConfig(input.reader, input.settings.hubNamespace);
    const cached = agentsIn(config?.data?.cache_agents);
    const byDaemonSet = groupBy((await input.pods).network, ({ ownerName = '' }) => ownerName);
    const findings = byDaemonSet.map(async ([daemonSet, pods]) => [
      ...cacheFindings(input, daemonSet, pods, cached),
      ...(await bypassFindings(input, daemonSet, pods)),
      ...Object.entries(CALICO_NEEDS_CLOUD).map(([variable, finding]) =>
        findingForNodes(nodesOf(pods.filter(({ variables }) => variables?.includes(variable))), {
          severity: 'error',
          ...finding,
        }),
      ),
      findingForNodes(daemonSet === 'cilium' ? nodesOf(pods) : [], {
        severity: 'warning',
        message: 'Cilium has not been tested through an offline reboot',
        remedy: 'Try one site with `yurtctl drill` before you rely on it.',
      }),
    ]);
    return (await Promise.all(findings)).flat();
  },
};

function cacheFindings(
  { settings, repairCommand }: FleetCheckInput,
  daemonSet: string,
  pods: readonly NetworkPod[],
  cached: readonly string[],
): (Finding | undefined)[] {
  const unsafe = daemonSet === 'calico-node' ? unsafeBesideCalico(cached) : [];
  const needed = NETWORK_AGENTS.get(daemonSet) ?? [];
  const wanted = [...new Set([...settings.cacheAgents, ...cached, ...needed])].filter((one) => !unsafe.includes(one));
  const command = repairCommand('--cache-agents', wanted.join());
  return [
    findingForNodes(uncachedAmong(needed, cached.join()).length > 0 ? nodesOf(pods) : [], {
      severity: 'error',
      message: `the hub does not cache what ${daemonSet} reads, so pods get no network after an offline reboot`,
      remedy: 'Add its User-Agents:',
      command,
    }),
    findingForNodes(unsafe.length > 0 ? nodesOf(pods) : [], {
      severity: 'error',
      message: `the hub caches for ${unsafe.join(' and ')}, so offline Calico could give two pods one address`,
      remedy: 'Name each User-Agent that needs the cache:',
      command,
    }),
  ];
}

async function bypassFindings(
  input: FleetCheckInput,
  daemonSet: string,
  pods: readonly NetworkPod[],
): Promise<(Finding | undefined)[]> {
  const privateHubs = new Set(nodesWith(input, 'privateHub').map(({ name }) => name));
  const since = new Map(input.edgeNodes.map(({ name, record }) => [name, record.since]));
  const isCalico = NETWORK_AGENTS.get(daemonSet)?.includes('calico-node');
  const isSetForAll = isCalico && (await hasCalicoEndpoint(input.reader));
  const namesServer = ({ variables, node }: NetworkPod): boolean =>
    privateHubs.has(node) && (isSetForAll === true || variables?.includes(SERVER_VARIABLE) === true);
  return [
    findingForNodes(nodesOf(pods.filter(namesServer)), {
      severity: 'error',
      message: `${daemonSet} sets ${SERVER_VARIABLE} itself, and so bypasses the private hub`,
      remedy: isSetForAll
        ? `Delete ConfigMap ${NAMESPACE}/kubernetes-services-endpoint. Calico then needs kube-proxy, and cannot use eBPF.`
        : 'Take that variable out, or convert with --no-private-hub, which lets every pod use the hub.',
    }),
    findingForNodes(
      nodesOf(pods.filter(({ started, node }) => started && started.first < (since.get(node) ?? 0))),
      {
        severity: 'error',
        message: `${daemonSet} started before the conversion, and so bypasses the hub`,
        remedy: 'Restart the system pods that started too early, and no others:',
      },
      commandForNodes('convert', '--restart-pods', 'system'),
    ),
  ];
}

/** Calico's manifests take the API server's address from this ConfigMap, where it exists. */
async function hasCalicoEndpoint(reader: KubeReader): Promise<boolean> {
  const ref = { apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE, name: 'kubernetes-services-endpoint' };
  return (await reader.find<ConfigMap>(objectPath(ref)))?.data?.[SERVER_VARIABLE] !== undefined;
}
