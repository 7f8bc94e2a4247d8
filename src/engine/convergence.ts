// Finds the defaults, hub settings and host programs that a fleet has yet to get from this yurtctl.
import { isDeepStrictEqual } from 'node:util';
import { isForeignEdge, isOnHub, readRecord } from '../cluster/nodes/conversion.js';
import type { NodeInfo } from '../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../cluster/nodes/record.js';
import { filterEntries } from '../collections.js';
import { areOutdated } from '../releases/host-programs.js';
import { releaseNamed } from '../releases/index.js';
import type { Change } from '../results.js';
import type { Settings } from '../settings/core.js';
import { hasHubSettings } from '../settings/hub-hash.js';
import { valueIn } from '../settings/setting.js';
import type { Inventory } from './inventory.js';
import { settingsOn } from './pilot.js';
import { defaultSettings, mergeSettings, settingChanges } from './settings.js';

/** The defaults that the fleet lacks though nobody declined them. Any that a pilot overrides waits for its end. */
export function defaultsDue(inventory: Inventory): Partial<Settings> {
  const { unchosen = [], pilot } = inventory;
  return defaultsLacking(inventory, (key) => unchosen.includes(key) && !(key in (pilot?.settings ?? {})));
}

/** The defaults that the fleet lacks, and that are not applied until the operator decides. */
export function defaultsUndecided(inventory: Pick<Inventory, 'settings' | 'undecided'>): Partial<Settings> {
  return defaultsLacking(inventory, (key) => inventory.undecided?.includes(key) ?? false);
}

/** The defaults that the fleet lacks, and that the operator is not known to have declined. */
export function defaultsNotDeclined(inventory: Inventory): Partial<Settings> {
  return { ...defaultsDue(inventory), ...defaultsUndecided(inventory) };
}

function defaultsLacking(
  { settings }: Pick<Inventory, 'settings'>,
  isAsked: (key: string) => boolean,
): Partial<Settings> {
  return filterEntries<unknown>(
    defaultSettings(releaseNamed(settings.release)),
    (value, key) => isAsked(key) && !isDeepStrictEqual(value, valueIn(settings, key)),
  );
}

export function describeDefaultsDue(inventory: Inventory): Change[] {
  return settingChanges(inventory.settings, mergeSettings(inventory.settings, defaultsDue(inventory)));
}

/** What a converted host can be behind on: the hub's settings, or yurtctl's host programs. */
export type Lag = 'settings' | 'programs';

/** What a converted host has yet to get. */
export function lagOf(record: EdgeRecord, settings: Settings): Lag[] {
  return [
    ...(hasHubSettings(record, settings) ? [] : ['settings' as const]),
    ...(areOutdated(record.programs, releaseNamed(settings.release)) ? ['programs' as const] : []),
  ];
}

/** The nodes whose hub may have other settings than these, and so read another ConfigMap. */
export function hubsBehind(nodes: readonly NodeInfo[], fleet: Pick<Inventory, 'settings' | 'pilot'>): NodeInfo[] {
  return nodes.filter((node) => {
    const { record, damage } = readRecord(node);
    if (damage ?? isForeignEdge(node)) return true;
    return record?.role === 'edge' && !(isOnHub(node, record) && hasHubSettings(record, settingsOn(node.name, fleet)));
  });
}
