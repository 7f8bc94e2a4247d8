// Which settings a run gives their defaults, and which it must leave out because they cannot work in this cluster.
import { filterEntries } from '../collections.js';
import type { PreconditionInput } from '../components/component.js';
import { findCniAgents } from '../components/hub/network-agents.js';
import { wantedComponents } from '../components/index.js';
import { defaultsDue, defaultsNotDeclined, defaultsUndecided } from '../engine/convergence.js';
import type { Inventory } from '../engine/inventory.js';
import { defaultSettings, mergeSettings, settingEntries } from '../engine/settings.js';
import type { KubeReader } from '../kube/client.js';
import { VERSION } from '../package.js';
import type { Release } from '../releases/release.js';
import type { Change } from '../results.js';
import type { Settings } from '../settings/core.js';
import { valueIn } from '../settings/setting.js';
import type { ConvertOptions } from './options.js';

/** The settings before flags: the defaults in a first conversion, else the recorded ones plus any defaults due. */
export async function baseSettings(
  reader: KubeReader,
  release: Release,
  found: Inventory | undefined,
  { settings: typed, file, endsPilot }: ConvertOptions,
): Promise<Settings> {
  if (!found) return mergeSettings(defaultSettings(release), { cacheAgents: await findCniAgents(reader) });
  // Whoever aborts a pilot wants its nodes back on what the fleet has.
  if (endsPilot === 'abort') return found.settings;
  const isLeftOut = (_: unknown, key: string): boolean =>
    [typed, file?.pilot?.settings ?? {}].every((given) => valueIn(given, key) === undefined);
  return mergeSettings(found.settings, filterEntries<unknown>(defaultsDue(found), isLeftOut));
}

export interface UnmetPreconditions {
  /** The settings that turn off the components whose preconditions are not met. */
  instead: Partial<Settings>;
  /** The keys in `instead` that leave a security opening. */
  openings: string[];
  warnings: string[];
}

/** Checks the preconditions of the components that this run would turn on. */
export async function unmetPreconditions(
  reader: KubeReader,
  start: PreconditionInput<Settings>,
): Promise<UnmetPreconditions> {
  const running = start.recorded ? wantedComponents(start.recorded) : [];
  const starting = wantedComponents(start.settings).filter((one) => !running.includes(one));
  const answers = await Promise.all(starting.map(async ({ precondition }) => precondition?.(reader, start)));
  const unmet = answers.filter((precondition) => precondition !== undefined);
  return {
    instead: Object.fromEntries(unmet.flatMap(({ instead }) => Object.entries(instead))),
    openings: unmet.flatMap(({ instead, isOpening }) => (isOpening ? Object.keys(instead) : [])),
    warnings: unmet.map(({ warning }) => warning),
  };
}

/** The inventory's lists of settings for which the operator has made no choice. */
export type UnchosenSettings = Required<Pick<Inventory, 'unchosen' | 'undecided'>>;

/** A key stays in `unchosen` even once it has its default, since a default that fails every canary is rolled back. */
export function choicesAfter(
  found: Inventory | undefined,
  chosen: Partial<Settings>,
  { instead, openings }: UnmetPreconditions,
): UnchosenSettings {
  const isOpen = (key: string): boolean => valueIn(chosen, key) === undefined && !(key in instead);
  return {
    unchosen: [...new Set([...(found?.unchosen ?? []).filter(isOpen), ...openings])],
    undecided: Object.keys(found ? defaultsUndecided(found) : {}).filter(isOpen),
  };
}

/** For the plan: the values that stay as they are, and that the operator has now chosen over their defaults. */
export function acceptedIn(found: Inventory | undefined, chosen: Partial<Settings>): Change[] {
  if (!found) return [];
  return settingEntries(defaultsNotDeclined(found))
    .filter(([, , key]) => valueIn(chosen, key) === valueIn(found.settings, key))
    .map(([{ name }, , key]) => {
      const value = String(valueIn(chosen, key));
      return { setting: `--${name}`, from: value, to: `${value}, by your choice` };
    });
}

export function warnOfUndecided(settings: Settings, { undecided }: UnchosenSettings): string[] {
  return settingEntries(defaultsUndecided({ settings, undecided })).map(([{ name }, safe, key]) => {
    const flag = (value: unknown): string => `--${name}=${String(value)}`;
    return `Nothing shows whether you chose ${flag(valueIn(settings, key))}, so it stays, and \`yurtctl check\` fails for any security risk that it leaves. Give that flag once to confirm it, or give ${flag(safe)}.`;
  });
}

export const VERSION_CHANGE = 'yurtctl';

export function versionChange(found: Inventory | undefined): Change[] {
  const isOther = found && !found.isRecovered && found.version !== VERSION;
  return isOther ? [{ setting: VERSION_CHANGE, from: found.version, to: VERSION }] : [];
}
