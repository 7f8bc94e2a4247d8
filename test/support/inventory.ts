import type { Json } from './control-plane/index.js';
import { type Fleet, SYSTEM } from './fleet.js';

export const INVENTORY = `${SYSTEM}/configmaps/yurtctl-inventory`;

export async function inventoryOf({ api }: Fleet): Promise<Json> {
  return JSON.parse((await api.get(INVENTORY)).data['inventory.json']);
}

/** Leaves the inventory as another release of yurtctl might have. */
export async function editInventory(fleet: Fleet, edit: (inventory: Json) => unknown): Promise<void> {
  const inventory = await inventoryOf(fleet);
  edit(inventory);
  await fleet.api.patch(INVENTORY, { data: { 'inventory.json': JSON.stringify(inventory) } });
}

/** After a revert of a selection, so that the next convert is like a first one but for the components. */
export async function forgetRollouts(fleet: Fleet): Promise<void> {
  const holds = `${SYSTEM}/configmaps/yurtctl-holds`;
  if (await fleet.api.tryGet(holds)) await fleet.api.delete(holds);
  if (await fleet.api.tryGet(INVENTORY))
    await editInventory(fleet, (inventory) => Object.assign(inventory, { pace: undefined, trials: undefined }));
}
