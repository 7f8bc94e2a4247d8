import { Refusal } from '../../errors.js';
import { shortHash } from '../../hash.js';
import type { Cluster } from '../connect.js';
import { readInventory } from '../inventory.js';

export const SETTINGS_CHANGED = 'SettingsChanged';

/** The configuration that a run rolls out, and that SettingsGuard checks for changes. */
export interface Guarded {
  what: string;
  /** The command that shows the configuration. */
  shownBy: string;
  read: (cluster: Cluster) => Promise<unknown>;
}

const SETTINGS: Guarded = {
  what: "the cluster's settings",
  shownBy: '`yurtctl get settings`',
  async read({ reader }) {
    const inventory = await readInventory(reader);
    return [inventory?.settings, inventory?.pilot, inventory?.isLeaving, inventory?.pace];
  },
};

/** Stops a run with --follow when someone else changes the settings, since its next pass would overwrite them. */
export class SettingsGuard {
  private known: string | undefined;
  private accepted: string | undefined;

  constructor(private readonly guarded = SETTINGS) {}

  /** Takes the current settings as the run's own. Call it under the lock, after the run's writes. */
  async accept(cluster: Cluster): Promise<void> {
    if (this.guarded !== SETTINGS) return;
    // Only a run's first pass changes the settings, so after a failed read those of an earlier pass still stand.
    this.known = this.accepted = await SETTINGS.read(cluster).then(shortHash, () => this.accepted);
  }

  async require(cluster: Cluster): Promise<void> {
    const { what, shownBy, read } = this.guarded;
    const now = shortHash(await read(cluster));
    if (now === (this.known ??= now)) return;
    const hint = `See ${shownBy}. Run this command again only if it is still what is wanted.`;
    throw new Refusal(SETTINGS_CHANGED, `Someone else has changed ${what}, so this run stops`, hint);
  }
}
