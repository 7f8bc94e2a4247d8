import { findControllerManagers } from '../cluster/controller-managers.js';
import { type NodeInfo, recordOf } from '../cluster/nodes/nodes.js';
import { appliedHashOf } from '../cluster/objects/objects.js';
import { mergeRefs } from '../cluster/objects/steps.js';
import { possibleRefs } from '../components/render.js';
import type { KubeReader } from '../kube/client.js';
import { collectionPath, objectPath, refOf } from '../kube/paths.js';
import type { Manifest } from '../kube/types.js';
import { FORMER_KEEPER_OBJECTS } from '../migrations.js';
import { releaseFor, RELEASES } from '../releases/index.js';
import { NAMESPACE } from '../releases/keys.js';
import type { Release } from '../releases/release.js';
import { SERVANTS } from '../servant/observed.js';
import { SECURITY_FLAGS } from '../settings/security.js';
import type { Cluster } from './connect.js';
import { type Inventory, INVENTORY_FORMAT } from './inventory.js';
import { readComponents } from './objects/install.js';
import { recoverSettings } from './recovered-settings.js';
import { defaultSettings } from './settings.js';

export const INVENTORY_MISSING = 'The inventory is missing, so objects are found by their marks.';

/** Rebuilds a lost inventory from the objects with yurtctl's annotation. Returns undefined if no node has a record. */
export async function reconstructInventory(
  { reader, version }: Pick<Cluster, 'reader' | 'version'>,
  nodes: readonly NodeInfo[],
): Promise<Inventory | undefined> {
  if (!nodes.some(recordOf)) return undefined;
  const release = (await releaseOfOwnManager(reader)) ?? releaseFor(version.minor);
  const defaults = defaultSettings(release);
  const possible = mergeRefs(
    possibleRefs(defaults),
    possibleRefs({ ...defaults, hubNamespace: NAMESPACE }),
    release.servesSites ? FORMER_KEEPER_OBJECTS : [],
  );
  const [live, scripts] = await Promise.all([readComponents(reader, release, possible), listScripts(reader)]);
  const ours = [...live.values(), ...scripts].filter((object) => appliedHashOf(object) !== undefined);
  const objects = ours.map(refOf);
  const cloud = nodes.filter((node) => node.controlPlane || recordOf(node)?.role === 'cloud');
  const managers = release.replacesNodeController ? await findControllerManagers(reader, cloud) : undefined;
  return {
    format: INVENTORY_FORMAT,
    settings: recoverSettings(release, ours, nodes),
    undecided: Object.keys(SECURITY_FLAGS),
    isRecovered: true,
    objects,
    residue: objects.some(({ name }) => name === release.manager) ? [...release.managerResidue] : [],
    nodeControllerOff: managers?.filter(({ looksSwitchedByUs }) => looksSwitchedByUs).map(({ node }) => node.name),
  };
}

/** Lists the servant's script ConfigMaps by label, since each version's is named after its content. */
async function listScripts(reader: KubeReader): Promise<Manifest[]> {
  const type = { apiVersion: 'v1', kind: 'ConfigMap' };
  const path = collectionPath({ ...type, namespace: NAMESPACE });
  return (await reader.list(path, SERVANTS, ({ metadata }: Manifest) => ({ ...type, metadata }))).items;
}

/** Finds the release from the installed manager. The server's version does not tell, as it may have been upgraded. */
async function releaseOfOwnManager(reader: KubeReader): Promise<Release | undefined> {
  for (const release of RELEASES) {
    const ref = { apiVersion: 'apps/v1', kind: 'Deployment', namespace: NAMESPACE, name: release.manager };
    const manager = await reader.find<Manifest>(objectPath(ref));
    if (manager && appliedHashOf(manager) !== undefined) return release;
  }
  return undefined;
}
