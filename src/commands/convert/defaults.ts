// Which settings a run gives their defaults, and which it must leave out because they cannot work in this cluster.
import { filterEntries } from '../../collections.js';
import type { Start } from '../../components/component.js';
import { COMPONENTS, wantedComponents } from '../../components/index.js';
import { defaultsDue } from '../../engine/convergence.js';
import type { Inventory } from '../../engine/inventory.js';
import { defaultSettings, mergeSettings, recordsIn } from '../../engine/settings.js';
import type { KubeReader } from '../../kube/client.js';
import { VERSION } from '../../package.js';
import type { Release } from '../../releases/release.js';
import type { Change } from '../../results.js';
import type { Settings } from '../../settings/core.js';
import { valueIn } from '../../settings/setting.js';
import type { ConvertOptions } from './options.js';

/** What the flags are laid over: a first conversion's settings, or the recorded ones with the defaults that are due. */
export async function baseSettings(
  reader: KubeReader,
  release: Release,
  found: Inventory | undefined,
  { settings: typed, file }: ConvertOptions,
): Promise<Settings> {
  if (!found) {
    const discovered = await Promise.all(COMPONENTS.map(async ({ discover }) => (await discover?.(reader)) ?? {}));
    return discovered.reduce<Settings>(mergeSettings, defaultSettings(release));
  }
  // Recovered settings are first proved against the hubs as they are.
  if (found.isRecovered) return found.settings;
  const isLeftOut = (_: unknown, key: string): boolean =>
    [typed, file?.pilot?.settings ?? {}].every((given) => valueIn(given, key) === undefined);
  return mergeSettings(found.settings, filterEntries<unknown>(defaultsDue(found), isLeftOut));
}

export interface Vetoes {
  /** The settings that leave the components out. */
  instead: Partial<Settings>;
  /** The keys of those that are openings. */
  openings: string[];
  warnings: string[];
}

/** Of the components that this run would turn on, finds those that cannot work here. */
export async function vetoesOf(reader: KubeReader, start: Start<Settings>): Promise<Vetoes> {
  const running = start.recorded ? wantedComponents(start.recorded) : [];
  const starting = wantedComponents(start.settings).filter((one) => !running.includes(one));
  const answers = await Promise.all(starting.map(async ({ veto }) => veto?.(reader, start)));
  const vetoes = answers.filter((veto) => veto !== undefined);
  return {
    instead: Object.fromEntries(vetoes.flatMap(({ instead }) => Object.entries(instead))),
    openings: vetoes.flatMap(({ instead, isOpening }) => (isOpening ? Object.keys(instead) : [])),
    warnings: vetoes.map(({ warning }) => warning),
  };
}

/** A key stays listed once it has its default, since a default that fails on every canary is taken back. */
export function unchosenAfter(
  found: Inventory | undefined,
  chosen: Partial<Settings>,
  { instead, openings }: Vetoes,
): string[] {
  const isOpen = (key: string): boolean => valueIn(chosen, key) === undefined && !(key in instead);
  return [...new Set([...(found?.unchosen ?? []).filter(isOpen), ...openings])];
}

/** For the plan: the values that stay as they are, and that now count as chosen. */
export function acceptedIn(run: { found?: Inventory; unchosen: string[]; changes: Change[] }): Change[] {
  const { found, unchosen, changes } = run;
  if (!found) return [];
  return recordsIn(defaultsDue(found)).flatMap(([{ name }, , key]) => {
    const [setting, value] = [`--${name}`, String(valueIn(found.settings, key))];
    const isAccepted = !unchosen.includes(key) && !changes.some((change) => change.setting === setting);
    return isAccepted ? [{ setting, from: `${value} (never chosen)`, to: value }] : [];
  });
}

export const VERSION_CHANGE = 'yurtctl';

export function versionChange(found: Inventory | undefined): Change[] {
  const isOther = found && !found.isRecovered && found.version !== VERSION;
  return isOther ? [{ setting: VERSION_CHANGE, from: found.version, to: VERSION }] : [];
}
