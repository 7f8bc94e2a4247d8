import type { NodeInfo } from '../cluster/nodes/nodes.js';
import type { LiveObjects } from '../cluster/objects/objects.js';
import { isAmong, mergeRefs, type ObjectStep, planApply } from '../cluster/objects/steps.js';
import { approver, approvesHubs } from '../components/approver/index.js';
import type { Layout, ObserveInput } from '../components/component.js';
import { hubConfig, overrulesCacheAgents, publicHubConfig } from '../components/hub/config.js';
import { wantedComponents } from '../components/index.js';
import { NODE_POOL_CRD } from '../components/pools/index.js';
import { type Observations, possibleRefs, renderComponents } from '../components/render.js';
import { holdsGuardCertificate } from '../components/volume-guard/index.js';
import { mayReadSecrets } from '../engine/access.js';
import type { Cluster } from '../engine/connect.js';
import { hubsBehind } from '../engine/convergence.js';
import type { Inventory } from '../engine/inventory.js';
import { readComponents } from '../engine/objects/install.js';
import { readSuperseded, type Superseded } from '../engine/objects/superseded.js';
import { refOf } from '../kube/paths.js';
import type { Manifest, ObjectRef } from '../kube/types.js';
import { FORMER_KEEPER_OBJECTS } from '../migrations.js';
import { releaseNamed } from '../releases/index.js';
import { APPROVER, SERVANT_APP } from '../releases/keys.js';
import { scriptManifest } from '../servant/job.js';
import type { JobInfo } from '../servant/observed.js';
import type { Settings } from '../settings/core.js';

/** Hubs that have yet to get the settings go on reading their former ConfigMap. */
export interface HubMove {
  behind: readonly NodeInfo[];
  /** The objects that are kept for the hubs in `behind`. */
  kept: ObjectRef[];
  /** The namespace of the former ConfigMap, if the inventory knows it. */
  from?: Settings['hubNamespace'];
  /** The objects in `from`. Pruning by a GitOps tool would strand the hubs, so any that is missing is created again. */
  needed: Manifest[];
}

/** The live state of the shared components. It does not depend on the pods, so both are read in parallel. */
export interface ComponentObservation {
  /** The layout without the pools, which depend on the nodes that the plan takes. */
  layout: Omit<Layout, 'pools'> & { seen: Observations };
  /** The recorded objects of an add-on that has been turned off, or that this yurtctl no longer has. */
  obsolete: ObjectRef[];
  /** Undefined once no hub relies on objects that the settings no longer have. */
  move?: HubMove;
  superseded: Superseded;
  residue: readonly ObjectRef[];
  live: LiveObjects;
  /** True in a dry run by someone who may not read Secrets. */
  lacksSecrets: boolean;
}

export async function observeComponents(
  { reader, server }: Cluster,
  fleet: Pick<Inventory, 'settings' | 'pilot'>,
  found: Inventory | undefined,
  known: Omit<Layout, 'pools'>,
  { nodes, cloud, jobs, dryRun }: Pick<ObserveInput, 'nodes' | 'cloud'> & { jobs: readonly JobInfo[]; dryRun: boolean },
): Promise<ComponentObservation> {
  const { settings } = fleet;
  const release = releaseNamed(settings.release);
  const wanted = wantedComponents(settings);
  const seen = await Promise.all(
    wanted.map(
      async (one) =>
        [one, await one.observe?.(reader, settings, { server, nodes, cloud, pilot: fleet.pilot?.settings })] as const,
    ),
  );
  const layout = { ...known, seen: new Map(seen) };
  const move = moveOf(hubsBehind(nodes, fleet), settings, found);
  const script = refOf(scriptManifest());
  const inUse = [...possibleRefs(settings, wanted), ...(move?.kept ?? []), ...FORMER_KEEPER_OBJECTS, script];
  // Deleting a CRD would delete what users have made of its kind. A servant's script stays for the Jobs that began with it.
  const isKept = ({ kind, name }: ObjectRef): boolean =>
    kind === NODE_POOL_CRD.kind || kind === 'NodePool' || (jobs.length > 0 && name.startsWith(`${SERVANT_APP}-`));
  const obsolete = (found?.objects ?? []).filter((ref) => !isAmong(inUse, ref) && !isKept(ref));
  const residue = layout.installManager ? release.managerResidue : [];
  const crd = release.nodePoolApi ? [NODE_POOL_CRD] : [];
  const refs = mergeRefs(
    renderComponents(settings, layout).map(refOf),
    [script],
    move?.kept ?? [],
    obsolete,
    residue,
    crd,
  );
  const lacksSecrets = dryRun && !(await mayReadSecrets(reader));
  const readable = refs.filter(({ kind }) => !lacksSecrets || kind !== 'Secret');
  const [live, superseded] = await Promise.all([
    readComponents(reader, release, readable),
    readSuperseded(reader, found, lacksSecrets),
  ]);
  return { layout, obsolete, move, superseded, residue, lacksSecrets, live };
}

function moveOf(behind: readonly NodeInfo[], settings: Settings, found: Inventory | undefined): HubMove | undefined {
  if (!found || behind.length === 0) return undefined;
  const wanted = wantedComponents(settings);
  // A hub that loses its ConfigMap, or the right to read it, never gets ready again.
  const left = [hubConfig, publicHubConfig].filter((one) => !wanted.includes(one));
  const from = [found.settings.hubNamespace, found.formerHubNamespace].find((one) => one !== settings.hubNamespace);
  const needed = from === undefined ? [] : renderComponents(settings, {}, left);
  // The objects of components that change namespace with the hubs, such as the site agents' ConfigMap.
  const moving = from === undefined ? [] : possibleRefs({ ...settings, hubNamespace: from }, wanted);
  const staying = possibleRefs(settings, wanted);
  const kept = [
    ...possibleRefs(settings, left).filter((ref) => from !== undefined || isAmong(found.objects, ref)),
    ...moving.filter((ref) => !isAmong(staying, ref) && isAmong(found.objects, ref)),
  ];
  return kept.length > 0 ? { behind, kept, from, needed } : undefined;
}

export function planComponents(
  desired: readonly Manifest[],
  { live, move, lacksSecrets }: ComponentObservation,
  { found, given }: { found?: Inventory; given: Partial<Settings> },
): ObjectStep[] {
  const steps = planApply(desired, live, {
    residue: found?.residue,
    isOverruled: (wanted, actual) => overrulesCacheAgents(given, wanted, actual),
  });
  const restores = planApply(move?.needed ?? [], live)
    .filter(({ action }) => action === 'create')
    .map((step) => ({ ...step, message: 'hubs that have yet to move read it' }));
  return [...(lacksSecrets ? withoutSecrets(steps, found) : steps), ...restores];
}

/** The update that stops the approver from approving hubs' serving certificates, once every host has its own CA. */
export function planApproverLockdown(
  fleet: Pick<Inventory, 'settings' | 'pilot'>,
  layout: ComponentObservation['layout'],
  applies: readonly ObjectStep[],
): ObjectStep[] {
  const step = applies.find(({ ref }) => ref.kind === 'Deployment' && ref.name === APPROVER);
  const isPrivate = fleet.settings.privateHub && fleet.pilot?.settings.privateHub !== false;
  if (!step?.desired || step.action === 'keep' || !isPrivate || !approvesHubs(step.desired)) return [];
  const closed = renderComponents(fleet.settings, { ...layout, seen: undefined }, [approver]);
  const steps = planApply(
    closed.filter(({ kind }) => kind === 'Deployment'),
    new Map(),
    {},
  );
  return steps.map((one) => ({ ...one, action: 'update' }));
}

/** Without the right to read Secrets, an existing Secret, and any object derived from one, is assumed unchanged. */
function withoutSecrets(steps: readonly ObjectStep[], found: Inventory | undefined): ObjectStep[] {
  const dependsOnSecret = (ref: ObjectRef): boolean => ref.kind === 'Secret' || holdsGuardCertificate(ref);
  const isThere = ({ ref, live }: ObjectStep): boolean =>
    ref.kind === 'Secret' ? isAmong([...(found?.objects ?? []), ...(found?.residue ?? [])], ref) : live !== undefined;
  const message = 'not compared, as these credentials may not read Secrets';
  return steps.map((step) =>
    dependsOnSecret(step.ref) && isThere(step) ? { ...step, action: 'unchanged', message } : step,
  );
}
