import { describeChange } from '../../cli/summary.js';
import { isAmong, isWrite, type ObjectStep, planDelete } from '../../cluster/objects/steps.js';
import { findForeignManager } from '../../components/manager/foreign.js';
import { renderComponents } from '../../components/render.js';
import { observeComponents, planComponents } from '../../conversion/components.js';
import type { Cluster } from '../../engine/connect.js';
import { describeDefaultsDue } from '../../engine/convergence.js';
import { describeNewerVersion } from '../../engine/inventory.js';
import { planRetirement } from '../../engine/objects/superseded.js';
import type { Check, Finding } from '../../findings/check.js';
import { describeRef, refOf } from '../../kube/paths.js';
import { releaseNamed } from '../../releases/index.js';
import { SERVANT_APP } from '../../releases/keys.js';
import { shortList } from '../../text.js';
import type { FleetCheckInput } from '../input.js';

/**
 * Outdated hosts are reported by the check `conversions`, and the harm of a missing default by that feature's check.
 */
export function upToDateCheck(cluster: Cluster): Check<FleetCheckInput> {
  return {
    name: 'up-to-date',
    title: "the components and defaults are this yurtctl's",
    problem: "the components or defaults are not this yurtctl's",
    async test(input) {
      const { inventory, repairCommand } = input;
      const newer = describeNewerVersion(inventory);
      if (newer !== undefined)
        return { severity: 'warning', message: newer, remedy: 'Upgrade yurtctl, since this one may not convert it.' };
      const defaults = describeDefaultsDue(inventory).map(describeChange);
      const { outdated, pruned } = await compareObjects(cluster, input);
      const ifAny = (items: readonly string[], finding: Finding): Finding | undefined =>
        items.length > 0 ? { ...finding, message: `${finding.message}: ${shortList(items)}` } : undefined;
      return [
        ifAny(defaults, {
          severity: 'warning',
          message: 'these settings lack their defaults, and nobody chose that',
          remedy: 'A convert applies them, or says what is in the way:',
          command: 'yurtctl convert',
        }),
        ifAny(outdated, {
          severity: 'warning',
          message: 'convert would make, update or delete these',
          remedy: 'Bring them up to date:',
          command: repairCommand(),
        }),
        ifAny(pruned, {
          severity: 'error',
          message: 'hubs that have yet to move cannot start without these, which have been deleted',
          remedy: 'Make them again:',
          command: repairCommand(),
        }),
      ];
    },
  };
}

/**
 * Finds the objects that convert would write. Those that were created and later deleted are left to the check `drift`.
 */
async function compareObjects(
  cluster: Cluster,
  { inventory, nodes, serverMinor }: FleetCheckInput,
): Promise<Record<'outdated' | 'pruned', string[]>> {
  const cloud = nodes.filter(({ nodeStatus }) => nodeStatus.role === 'cloud');
  const layout = {
    cloudNodeCount: cloud.length,
    installManager:
      releaseNamed(inventory.settings.release).manager !== 'yurt-manager' ||
      !(await findForeignManager(cluster.reader)),
    serverMinor,
  };
  const components = await observeComponents(cluster, inventory, inventory, layout, {
    nodes,
    cloud,
    jobs: [],
    dryRun: true,
  });
  const desired = renderComponents(inventory.settings, components.layout);
  const steps = [
    ...planComponents(desired, { ...components, move: undefined }, { found: inventory, given: {} }),
    ...planDelete(components.obsolete, [], components.live),
  ];
  const isDue = (step: ObjectStep): boolean =>
    isWrite(step) &&
    !step.ref.name.startsWith(`${SERVANT_APP}-`) &&
    (step.live !== undefined || !isAmong(inventory.objects, step.ref));
  return {
    outdated: [
      ...steps.filter(isDue).map(({ ref }) => ref),
      ...planRetirement(components.superseded, inventory, nodes).objects,
    ].map(describeRef),
    pruned: (components.move?.needed ?? [])
      .map((object) => describeRef(refOf(object)))
      .filter((ref) => !components.live.has(ref)),
  };
}
