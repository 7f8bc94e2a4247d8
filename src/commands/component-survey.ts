import { NODE_POOL_CRD } from '../checks/convert.js';
import { clusterInfoToApply } from '../cluster/cluster-info.js';
import { guardCertificateToApply } from '../cluster/guard-certificate.js';
import { type Inventory, mergeRefs } from '../cluster/inventory.js';
import type { LiveObjects } from '../cluster/objects.js';
import { describeRef, refOf } from '../kube/paths.js';
import type { Manifest, ObjectRef } from '../kube/types.js';
import { type Layout, renderComponents } from '../releases/components.js';
import { releaseNamed } from '../releases/index.js';
import { type Settings, withEveryAddOn } from '../releases/settings.js';
import { scriptManifest } from '../servant/job.js';
import { readComponents } from './components.js';
import type { Cluster } from './context.js';

/** What the cluster has of the shared components. It needs nothing of the pods, so it is read beside them. */
export interface ComponentSurvey {
  /** All but the pools, which depend on the nodes that go ahead. */
  layout: Omit<Layout, 'pools'>;
  /** The recorded objects of an add-on that has been turned off. */
  obsolete: ObjectRef[];
  residue: readonly ObjectRef[];
  live: LiveObjects;
}

export async function surveyComponents(
  { reader, server, version }: Cluster,
  settings: Settings,
  inventory: Inventory | undefined,
  known: Pick<Layout, 'cloudNodeCount' | 'installManager'>,
): Promise<ComponentSurvey> {
  const release = releaseNamed(settings.release);
  const [clusterInfo, guardCertificate] = await Promise.all([
    release.needsClusterInfo ? clusterInfoToApply(reader, settings.serverAddr[0] ?? server) : undefined,
    settings.volumeGuard ? guardCertificateToApply(reader) : undefined,
  ]);
  const layout = { ...known, clusterInfo, guardCertificate };
  const render = (chosen: Settings): Manifest[] => renderComponents(chosen, { ...layout, pools: [] });
  const wanted = [...render(settings), scriptManifest(version.minor)];
  const obsolete = inventory ? onlyIn(inventory.objects, render(withEveryAddOn(settings)), wanted) : [];
  const residue = layout.installManager ? release.managerResidue : [];
  const refs = mergeRefs(wanted.map(refOf), obsolete, residue, release.nodePoolApi ? [NODE_POOL_CRD] : []);
  return { layout, obsolete, residue, live: await readComponents(reader, release, refs) };
}

function onlyIn(refs: readonly ObjectRef[], these: readonly Manifest[], others: readonly Manifest[]): ObjectRef[] {
  const names = (manifests: readonly Manifest[]): Set<string> => new Set(manifests.map(refOf).map(describeRef));
  const [included, excluded] = [names(these), names(others)];
  return refs.filter((ref) => included.has(describeRef(ref)) && !excluded.has(describeRef(ref)));
}
