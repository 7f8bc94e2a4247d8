import * as v from 'valibot';
import { fieldsFor, textIn } from '../cluster/objects/stored-text.js';
import { Refusal } from '../errors.js';
import type { KubeClient, KubeReader } from '../kube/client.js';
import { describeRef, objectPath } from '../kube/paths.js';
import type { ConfigMap } from '../kube/types.js';
import { migrateInventory } from '../migrations.js';
import { isNewer, VERSION } from '../package.js';
import { NAMESPACE } from '../releases/keys.js';
import { HUB_NAMESPACES } from '../settings/security.js';
import { parseStored, printStored } from '../stored.js';
import { paceSchema } from './pace/recorded.js';
import { trialSchema } from './pace/trials.js';
import { PILOT_ENDINGS, pilotSchema } from './pilot.js';
import { hubSettingsSchema, settingsSchema } from './settings.js';

export const INVENTORY_FORMAT = 2;
export const INVENTORY = { apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE, name: 'yurtctl-inventory' };
const KEY = 'inventory.json';

// An object reference's fields become parts of a URL, so their characters are restricted.
const segment = v.pipe(v.string(), v.regex(/^[A-Za-z0-9][\w.:-]*$/));
const ref = v.object({
  apiVersion: v.pipe(v.string(), v.regex(/^([a-z0-9][a-z0-9.-]*\/)?v\w+$/)),
  kind: segment,
  namespace: v.optional(segment),
  name: segment,
});

const inventorySchema = v.object({
  format: v.literal(INVENTORY_FORMAT),
  /** The yurtctl that last converted the cluster. */
  version: v.optional(v.string()),
  settings: settingsSchema,
  /** The keys of settings that may differ from their default though nobody chose that. Convert applies the default. */
  unchosen: v.optional(v.array(v.string())),
  /** The keys of settings that leave a security opening with no recorded choice. They stay until someone decides. */
  undecided: v.optional(v.array(v.string())),
  /** The namespace of the ConfigMap that hubs go on reading until they have moved. */
  formerHubNamespace: v.optional(v.picklist(HUB_NAMESPACES)),
  /** The hub's settings as they were before a change whose canaries have yet to pass. */
  hubBefore: v.optional(hubSettingsSchema),
  trials: v.optional(v.array(trialSchema)),
  pace: v.optional(paceSchema),
  /** The digest of each fleet-file item as last applied. While it is unchanged, a later command overrides the item. */
  file: v.optional(v.record(v.string(), v.string())),
  /** The workers that stay in the cloud, so that one whose Node registers again is not converted. */
  cloudNodes: v.optional(v.array(v.string())),
  /** Set once a convert has run without a selection, which means that every worker is to be converted. */
  isWhole: v.optional(v.literal(true)),
  pilot: v.optional(pilotSchema),
  /** The last pilot, kept until the hub's settings next change, so that the command which ended it can be rerun. */
  endedPilot: v.optional(v.object({ ...pilotSchema.entries, ending: v.picklist(PILOT_ENDINGS) })),
  /** A revert of the whole fleet has begun. */
  isLeaving: v.optional(v.literal(true)),
  /** The settings were worked out from the cluster, and no convert has confirmed that they are the hubs'. */
  isRecovered: v.optional(v.literal(true)),
  /** The objects that yurtctl manages. Each is listed before it is created. */
  objects: v.array(ref),
  /** Objects that OpenYurt's programs create without yurtctl's annotation, and that did not exist before. */
  residue: v.array(ref),
  /** kube-proxy's configuration as it was, for as long as an earlier yurtctl's feature gate may be in it. */
  proxyConfigBefore: v.optional(v.string()),
  /** The nodes whose stock node lifecycle controller yurtctl has switched off. Each is listed before it is done. */
  nodeControllerOff: v.optional(v.array(v.string())),
});

export type Inventory = v.InferOutput<typeof inventorySchema>;

export async function readInventory(reader: KubeReader): Promise<Inventory | undefined> {
  const stored = await reader.find<ConfigMap>(objectPath(INVENTORY));
  return (
    stored &&
    parseStored(describeRef(INVENTORY), textIn(stored, KEY), INVENTORY_FORMAT, inventorySchema, migrateInventory)
  );
}

/** Returns a message if a newer yurtctl has converted the cluster. */
export function describeNewerVersion({ version = VERSION }: Inventory): string | undefined {
  return isNewer(version) ? `yurtctl ${version} has converted this cluster, and this is ${VERSION}` : undefined;
}

/** Refuses a cluster that a newer yurtctl converted: older components and host programs would undo its fixes. */
export function requireNoNewerVersion(inventory: Inventory): void {
  const message = describeNewerVersion(inventory);
  if (message !== undefined) throw new Refusal('NewerFormat', message, 'Upgrade yurtctl.');
}

/** Serializes the inventory for its ConfigMap. Throws if it would not fit, so planning calls this too. */
export function inventoryFields(inventory: Inventory): ReturnType<typeof fieldsFor> {
  const what = describeRef(INVENTORY);
  return fieldsFor(what, KEY, printStored(what, inventory, inventorySchema));
}

export async function writeInventory(client: KubeClient, inventory: Inventory): Promise<void> {
  const { apiVersion, kind, ...metadata } = INVENTORY;
  const { data, binaryData } = inventoryFields(inventory);
  await client.apply(objectPath(INVENTORY), { apiVersion, kind, metadata, ...(data ? { data } : { binaryData }) });
  // Whoever has edited the uncompressed key owns that field, so server-side apply leaves it and a patch must remove it.
  if (!data) await client.patch(objectPath(INVENTORY), { data }, { isAnswerUnread: true });
}

export async function deleteInventory(client: KubeClient): Promise<void> {
  await client.delete(objectPath(INVENTORY), {});
}
