import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { LiveObjects } from '../../cluster/objects/objects.js';
import { isAmong, mergeRefs, type ObjectStep, planApply } from '../../cluster/objects/steps.js';
import type { Layout } from '../../components/component.js';
import { COMPONENTS, wantedComponents } from '../../components/index.js';
import { NODE_POOL_CRD } from '../../components/pools/index.js';
import { possibleRefs, renderComponents, type Sightings } from '../../components/render.js';
import { mayReadSecrets } from '../../engine/access.js';
import type { Cluster } from '../../engine/connect.js';
import type { Inventory } from '../../engine/inventory.js';
import { readComponents } from '../../engine/objects/install.js';
import { describeRef, refOf } from '../../kube/paths.js';
import type { Manifest, ObjectRef } from '../../kube/types.js';
import { VERSION } from '../../package.js';
import { releaseNamed } from '../../releases/index.js';
import { SERVANT_APP } from '../../releases/keys.js';
import { scriptManifest } from '../../servant/job.js';
import type { Settings } from '../../settings/core.js';

/** What the cluster has of the shared components. It needs nothing of the pods, so it is read beside them. */
export interface ComponentSurvey {
  /** All but the pools, which depend on the nodes that go ahead. */
  layout: Omit<Layout, 'pools'> & { seen: Sightings };
  /** The recorded objects of an add-on that has been turned off, or that this yurtctl no longer has. */
  obsolete: ObjectRef[];
  residue: readonly ObjectRef[];
  live: LiveObjects;
  /** A dry run by someone who may not read Secrets. */
  lacksSecrets: boolean;
}

export async function surveyComponents(
  { reader, server }: Cluster,
  { settings, templatesOf }: Pick<Inventory, 'settings' | 'templatesOf'>,
  found: Inventory | undefined,
  known: Omit<Layout, 'pools'>,
  { nodes, dryRun }: { nodes: readonly NodeInfo[]; dryRun: boolean },
): Promise<ComponentSurvey> {
  const release = releaseNamed(settings.release);
  const wanted = wantedComponents(settings);
  const seen = await Promise.all(
    wanted.map(async (one) => [one, await one.observe?.(reader, settings, server)] as const),
  );
  const layout = { ...known, seen: new Map(seen) };
  const lingering = COMPONENTS.filter(({ isStillNeeded }) => isStillNeeded?.(nodes, settings));
  const [inUse, possible] = [possibleRefs(settings, [...wanted, ...lingering]), possibleRefs(settings)];
  const isDropped = (ref: ObjectRef): boolean => templatesOf === VERSION && !isOutsideTemplates(ref);
  // Deleting a CRD would delete what users have made of its kind.
  const obsolete = (found?.objects ?? []).filter(
    (ref) => !isAmong(inUse, ref) && (isAmong(possible, ref) || isDropped(ref)) && ref.kind !== NODE_POOL_CRD.kind,
  );
  const residue = layout.installManager ? release.managerResidue : [];
  const crd = release.nodePoolApi ? [NODE_POOL_CRD] : [];
  const refs = mergeRefs(
    renderComponents(settings, layout).map(refOf),
    [refOf(scriptManifest())],
    obsolete,
    residue,
    crd,
  );
  const lacksSecrets = dryRun && !(await mayReadSecrets(reader));
  const readable = refs.filter(({ kind }) => !lacksSecrets || kind !== 'Secret');
  return { layout, obsolete, residue, lacksSecrets, live: await readComponents(reader, release, readable) };
}

/** A servant's script stays for the Jobs that began with it. */
function isOutsideTemplates(ref: ObjectRef): boolean {
  const isScript = ref.kind === 'ConfigMap' && ref.name.startsWith(`${SERVANT_APP}-`);
  return isScript || COMPONENTS.some((component) => component.isOutsideTemplates?.(ref));
}

/** Until this yurtctl's templates are asked for, no object changes to follow them, and none that is new is made. */
export function planComponents(
  desired: readonly Manifest[],
  live: LiveObjects,
  { found, templatesOf, given }: { found?: Inventory; templatesOf: string; given: Partial<Settings> },
): ObjectStep[] {
  const areHeld = templatesOf !== VERSION;
  // A manager that has to be made again is this yurtctl's, and works only with all that goes with it.
  const manager = found && releaseNamed(found.settings.release).manager;
  const lacksManager = desired
    .map(refOf)
    .some((ref) => ref.kind === 'Deployment' && ref.name === manager && !live.has(describeRef(ref)));
  const isDue = (ref: ObjectRef): boolean =>
    !areHeld || lacksManager || isOutsideTemplates(ref) || isAmong(found?.objects ?? [], ref);
  return planApply(desired, live, {
    residue: found?.residue,
    isHeld: (ref) => areHeld && !COMPONENTS.some(({ isNeverHeld }) => isNeverHeld?.(ref)),
    isOverruled: (wanted, actual) => COMPONENTS.some(({ isOverruled }) => isOverruled?.(given, wanted, actual)),
  }).filter(({ ref, action }) => action !== 'create' || isDue(ref));
}

/** A Secret, and what is made from one, is taken to be as the inventory says. */
export function withoutSecrets(steps: readonly ObjectStep[], found: Inventory | undefined): ObjectStep[] {
  const hangsOnSecret = (ref: ObjectRef): boolean =>
    ref.kind === 'Secret' || COMPONENTS.some(({ isNeverHeld }) => isNeverHeld?.(ref));
  const isThere = ({ ref, live }: ObjectStep): boolean =>
    ref.kind === 'Secret' ? isAmong([...(found?.objects ?? []), ...(found?.residue ?? [])], ref) : live !== undefined;
  const message = 'not compared, as these credentials may not read Secrets';
  return steps.map((step) =>
    hangsOnSecret(step.ref) && isThere(step) ? { ...step, action: 'unchanged', message } : step,
  );
}
