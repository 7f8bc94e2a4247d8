import { type Inventory, INVENTORY_FORMAT } from '../cluster/inventory.js';
import { type NodeInfo, recordOf } from '../cluster/nodes.js';
import { appliedHashOf } from '../cluster/objects.js';
import type { KubeReader } from '../kube/client.js';
import { refOf } from '../kube/paths.js';
import { VERSION } from '../package.js';
import { renderComponents } from '../releases/components.js';
import { NEWEST_RELEASE } from '../releases/index.js';
import { DEFAULT_SETTINGS } from '../releases/settings.js';
import { scriptManifest } from '../servant/job.js';
import { readComponents } from './components.js';

export const INVENTORY_MISSING =
  'The inventory is missing, so objects are found by their marks, and flags that are left out have their defaults.';

/** Today's templates say where to look, and our mark says what is ours. Gives nothing if no node has a record. */
export async function reconstructInventory(
  reader: KubeReader,
  nodes: readonly NodeInfo[],
): Promise<Inventory | undefined> {
  if (!nodes.some(recordOf)) return undefined;
  const everything = renderComponents(
    { ...DEFAULT_SETTINGS, tunnel: true },
    { cloudNodeCount: 1, pools: [], installManager: true },
  );
  const live = await readComponents(reader, NEWEST_RELEASE, [...everything, scriptManifest()].map(refOf));
  const objects = [...live.values()].filter((object) => appliedHashOf(object) !== undefined).map(refOf);
  const has = (wanted: string): boolean => objects.some(({ name }) => name === wanted);
  return {
    format: INVENTORY_FORMAT,
    templatesOf: VERSION,
    settings: { ...DEFAULT_SETTINGS, tunnel: has('yurt-tunnel-server') },
    objects,
    residue: has('yurt-manager') ? [...NEWEST_RELEASE.managerResidue] : [],
  };
}
