// Lays the flags and the fleet file over what the cluster has recorded.
import type { Hold } from '../cluster/nodes/holds.js';
import { requiredApisCheck, versionCheck } from '../engine/access.js';
import type { Cluster } from '../engine/connect.js';
import type { Facts } from '../engine/facts.js';
import type { Inventory } from '../engine/inventory.js';
import { whyHeld } from '../engine/nodes/selection.js';
import { isNarrowed, withPace } from '../engine/options.js';
import { isEmptyPace, recordedWith } from '../engine/pace/recorded.js';
import { hashOfPilot } from '../engine/pilot.js';
import { asSettings, hubSettingsOf, mergeSettings, settingChanges } from '../engine/settings.js';
import type { Preflight } from '../findings/check.js';
import { chooseRelease } from '../releases/index.js';
import type { Release } from '../releases/release.js';
import type { Change, Problem } from '../results.js';
import type { Settings } from '../settings/core.js';
import { hubConfigHash } from '../settings/hub-hash.js';
import {
  acceptedIn,
  baseSettings,
  choicesAfter,
  type UnchosenSettings,
  unmetPreconditions,
  warnOfUndecided,
} from './defaults.js';
import { PILOT } from './file/last-applied.js';
import { fileWarnings, FleetFileRequest } from './file/wanted.js';
import { withHoldsOf } from './holds.js';
import type { ConvertOptions } from './options.js';
import { choosePilot, fleetFlags, pilotEndFilter, type Pilots } from './pilot.js';
import { chooseSettings, type ChosenSettings } from './settings.js';
import { assignRoles, cloudNodesAfter, type Roles } from './targets/roles.js';
import { reopened, whyStillRejected } from './trial/gate.js';

/** What a convert has decided from its flags, the fleet file and the inventory: settings, roles, holds and pilot. */
export interface Decision extends ChosenSettings, Roles {
  /** The cluster's facts, with the holds as this run leaves them. */
  facts: Facts;
  storedHolds: readonly Hold[];
  storedPlaces: Facts['places'];
  /** The run's options, with the effective pace. Their `settings` are only those that the run asks for. */
  options: ConvertOptions;
  release: Release;
  unchosenSettings: UnchosenSettings;
  /** The settings that the run leaves unchanged, and records as the operator's choice. */
  accepted: Change[];
  pilots: Pilots;
  /** The other fields that the run is to store in the inventory. */
  inventoryExtras: Pick<Inventory, 'pace' | 'trials' | 'file' | 'cloudNodes' | 'isWhole'>;
  /** The items of the fleet file that a later command has overridden. */
  overruled: readonly string[];
  /** Why requested hub settings are left out: a canary has failed with them. */
  unmet?: Problem;
  warnings: string[];
}

export async function decide(
  { reader, version }: Cluster,
  typed: ConvertOptions,
  { stored, found }: { stored: Facts; found?: Inventory },
  preflight: Preflight,
): Promise<Decision> {
  const nodes = stored.nodes.items;
  const wishes = new FleetFileRequest(typed, found);
  const [forFleet, filePace] = [fleetFlags(found, typed), wishes.pace()];
  const given = wishes.settingsAmong(forFleet);
  const options = withPace({ ...typed, settings: given, cloudNodes: wishes.cloudNodes(stored) }, filePace);
  const release = chooseRelease(version.minor, found?.settings.release, given.release);
  const access = {
    reader,
    version,
    release,
    command: 'convert',
    localDns: typed.settings.localDns,
    dryRun: typed.dryRun,
  } as const;
  const warnings = await preflight([versionCheck, requiredApisCheck], access);

  const base = await baseSettings(reader, release, found, typed);
  const choose = (instead: Partial<Settings>): ChosenSettings =>
    chooseSettings(
      { release, found, base, nodes },
      { ...options, settings: { ...given, ...instead, images: { ...given.images, ...instead.images } } },
    );
  const leftOut = await unmetPreconditions(reader, {
    settings: choose({}).settings,
    recorded: found?.settings,
    given,
    nodes,
  });
  const asked = choose(leftOut.instead);

  // With --follow, the flags count as newly typed only in the first pass.
  const isFresh = !typed.rolloutState?.hasDecided;
  const evidence = { nodes, trials: found?.trials };
  const whyNot = (hash: string, recorded: string | undefined, isTyped: boolean): Problem | undefined =>
    hash === recorded || (isFresh && typed.retry) ? undefined : whyStillRejected(hash, evidence, isFresh && isTyped);
  const recordedHash = found && hubConfigHash(found.settings);
  const isTyped =
    !!found &&
    hubConfigHash(mergeSettings(found.settings, fleetFlags(found, { ...typed, settings: typed.typedSettings }))) !==
      recordedHash;
  const ofFleet = whyNot(hubConfigHash(asked.settings), recordedHash, isTyped);
  const choice =
    ofFleet && found ? choose({ ...leftOut.instead, ...asSettings(hubSettingsOf(found.settings)) }) : asked;
  const { settings } = choice;

  const { cloud, edge: selected } = assignRoles(options, stored, found);
  const edge = selected.filter(pilotEndFilter(found, options));
  const facts = withHoldsOf(options, stored, { settings, wishes, selected: edge });
  const chosen = edge.filter(({ name }) => !whyHeld(facts, name, options.edgeNodes));
  const changes = settingChanges(mergeSettings(base, leftOut.instead), asked.recorded.settings);
  const wanted = choosePilot({ settings, changes, found, nodes, chosen, places: facts.places, wishes }, typed);
  const recordedPilotHash = hashOfPilot(settings, found?.pilot);
  const ofPilot = wanted.pilot && whyNot(hashOfPilot(settings, wanted.pilot), recordedPilotHash, typed.pilot);
  const pilots = ofPilot ? { ...wanted, pilot: found?.pilot } : wanted;

  const inUse = [hubConfigHash(settings), hashOfPilot(settings, pilots.pilot)];
  const givenAgain = inUse.filter(
    (hash) =>
      (isFresh && typed.retry) || ![recordedHash, found && hashOfPilot(found.settings, found.pilot)].includes(hash),
  );
  // Pace flags given with --edge-nodes are for that run alone, and are not recorded.
  const pace = found && typed.edgeNodes ? filePace : recordedWith(filePace, typed.typedPace);
  const unchosenSettings = choicesAfter(found, forFleet, leftOut);
  return {
    ...{
      ...choice,
      cloud,
      edge,
      facts,
      storedHolds: stored.holds,
      storedPlaces: stored.places,
      options,
      release,
      unchosenSettings,
      pilots,
    },
    accepted: acceptedIn(found, forFleet),
    inventoryExtras: {
      pace: isEmptyPace(pace) ? undefined : pace,
      trials: found?.trials && reopened(found.trials, givenAgain, nodes),
      file: wishes.applied(choice.recorded.settings, ofPilot ? [PILOT] : []),
      cloudNodes: cloudNodesAfter(cloud, options, found),
      isWhole: found?.isWhole ?? (isNarrowed(options) || options.endsPilot === 'abort' ? undefined : true),
    },
    overruled: wishes.overruled,
    unmet: ofFleet ?? ofPilot,
    warnings: [
      ...warnings,
      ...leftOut.warnings,
      ...fileWarnings(typed, stored),
      ...warnOfUndecided(settings, unchosenSettings),
    ],
  };
}
