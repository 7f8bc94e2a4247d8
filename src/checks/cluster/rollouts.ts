import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { hostsOf } from '../../cluster/objects/daemon-pods.js';
import { appliedHashOf } from '../../cluster/objects/objects.js';
import { groupBy } from '../../collections.js';
import { workloadApis } from '../../components/manager/workload-apis.js';
import { patchToOnDelete, rolloutCommandFor } from '../../engine/objects/named-workload.js';
import type { Check, Finding } from '../../findings/check.js';
import { describeRef } from '../../kube/paths.js';
import type { DaemonSet, Manifest, ObjectRef } from '../../kube/types.js';
import { UPDATE_STRATEGY } from '../../releases/keys.js';
import { quoted, shortList } from '../../text.js';
import type { FleetCheckInput } from '../input.js';

export const rolloutsCheck: Check<FleetCheckInput> = {
  name: 'rollouts',
  title: "no dark site would stall a DaemonSet's update",
  problem: "a dark site can stall some DaemonSets' updates",
  async test(input) {
    const ifOthers = (daemonSet: DaemonSet): DaemonSet | undefined =>
      appliedHashOf(daemonSet) === undefined ? daemonSet : undefined;
    const { items } = await input.reader.list('/apis/apps/v1/daemonsets', {}, ifOthers);
    return items.map((daemonSet) =>
      daemonSet.spec?.updateStrategy?.type === 'OnDelete'
        ? whyNeverUpdated(daemonSet, input)
        : whyStalling(daemonSet, input),
    );
  },
};

const refOfDaemonSet = ({ metadata: { namespace, name } }: DaemonSet): Omit<ObjectRef, 'apiVersion'> => ({
  kind: 'DaemonSet',
  namespace,
  name,
});

/** The DaemonSet controller counts an offline node's pod as unavailable, and replaces no other while too many are. */
function whyStalling(daemonSet: DaemonSet, { allNodes, nodes, poolOf }: FleetCheckInput): Finding | undefined {
  const { spec, status } = daemonSet;
  const { maxUnavailable = 1, maxSurge = 0 } = spec?.updateStrategy?.rollingUpdate ?? {};
  const desired = status?.desiredNumberScheduled ?? 0;
  const scaled = (limit: string | number): number =>
    typeof limit === 'number' ? limit : Math.ceil((parseInt(limit) * desired) / 100);
  const atOnce = Math.max(scaled(maxUnavailable), scaled(maxSurge), 1);
  const hosts = hostsOf(daemonSet as Manifest, allNodes).filter(({ name }) => poolOf.has(name));
  const largestSite = groupBy(hosts, ({ name }) => poolOf.get(name) ?? '').reduce(
    (most, [, { length }]) => Math.max(most, length),
    0,
  );
  const dark = hosts.filter(({ ready }) => !ready).map(({ name }) => name);
  const isStalled = dark.length >= atOnce && (status?.updatedNumberScheduled ?? 0) < desired && dark.length < desired;
  const wouldStall = Math.max(largestSite, dark.length) >= atOnce && hosts.length > atOnce;
  const selected = new Set<NodeInfo>(nodes);
  if (!(isStalled || wouldStall) || !hosts.some((host) => selected.has(host))) return undefined;
  const ref = refOfDaemonSet(daemonSet);
  return {
    severity: 'warning',
    message: isStalled
      ? `the update of ${describeRef(ref)} is stalled by nodes that are offline: ${shortList(dark)}`
      : `an update of ${describeRef(ref)} would stall at a dark site, and restart its pods at any hour`,
    remedy: `Release it with \`${rolloutCommandFor(ref)}\`. For that, give it the strategy OnDelete, in its manifest too:`,
    command: patchToOnDelete(ref),
  };
}

function whyNeverUpdated(daemonSet: DaemonSet, { inventory, repairCommand }: FleetCheckInput): Finding | undefined {
  const strategy = daemonSet.metadata.annotations?.[UPDATE_STRATEGY];
  const isManagerOurs = inventory.objects.some(({ kind, name }) => kind === 'Deployment' && name === 'yurt-manager');
  if (strategy === undefined || !isManagerOurs || workloadApis.isWanted?.(inventory.settings)) return undefined;
  return {
    severity: 'warning',
    message: `${describeRef(refOfDaemonSet(daemonSet))} asks for the update strategy ${quoted(strategy)}, which nothing here carries out`,
    remedy: 'Install its controller:',
    command: repairCommand('--enable-app-manager'),
  };
}
