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

/** Today's templates say where to look, and our mark says what is ours. Gives nothing if no node has a record. */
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

/** A script is named after its content, so only its label finds another yurtctl's. */
async function listScripts(reader: KubeReader): Promise<Manifest[]> {
  const type = { apiVersion: 'v1', kind: 'ConfigMap' };
  const path = collectionPath({ ...type, namespace: NAMESPACE });
  return (await reader.list(path, SERVANTS, ({ metadata }: Manifest) => ({ ...type, metadata }))).items;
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
