import * as v from 'valibot';
import { mapValues, setOf } from '../collections.js';
import type { Change } from '../results.js';
import type { Settings } from '../settings/core.js';
import { hubConfigHash } from '../settings/hub-hash.js';
import { HUB_SETTINGS } from '../settings/hub.js';
import { count } from '../text.js';
import { mergeSettings, settingChanges } from './settings.js';

const overridesSchema = v.object({
  ...mapValues<{ schema: v.GenericSchema }, v.GenericSchema>(HUB_SETTINGS, ({ schema }) => v.optional(schema)),
  images: v.optional(v.record(v.string(), v.string())),
}) as v.GenericSchema as v.GenericSchema<unknown, Partial<Settings>>;

/** A pilot tries hub settings, or the conversion itself, on some nodes before the rest of the fleet. */
export const pilotSchema = v.object({
  /** Only the hub settings that differ from the fleet's. */
  settings: overridesSchema,
  nodes: v.array(v.string()),
  /** The pilot tries the conversion itself, so the other nodes stay unconverted. */
  isFirst: v.boolean(),
  /** A fleet file began the pilot, and ends it by leaving it out. */
  isOfFile: v.optional(v.literal(true)),
  by: v.string(),
  at: v.string(),
});

export type Pilot = v.InferOutput<typeof pilotSchema>;

export const PILOT_ENDINGS = ['promote', 'abort'] as const;
export type PilotEnding = (typeof PILOT_ENDINGS)[number];

export function isInPilot(pilot: Pilot | undefined, node: string): pilot is Pilot {
  return pilot !== undefined && setOf(pilot.nodes).has(node);
}

export function settingsOn(node: string, { settings, pilot }: { settings: Settings; pilot?: Pilot }): Settings {
  return isInPilot(pilot, node) ? mergeSettings(settings, pilot.settings) : settings;
}

export function hashOfPilot(fleet: Settings, pilot: Pilot | undefined): string {
  return hubConfigHash(mergeSettings(fleet, pilot?.settings ?? {}));
}

export function pilotChanges(fleet: Settings, pilot: Pilot): Change[] {
  return settingChanges(fleet, mergeSettings(fleet, pilot.settings));
}

export function describeTrial(changes: readonly Change[], isFirst: boolean): string {
  const flags = changes.map(({ setting, to = '' }) => `${setting}=${to}`);
  return [...(isFirst ? ['the conversion'] : []), ...flags].join(' ') || "the fleet's settings";
}

export function describePilot(fleet: Settings, pilot: Pilot): string {
  return `${describeTrial(pilotChanges(fleet, pilot), pilot.isFirst)} on ${count(pilot.nodes.length, 'node')}`;
}
