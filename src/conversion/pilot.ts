import { isDeepStrictEqual } from 'node:util';
import { edgeRecordOf } from '../cluster/nodes/conversion.js';
import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { filterEntries, setOf } from '../collections.js';
import { approver } from '../components/approver/index.js';
import { wantedComponents } from '../components/index.js';
import { renderComponents } from '../components/render.js';
import type { Facts } from '../engine/facts.js';
import type { Inventory } from '../engine/inventory.js';
import { describePilot, isInPilot, type Pilot, pilotChanges, type PilotEnding } from '../engine/pilot.js';
import { applicableTo, mergeSettings, requireKnownSettings, requireSupported } from '../engine/settings.js';
import { Refusal, usageError } from '../errors.js';
import { releaseNamed } from '../releases/index.js';
import type { Change } from '../results.js';
import type { Settings } from '../settings/core.js';
import { hubConfigHash } from '../settings/hub-hash.js';
import { HUB_SETTINGS } from '../settings/hub.js';
import { valueIn } from '../settings/setting.js';
import { shortList } from '../text.js';
import type { FleetFile } from './file/fleet-file.js';
import { PILOT } from './file/last-applied.js';
import type { FleetFileRequest } from './file/wanted.js';
import type { ConvertOptions } from './options.js';

/** The inventory's pilot fields. A new pilot gets its `by` and `at` only once the run has the lock. */
export type Pilots = Pick<Inventory, 'pilot' | 'endedPilot'>;

function howToEnd({ isFirst }: Pilot): string {
  return `End it first, with \`yurtctl pilot promote\`${isFirst ? '' : ' or `yurtctl pilot abort`'}`;
}

/** The given settings that apply to the whole fleet, not just the pilot. In a first conversion that is all of them. */
export function fleetFlags(
  found: Inventory | undefined,
  { settings, pilot, endsPilot }: ConvertOptions,
): Partial<Settings> {
  if (endsPilot) {
    const ending = requirePilot(found, endsPilot);
    return endsPilot === 'promote' && ending === found?.pilot ? ending.settings : {};
  }
  if (!pilot || !found) return settings;
  return {
    ...filterEntries<unknown>(settings, (_, key) => !(key in HUB_SETTINGS)),
    images: filterEntries(settings.images ?? {}, (_, name) => name !== 'yurthub'),
  };
}

/** Returns the running pilot, or the one that the same command has ended already, so that the command can be rerun. */
function requirePilot(found: Inventory | undefined, ending: PilotEnding): Pilot {
  const pilot = found?.pilot ?? (found?.endedPilot?.ending === ending ? found.endedPilot : undefined);
  if (!pilot) {
    const hint = 'Begin one with `yurtctl convert --pilot --in-pool POOL`, and the hub settings to try.';
    throw new Refusal('NoPilot', 'No pilot is under way', hint);
  }
  if (ending === 'promote' || !pilot.isFirst) return pilot;
  const hint = 'Undo it with `yurtctl revert --hold`, after which a scheduled convert does nothing.';
  throw usageError('This pilot is the conversion itself, so the fleet has no settings to go back to', hint);
}

/**
 * Filters the nodes of `pilot promote` and `abort`. Unconverted workers outside the pilot are taken only on promoting a
 * pilot of the conversion itself.
 */
export function pilotEndFilter(
  found: Inventory | undefined,
  { endsPilot }: ConvertOptions,
): (node: NodeInfo) => boolean {
  if (!endsPilot) return () => true;
  const pilot = requirePilot(found, endsPilot);
  if (endsPilot === 'abort') return (node) => isInPilot(pilot, node.name) && edgeRecordOf(node) !== undefined;
  return (node) => pilot.isFirst || isInPilot(pilot, node.name) || edgeRecordOf(node) !== undefined;
}

interface Situation {
  found?: Inventory;
  /** The fleet's settings, as this run leaves them. */
  settings: Settings;
  /** The changes that the flags make to the fleet's settings. */
  changes: readonly Change[];
  nodes: readonly NodeInfo[];
  /** The selected edge nodes that are not held. */
  chosen: readonly NodeInfo[];
  places: Facts['places'];
  wishes: FleetFileRequest;
}

export function choosePilot(situation: Situation, options: ConvertOptions): Pilots {
  const { found, settings } = situation;
  if (found?.pilot) requireKnownSettings(mergeSettings(settings, found.pilot.settings));
  if (options.endsPilot)
    return { endedPilot: { ...requirePilot(found, options.endsPilot), ending: options.endsPilot } };
  if (options.pilot) return { pilot: pilotAsked(situation, options.settings) };
  const isAsBefore = found && hubConfigHash(found.settings) === hubConfigHash(settings);
  const pilot = options.file ? pilotOfFile(situation, options.file) : found?.pilot;
  return { pilot, endedPilot: isAsBefore && !pilot ? found.endedPilot : undefined };
}

function pilotOfFile(
  { found, settings: fleet, places, wishes }: Situation,
  { pilot: wanted }: FleetFile,
): Pilot | undefined {
  const typed = found?.pilot?.isOfFile ? undefined : found?.pilot;
  const settings = overridesOf(fleet, fleet, wanted?.settings ?? {});
  if (!wanted || (Object.keys(settings).length === 0 && !wanted.isFirst)) return typed;
  const members = [...places].filter(([, { role, pool }]) => role !== 'cloud' && setOf(wanted.pools).has(pool));
  const [old, isUnchanged] = [found?.pilot, wishes.isUnchanged(PILOT)];
  const added = (isUnchanged ? old : typed)?.nodes ?? [];
  const nodes = [...new Set([...added, ...wanted.nodes, ...members.map(([name]) => name)])].sort();
  const pilot: Pilot = { settings, nodes, isFirst: wanted.isFirst, isOfFile: true, by: '', at: '' };
  if (old?.isFirst === pilot.isFirst && isDeepStrictEqual(pilotChanges(fleet, old), pilotChanges(fleet, pilot)))
    return { ...old, nodes };
  if (isUnchanged) {
    wishes.overruled.push(old ? PILOT : 'the end of the pilot');
    return old;
  }
  if (typed)
    throw new Refusal(
      'PilotUnderWay',
      `Another pilot is under way, of ${describePilot(fleet, typed)}`,
      `${howToEnd(typed)}.`,
    );
  requireNoSharedPart(fleet, pilot);
  return pilot;
}

function pilotAsked({ found, settings: fleet, changes, nodes, chosen }: Situation, given: Partial<Settings>): Pilot {
  if (found && changes.length > 0) {
    throw usageError(
      `A pilot takes only hub settings, and ${shortList(changes.map(({ setting }) => setting))} would change the whole fleet`,
      'Give that in a run without --pilot. To try another registry, pilot its --yurthub-image.',
    );
  }
  if (chosen.length === 0)
    throw usageError('The selection has no edge node that a pilot could take', 'Held nodes count only where named.');
  const { pilot: old } = found ?? {};
  const settings = found ? overridesOf(fleet, mergeSettings(fleet, old?.settings ?? {}), given) : {};
  const isFirst = old?.isFirst ?? !nodes.some(edgeRecordOf);
  const names = chosen.map(({ name }) => name);
  const kept = old?.nodes.filter((name) => !setOf(names).has(name)) ?? [];
  const pilot = { settings, nodes: [...kept, ...names].sort(), isFirst, by: '', at: '' };

  const tried = pilotChanges(fleet, pilot);
  if (tried.length === 0 && !isFirst) {
    const hint = old ? `${howToEnd(old)}.` : 'Give a hub setting, such as --yurthub-image or --hub-arg.';
    throw usageError("--pilot has nothing to try, since the hub's settings are the fleet's", hint);
  }
  if (old && isDeepStrictEqual(pilotChanges(fleet, old), tried)) return { ...old, nodes: pilot.nodes };
  const others = nodes.map(({ name }) => name).filter((name) => setOf(kept).has(name));
  if (old && others.length > 0) {
    const message = `Another pilot is under way, of ${describePilot(fleet, old)}`;
    throw new Refusal('PilotUnderWay', message, `${howToEnd(old)}, or select these too: ${shortList(others)}.`);
  }
  requireNoSharedPart(fleet, pilot);
  return pilot;
}

function overridesOf(fleet: Settings, before: Settings, given: Partial<Settings>): Partial<Settings> {
  const release = releaseNamed(fleet.release);
  requireSupported(release, given);
  const tried = mergeSettings(before, applicableTo(release, given));
  const differing = Object.keys(HUB_SETTINGS)
    .map((key) => [key, valueIn(tried, key)] as const)
    .filter(([key, value]) => !isDeepStrictEqual(value, valueIn(fleet, key)));
  const { yurthub = '' } = tried.images;
  return { ...Object.fromEntries(differing), ...(yurthub !== (fleet.images.yurthub ?? '') && { images: { yurthub } }) };
}

/** Refuses a pilot whose settings would change the shared components, since those serve every node. */
function requireNoSharedPart(fleet: Settings, pilot: Pilot): void {
  const sharedBy = (settings: Settings): unknown => [
    wantedComponents(settings).map(({ rank }) => rank),
    // The approver adapts to a pilot's hubs by itself, so it is rendered the same way for both.
    renderComponents(settings, { seen: new Map([[approver, { hasOpenHubs: true }]]) }),
  ];
  const flags = Object.entries(pilot.settings)
    .map(([key, value]) => ({ ...pilot, settings: { [key]: value } }))
    .filter(({ settings }) => !isDeepStrictEqual(sharedBy(mergeSettings(fleet, settings)), sharedBy(fleet)))
    .flatMap((one) => pilotChanges(fleet, one).map(({ setting }) => setting));
  if (flags.length === 0) return;
  throw usageError(
    `${flags.join(' and ')} cannot be piloted like this, since the shared components would have to change too`,
    'Give it without --pilot. To keep it from some nodes meanwhile, hold them.',
  );
}

/** The change of pilot that the plan shows, if there is one. */
export function pilotChange(found: Inventory | undefined, settings: Settings, { pilot }: Pilots): Change[] {
  const from = found?.pilot && describePilot(found.settings, found.pilot);
  return isDeepStrictEqual(found?.pilot, pilot)
    ? []
    : [{ setting: 'pilot', from, to: pilot && describePilot(settings, pilot) }];
}
