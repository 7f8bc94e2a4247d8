import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { findCniAgents } from '../../engine/facts.js';
import type { Inventory } from '../../engine/inventory.js';
import { Refusal } from '../../errors.js';
import type { KubeReader } from '../../kube/client.js';
import { VERSION } from '../../package.js';
import type { ConvertOptions } from '../../plan/options.js';
import { ofThisLine, settingChanges } from '../../plan/setting-changes.js';
import type { Release } from '../../releases/release.js';
import {
  defaultSettings,
  mergeSettings,
  requireKnownSettings,
  requireSupported,
  type Settings,
} from '../../releases/settings.js';
import type { Change } from '../../results.js';
import { hubBeforeChange } from './hub-trial.js';

export interface Choice {
  /** Those of this run. */
  settings: Settings;
  changes: Change[];
  /** What the inventory is to hold. */
  recorded: Pick<Inventory, 'settings' | 'templatesOf' | 'hubBefore'>;
}

/** Lays the flags over what is recorded. This yurtctl's templates apply only once they are asked for. */
export async function chooseSettings(
  reader: KubeReader,
  { release, found, nodes }: { release: Release; found?: Inventory; nodes: readonly NodeInfo[] },
  options: ConvertOptions,
): Promise<Choice> {
  requireSupported(release, options.settings);
  if (found) requireKnownSettings(found.settings);
  const base = found?.settings ?? { ...defaultSettings(release), cacheAgents: await findCniAgents(reader) };
  const settings = mergeSettings(base, ofThisLine(release, options.settings));
  const isNarrowed = options.edgeNodes !== undefined || options.selector !== undefined;
  const stored = found && isNarrowed ? withNodeDefaultsOf(base, settings) : settings;
  const changes = settingChanges(found?.settings ?? defaultSettings(release), stored);

  const wasAsked = changes.length > 0 || options.settings.release !== undefined;
  if (found && wasAsked) requireNoNewerTemplates(found.templatesOf);
  const templatesOf = wasAsked ? VERSION : (found?.templatesOf ?? VERSION);
  // A first conversion has no other registry to go back to: its components come from this one.
  const before = found ?? { settings: { ...base, imageRegistry: settings.imageRegistry } };
  const hubBefore = hubBeforeChange(nodes, before, settings);
  return { settings, changes, recorded: { settings: stored, templatesOf, hubBefore } };
}

/** A pool or autonomy that is given for a few nodes is theirs alone, and no default for the fleet. */
function withNodeDefaultsOf({ nodePool, poolFromLabel, autonomy }: Settings, settings: Settings): Settings {
  return { ...settings, nodePool, poolFromLabel, autonomy };
}

/** Older templates would undo a newer yurtctl's fixes, and delete the objects that it added. */
function requireNoNewerTemplates(templatesOf: string): void {
  if (!/^\d/.test(templatesOf) || templatesOf.localeCompare(VERSION, 'en', { numeric: true }) <= 0) return;
  const message = `The components are those of yurtctl ${templatesOf}, and this is ${VERSION}`;
  throw new Refusal('NewerFormat', message, 'Upgrade yurtctl to change a setting.');
}
