// Removes the feature gate that an earlier yurtctl put in kube-proxy's ConfigMap. The inventory has the original text.
import { PROXY_CONFIG, PROXY_CONFIG_KEY, restoredConfig } from '../../cluster/kube-proxy.js';
import { objectResult } from '../../cluster/objects/steps.js';
import type { KubeReader } from '../../kube/client.js';
import { objectPath } from '../../kube/paths.js';
import type { ConfigMap } from '../../kube/types.js';
import type { ObjectResult } from '../../results.js';
import type { Session } from '../change-cluster.js';
import type { Inventory } from '../inventory.js';

/** Returns undefined if there is no edit to undo. */
async function readRestoringPatch(reader: KubeReader, inventory: Inventory | undefined): Promise<object | undefined> {
  const before = inventory?.proxyConfigBefore;
  if (before === undefined) return undefined;
  const live = await reader.find<ConfigMap>(objectPath(PROXY_CONFIG));
  const text = live?.data?.[PROXY_CONFIG_KEY];
  if (!live || text === undefined) return undefined;
  const restored = restoredConfig(text, before);
  const metadata = { resourceVersion: live.metadata.resourceVersion };
  return restored === text ? undefined : { metadata, data: { [PROXY_CONFIG_KEY]: restored } };
}

export async function hasProxyEdit(reader: KubeReader, inventory: Inventory | undefined): Promise<boolean> {
  return (await readRestoringPatch(reader, inventory)) !== undefined;
}

export async function restoreProxyConfig({ client, report }: Session, inventory: Inventory): Promise<void> {
  const patch = await readRestoringPatch(client, inventory);
  if (!patch) return;
  await client.patch(objectPath(PROXY_CONFIG), patch);
  report.setObject(proxyResult(true));
}

export function proxyResult(done = false): ObjectResult {
  return objectResult({ ref: PROXY_CONFIG, action: 'update', message: "yurtctl's edit is undone" }, done);
}
