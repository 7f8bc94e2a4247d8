import { findControllerManagers } from '../cluster/controller-managers.js';
import { type Inventory, INVENTORY_FORMAT } from '../cluster/inventory.js';
import { type NodeInfo, recordOf } from '../cluster/nodes.js';
import { appliedHashOf } from '../cluster/objects.js';
import type { KubeReader } from '../kube/client.js';
import { objectPath, refOf } from '../kube/paths.js';
import type { Manifest } from '../kube/types.js';
import { VERSION } from '../package.js';
import { renderComponents } from '../releases/components.js';
import { releaseFor, RELEASES } from '../releases/index.js';
import { NAMESPACE, VOLUME_GUARD } from '../releases/keys.js';
import type { Release } from '../releases/release.js';
import { defaultSettings, withEveryAddOn } from '../releases/settings.js';
import { scriptManifest } from '../servant/job.js';
import { readComponents } from './components.js';
import type { Cluster } from './context.js';

export const INVENTORY_MISSING =
  'The inventory is missing, so objects are found by their marks, and flags that are left out have their defaults.';

/** Today's templates say where to look, and our mark says what is ours. Gives nothing if no node has a record. */
export async function reconstructInventory(
  { reader, version }: Pick<Cluster, 'reader' | 'version'>,
  nodes: readonly NodeInfo[],
): Promise<Inventory | undefined> {
  if (!nodes.some(recordOf)) return undefined;
  const release = (await releaseOfOwnManager(reader)) ?? releaseFor(version.minor);
  const defaults = defaultSettings(release);
  const everything = renderComponents(withEveryAddOn(defaults), {
    cloudNodeCount: 1,
    pools: [],
    installManager: true,
    clusterInfo: 'any',
  });
  const live = await readComponents(reader, release, [...everything, scriptManifest()].map(refOf));
  const objects = [...live.values()].filter((object) => appliedHashOf(object) !== undefined).map(refOf);
  const has = (wanted: string): boolean => objects.some(({ name }) => name === wanted);
  const cloud = nodes.filter((node) => node.controlPlane || recordOf(node)?.role === 'cloud');
  const managers = release.replacesNodeController ? await findControllerManagers(reader, cloud) : undefined;
  return {
    format: INVENTORY_FORMAT,
    templatesOf: VERSION,
    settings: { ...defaults, tunnel: has('yurt-tunnel-server'), volumeGuard: has(VOLUME_GUARD) },
    objects,
    residue: has(release.manager) ? [...release.managerResidue] : [],
    nodeControllerOff: managers?.filter(({ looksSwitchedByUs }) => looksSwitchedByUs).map(({ node }) => node.name),
  };
}

/** The server's version does not tell: the cluster may have been upgraded since. */
async function releaseOfOwnManager(reader: KubeReader): Promise<Release | undefined> {
  for (const release of RELEASES) {
    const ref = { apiVersion: 'apps/v1', kind: 'Deployment', namespace: NAMESPACE, name: release.manager };
    const manager = await reader.find<Manifest>(objectPath(ref));
    if (manager && appliedHashOf(manager) !== undefined) return release;
  }
  return undefined;
}
