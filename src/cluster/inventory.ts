import * as v from 'valibot';
import type { KubeClient, KubeReader } from '../kube/client.js';
import { describeRef, objectPath } from '../kube/paths.js';
import type { ConfigMap, ObjectRef } from '../kube/types.js';
import { NAMESPACE } from '../releases/keys.js';
import { settingsSchema } from '../releases/settings.js';
import { parseStored } from './stored.js';

export const INVENTORY_FORMAT = 1;
export const INVENTORY = { apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE, name: 'yurtctl-inventory' };
const KEY = 'inventory.json';

// These become parts of a URL.
const segment = v.pipe(v.string(), v.regex(/^[A-Za-z0-9][\w.:-]*$/));
const ref = v.object({
  apiVersion: v.pipe(v.string(), v.regex(/^([a-z0-9][a-z0-9.-]*\/)?v\w+$/)),
  kind: segment,
  namespace: v.optional(segment),
  name: segment,
});

const inventorySchema = v.object({
  format: v.literal(INVENTORY_FORMAT),
  /** The yurtctl whose templates the objects come from. */
  templatesOf: v.string(),
  settings: settingsSchema,
  /** Each is listed before it is created. */
  objects: v.array(ref),
  /** What OpenYurt's programs write without our mark, and was not there before. */
  residue: v.array(ref),
  /** The nodes whose stock node lifecycle controller yurtctl has switched off. Each is listed before it is done. */
  nodeControllerOff: v.optional(v.array(v.string())),
});

export type Inventory = v.InferOutput<typeof inventorySchema>;

export async function readInventory(reader: KubeReader): Promise<Inventory | undefined> {
  const stored = await reader.find<ConfigMap>(objectPath(INVENTORY));
  return stored && parseStored(describeRef(INVENTORY), stored.data?.[KEY], INVENTORY_FORMAT, inventorySchema);
}

export async function writeInventory(client: KubeClient, inventory: Inventory): Promise<void> {
  const { apiVersion, kind, ...metadata } = INVENTORY;
  await client.apply(objectPath(INVENTORY), { apiVersion, kind, metadata, data: { [KEY]: JSON.stringify(inventory) } });
}

export async function deleteInventory(client: KubeClient): Promise<void> {
  await client.delete(objectPath(INVENTORY), {});
}

export function mergeRefs(...lists: (readonly ObjectRef[])[]): ObjectRef[] {
  return [...new Map(lists.flat().map((item) => [describeRef(item), item])).values()];
}
