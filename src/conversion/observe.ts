import { type ControllerManager, findControllerManagers } from '../cluster/controller-managers.js';
import { readRecord } from '../cluster/nodes/conversion.js';
import { listDaemonPods } from '../cluster/objects/daemon-pods.js';
import type { ObjectStep } from '../cluster/objects/steps.js';
import { memoized } from '../collections.js';
import { findForeignManager, type ForeignManager } from '../components/manager/foreign.js';
import { permissionsCheck } from '../engine/access.js';
import type { Cluster } from '../engine/connect.js';
import { type Facts, gatherFacts } from '../engine/facts.js';
import type { Inventory } from '../engine/inventory.js';
import { reconstructInventory } from '../engine/lost-inventory.js';
import { skipped } from '../engine/nodes/node-rollout.js';
import { selectionOf } from '../engine/nodes/selection.js';
import { type MissingDaemonPods, readMissingDaemonPods } from '../engine/objects/health.js';
import type { Preflight } from '../findings/check.js';
import type { Manifest } from '../kube/types.js';
import { chooseRelease } from '../releases/index.js';
import type { NodeResult } from '../results.js';
import { abandonedInspections } from '../servant/inspection.js';
import { type JobInfo, listServantJobs } from '../servant/observed.js';
import type { PodCache, PodsByNode } from '../servant/pod-cache.js';
import { type ComponentObservation, observeComponents } from './components.js';
import { type DaemonWork, readDaemonWork } from './daemons/observe.js';
import { decide, type Decision } from './decide.js';
import type { ConvertOptions } from './options.js';
import { needsPodFacts } from './plan-node.js';
import { partitionTargets } from './targets/candidates.js';
import type { EdgeTarget } from './targets/edge-targets.js';
import { warnOfIsolation } from './targets/isolation.js';
import { judgeUnwatched } from './trial/reject.js';

/** All the input of convert's plan. It includes the settings and roles, since they decide what else is read. */
export interface ConvertObservation extends Decision, ComponentObservation {
  now: number;
  /** The inventory, stored or reconstructed, with a rejection added for any canary that has become unhealthy. */
  found?: Inventory;
  serverMinor: number;
  foreignManager?: ForeignManager;
  /** Empty unless the release replaces the node lifecycle controller. */
  controllerManagers: readonly ControllerManager[];
  /** The results for selected edge nodes that the run skips whatever is asked. */
  leftAlone: readonly NodeResult[];
  /** The selected edge nodes that are not skipped. */
  targets: readonly EdgeTarget[];
  /** The pods on each node whose plan depends on them. */
  pods: PodsByNode;
  /** The DaemonSet pods to replace on each node, selected or not. */
  daemons: ReadonlyMap<string, DaemonWork>;
  agentGaps: MissingDaemonPods;
  jobs: readonly JobInfo[];
  /** Steps that delete the ConfigMaps which killed runs left behind. */
  abandoned: readonly ObjectStep[];
}

export async function observeForConvert(
  cluster: Cluster,
  typed: ConvertOptions,
  podCache: PodCache,
  preflight: Preflight,
): Promise<ConvertObservation> {
  const { reader, version } = cluster;
  const { dryRun } = typed;
  const access = { reader, version, command: 'convert', localDns: typed.settings.localDns, dryRun } as const;
  const likely = chooseRelease(version.minor, undefined, typed.settings.release);
  const warnings = await preflight([permissionsCheck], { ...access, release: likely });

  const [all, foundManager, jobs, abandoned] = await Promise.all([
    gatherFacts(reader, typed),
    findForeignManager(reader),
    listServantJobs(reader),
    abandonedInspections(reader, { isForLock: true }),
  ]);
  const { stored, damaged } = apartFromDamaged(all, typed);
  const nodes = stored.nodes.items;
  const recorded = stored.inventory ?? (await reconstructInventory(cluster, nodes));
  const { inventory: found, warnings: verdicts = [] } = recorded
    ? judgeUnwatched(recorded, nodes, reader.serverNow())
    : {};
  const decision = await decide(cluster, typed, { stored, found }, preflight);
  const { options, release, cloud, pilots } = decision;
  const foreignManager = release.manager === 'yurt-manager' ? foundManager : undefined;

  const { leftAlone, targets } = partitionTargets(decision, found);
  const withPods = targets.filter((target) => needsPodFacts(target, options.restartPods)).map(({ node }) => node.name);
  const mayHostControlPlane = [...new Set([...cloud, ...nodes.filter(({ controlPlane }) => controlPlane)])];
  const layout = { cloudNodeCount: cloud.length, installManager: !foreignManager, serverMinor: version.minor };
  const [pods, components, controllerManagers, isolation] = await Promise.all([
    podCache.forPlan(reader, withPods, nodes.length),
    observeComponents(cluster, { ...decision.recorded, ...pilots }, found, layout, {
      nodes: all.nodes.items,
      cloud,
      jobs,
      dryRun,
    }),
    release.replacesNodeController ? findControllerManagers(reader, mayHostControlPlane) : [],
    warnOfIsolation(reader, targets),
  ]);
  const podsOf = memoized((daemonSet: Manifest) => listDaemonPods(reader, daemonSet));
  const [daemons, agentGaps] = await Promise.all([
    readDaemonWork(reader, podsOf, { ...decision, ...components, found }),
    readMissingDaemonPods(
      podsOf,
      components.live,
      targets.map(({ node }) => node),
    ),
  ]);
  return {
    ...{ ...decision, ...components, now: reader.serverNow(), found, serverMinor: version.minor, foreignManager },
    ...{
      controllerManagers,
      leftAlone: [...leftAlone, ...damaged],
      targets,
      pods,
      daemons,
      agentGaps,
      jobs,
      abandoned,
    },
    warnings: [...warnings, ...verdicts, ...decision.warnings, ...isolation],
  };
}

/** Sets aside nodes whose record is unreadable. A kubelet can write its own, so that must block no other node. */
function apartFromDamaged(facts: Facts, { edgeNodes }: ConvertOptions): { stored: Facts; damaged: NodeResult[] } {
  const isSelected = selectionOf(edgeNodes, facts);
  const damaged = facts.nodes.items.flatMap((node) => {
    const { damage } = readRecord(node);
    return damage && isSelected(node) ? [skipped(node.name, damage)] : [];
  });
  // A damaged node that --edge-nodes names stays in, so that the run is refused with the cause.
  const items = facts.nodes.items.filter((node) => !readRecord(node).damage || edgeNodes?.includes(node.name));
  return { stored: { ...facts, nodes: { ...facts.nodes, items } }, damaged };
}
