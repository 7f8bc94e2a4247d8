import { Refusal } from '../../errors.js';
import { shortHash } from '../../hash.js';
import type { KubeReader } from '../../kube/client.js';
import { readInventory } from '../inventory.js';

export const SETTINGS_CHANGED = 'SettingsChanged';

/** A run that follows would put its own settings back at each pass, so it stops once they are someone else's. */
export class SettingsGuard {
  private known: string | undefined;

  /** To be called under the lock, after the run's own writes. */
  async accept(reader: KubeReader): Promise<void> {
    this.known = await digestOf(reader).catch(() => undefined);
  }

  async require(reader: KubeReader): Promise<void> {
    const now = await digestOf(reader);
    if (now === (this.known ??= now)) return;
    const hint = 'See `yurtctl get settings`. Run this command again only if it is still what is wanted.';
    throw new Refusal(SETTINGS_CHANGED, "Someone else has changed the cluster's settings, so this run stops", hint);
  }
}

async function digestOf(reader: KubeReader): Promise<string> {
  const inventory = await readInventory(reader);
  return shortHash([inventory?.settings, inventory?.pilot, inventory?.isLeaving, inventory?.pace]);
}
