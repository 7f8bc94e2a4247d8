import type { LiveObjects } from '../../cluster/objects/objects.js';
import { isAmong, type ObjectStep, planApply } from '../../cluster/objects/steps.js';
import { clusterInfoToApply } from '../../components/hub/cluster-info.js';
import { type Layout, renderComponents } from '../../components/render.js';
import { certificateToApply } from '../../components/webhooks/certificate.js';
import type { Cluster } from '../../engine/connect.js';
import { type Inventory, mergeRefs } from '../../engine/inventory.js';
import { readComponents } from '../../engine/objects/install.js';
import { describeRef, refOf } from '../../kube/paths.js';
import type { ConfigMap, Manifest, ObjectRef } from '../../kube/types.js';
import { VERSION } from '../../package.js';
import { webhooksOf } from '../../releases/add-ons.js';
import { releaseNamed } from '../../releases/index.js';
import { HUB_CONFIG, OWN_WEBHOOKS, SERVANT_APP } from '../../releases/keys.js';
import { type Settings, withEveryAddOn } from '../../releases/settings.js';
import { scriptManifest } from '../../servant/job.js';
import { NODE_POOL_CRD } from './checks/index.js';

/** What the cluster has of the shared components. It needs nothing of the pods, so it is read beside them. */
export interface ComponentSurvey {
  /** All but the pools, which depend on the nodes that go ahead. */
  layout: Omit<Layout, 'pools'>;
  /** The recorded objects of an add-on that has been turned off, or that this yurtctl no longer has. */
  obsolete: ObjectRef[];
  residue: readonly ObjectRef[];
  live: LiveObjects;
}

export async function surveyComponents(
  { reader, server, version }: Cluster,
  { settings, templatesOf }: Pick<Inventory, 'settings' | 'templatesOf'>,
  found: Inventory | undefined,
  known: Pick<Layout, 'cloudNodeCount' | 'installManager'>,
): Promise<ComponentSurvey> {
  const release = releaseNamed(settings.release);
  const [clusterInfo, certificates] = await Promise.all([
    release.needsClusterInfo ? clusterInfoToApply(reader, settings.serverAddr[0] ?? server) : undefined,
    Promise.all(webhooksOf(settings).map(async (name) => [name, await certificateToApply(reader, name)] as const)),
  ]);
  const layout = { ...known, clusterInfo, certificates: new Map(certificates), serverMinor: version.minor };
  const refsOf = (chosen: Settings, more: Partial<Layout> = {}): ObjectRef[] =>
    renderComponents(chosen, { ...layout, pools: [], ...more }).map(refOf);
  const whoeverInstalls = { installManager: true, clusterInfo: 'any' };
  const [inUse, possible] = [refsOf(settings, whoeverInstalls), refsOf(withEveryAddOn(settings), whoeverInstalls)];

  const isDropped = (ref: ObjectRef): boolean => templatesOf === VERSION && !isOutsideTemplates(ref);
  // Deleting a CRD would delete what users have made of its kind.
  const obsolete = (found?.objects ?? []).filter(
    (ref) => !isAmong(inUse, ref) && (isAmong(possible, ref) || isDropped(ref)) && ref.kind !== NODE_POOL_CRD.kind,
  );
  const residue = layout.installManager ? release.managerResidue : [];
  const crd = release.nodePoolApi ? [NODE_POOL_CRD] : [];
  const refs = mergeRefs(refsOf(settings), [refOf(scriptManifest())], obsolete, residue, crd);
  return { layout, obsolete, residue, live: await readComponents(reader, release, refs) };
}

/** Pools follow the nodes, and a servant's script stays for the Jobs that began with it. */
function isOutsideTemplates({ kind, name }: ObjectRef): boolean {
  return kind === 'NodePool' || (kind === 'ConfigMap' && name.startsWith(`${SERVANT_APP}-`));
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
  const hasCertificate = ({ kind, name }: ObjectRef): boolean =>
    OWN_WEBHOOKS.includes(name) && /^(Secret|Mutating)/.test(kind);
  const agentsIn = (object: Manifest): string => (object as ConfigMap).data?.cache_agents ?? '';
  return planApply(desired, live, {
    residue: found?.residue,
    isHeld: (ref) => areHeld && !hasCertificate(ref),
    isOverruled: (wanted, actual) =>
      given.cacheAgents !== undefined && wanted.metadata.name === HUB_CONFIG && agentsIn(wanted) !== agentsIn(actual),
  }).filter(({ ref, action }) => action !== 'create' || isDue(ref));
}
