import type { Check, Finding } from '../../checks/check.js';
import { describeChange } from '../../cli/summary.js';
import { isAmong, planDelete } from '../../cluster/objects/steps.js';
import { findForeignManager } from '../../components/manager/foreign.js';
import { renderComponents } from '../../components/render.js';
import type { Cluster } from '../../engine/connect.js';
import { describeDefaultsDue } from '../../engine/convergence.js';
import { describeRef } from '../../kube/paths.js';
import { isNewer, VERSION } from '../../package.js';
import { releaseNamed } from '../../releases/index.js';
import { SERVANT_APP } from '../../releases/keys.js';
import { sample } from '../../text.js';
import { planComponents, surveyComponents } from '../convert/components.js';
import type { ConvertedInput } from './components.js';

/** The hosts are the check `conversions`' to report, and what a missing default costs is its own check's. */
export function upToDateCheck(cluster: Cluster): Check<ConvertedInput> {
  return {
    name: 'up-to-date',
    title: "the components and defaults are this yurtctl's",
    problem: "the components or defaults are not this yurtctl's",
    async test(input) {
      const { inventory, mend } = input;
      if (isNewer(inventory.version)) {
        const message = `yurtctl ${inventory.version ?? ''} has converted this cluster, and this is ${VERSION}`;
        return { severity: 'warning', message, remedy: 'Upgrade yurtctl, since this one may not convert it.' };
      }
      const defaults = describeDefaultsDue(inventory).map(describeChange);
      const objects = await outdatedObjects(cluster, input);
      const warning = (items: readonly string[], problem: string, command: string): Finding | undefined =>
        items[0] === undefined
          ? undefined
          : { severity: 'warning', message: `${problem}: ${sample(items)}`, remedy: 'Bring them up to date:', command };
      return [
        warning(defaults, 'these settings lack their defaults, and nobody chose that', 'yurtctl convert'),
        warning(objects, 'convert would make, update or delete these', mend()),
      ];
    },
  };
}

/** An object that was there and has been deleted is the check `drift`'s to report. */
async function outdatedObjects(cluster: Cluster, { inventory, nodes, serverMinor }: ConvertedInput): Promise<string[]> {
  const layout = {
    cloudNodeCount: nodes.filter(({ standing }) => standing.role === 'cloud').length,
    installManager:
      releaseNamed(inventory.settings.release).manager !== 'yurt-manager' ||
      !(await findForeignManager(cluster.reader)),
    serverMinor,
  };
  const survey = await surveyComponents(cluster, inventory, inventory, layout, { nodes, jobs: [], dryRun: true });
  const desired = renderComponents(inventory.settings, survey.layout);
  return [
    ...planComponents(desired, survey, { found: inventory, given: {} }),
    ...planDelete(survey.obsolete, [], survey.live),
  ]
    .filter(({ ref, action }) =>
      action === 'create' ? !isAmong(inventory.objects, ref) : /^(update|delete)$/.test(action),
    )
    .filter(({ ref }) => !ref.name.startsWith(`${SERVANT_APP}-`))
    .map(({ ref }) => describeRef(ref));
}
