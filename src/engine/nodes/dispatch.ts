import { readRecord } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { value, type Values, withDefault } from '../../flags/flag.js';
import { duration, orEmpty } from '../../flags/forms.js';
import { chooseRelease } from '../../releases/index.js';
import { EXTENT_FLAGS } from '../../servant/log-collector/flags.js';
import type { LogRequest } from '../../servant/log-collector/index.js';
import { IMAGE } from '../../settings/addresses.js';
import { SECRET_NAME } from '../../settings/components.js';
import { imageOf } from '../../settings/images.js';
import type { Cluster } from '../connect.js';
import { readInventory } from '../inventory.js';
import { defaultSettings } from '../settings.js';

export const COLLECTOR_FLAGS = {
  timeoutMs: withDefault('5m', value('timeout', 'Time limit for a node to send its logs', duration(1000))),
  image: value('image', 'Image of the pod that fetches them; any that has sh', IMAGE, { shownDefault: "the hub's" }),
  imagePullSecret: value('image-pull-secret', 'Secret in kube-system for that image', orEmpty(SECRET_NAME), {
    shownDefault: 'the one that convert recorded',
  }),
};

export type LogOptions = Values<typeof EXTENT_FLAGS> & Values<typeof COLLECTOR_FLAGS>;

/** Returns a builder of each node's log request. Logs matter when things are broken, so the inventory is optional. */
export async function logRequestBuilder(
  { reader, version }: Cluster,
  { sinceMs, tail, ...given }: LogOptions,
): Promise<(node: NodeInfo) => Omit<LogRequest, 'parts'>> {
  const inventory = await readInventory(reader).catch(() => undefined);
  const settings = inventory?.settings ?? defaultSettings(chooseRelease(version.minor, undefined, undefined));
  return (node) => {
    const { record } = readRecord(node);
    const imageThere = record?.role === 'edge' && record.state === 'converted' ? record.image : undefined;
    return {
      ...{ node, sinceMs, tail: tail === -1 ? undefined : tail, serverAddr: settings.serverAddr },
      image: given.image ?? imageThere ?? imageOf(settings, 'yurthub'),
      imagePullSecret: given.imagePullSecret ?? settings.imagePullSecret,
    };
  };
}
