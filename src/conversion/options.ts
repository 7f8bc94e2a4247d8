import { filterEntries } from '../collections.js';
import { ADD_ON_SETTINGS } from '../components/index.js';
import { isNarrowed, type RunOptions, runOptions, SELECTION_FLAGS } from '../engine/options.js';
import { RECORDED_FLAGS } from '../engine/pace/flags.js';
import type { PilotEnding } from '../engine/pilot.js';
import { readSettings } from '../engine/settings.js';
import { usageError } from '../errors.js';
import type { Arguments } from '../flags/arguments.js';
import { type Flags, list, toggle, type Values, withDefault } from '../flags/flag.js';
import { ANY_TEXT } from '../flags/forms.js';
import { COMPONENT_FLAGS } from '../settings/components.js';
import type { Settings } from '../settings/core.js';
import { HUB_FLAGS } from '../settings/hub.js';
import { NODE_SETTINGS } from '../settings/nodes.js';
import { SECURITY_FLAGS } from '../settings/security.js';
import { isolatedSites, OFFLINE_SETTINGS } from '../settings/site.js';
import type { FleetFile } from './file/fleet-file.js';

export const CLOUD_NODES = list(
  'cloud-nodes',
  'Nodes that stay in the cloud, as control-plane nodes always do',
  ANY_TEXT,
  { alias: 'c' },
);

export const PRE_PULL_FLAGS = { prePull: RECORDED_FLAGS.prePull, pullTimeoutMs: RECORDED_FLAGS.pullTimeoutMs };

export const RETRY = toggle(
  'retry',
  'Try again the hub settings that a canary has failed, with another canary if need be',
);
export const OVERWRITE = toggle(
  'overwrite',
  'Apply all of the fleet file, even where a later command has decided otherwise',
);

const ROLE_FLAGS = {
  cloudNodes: withDefault('', CLOUD_NODES),
  autonomousNodes: list('autonomous-nodes', 'Nodes whose pods survive disconnection', ANY_TEXT, {
    alias: 'a',
    shownDefault: 'all edge nodes',
  }),
};
const PILOT = toggle('pilot', 'Give the hub settings to the selected nodes alone, until `yurtctl pilot promote`');
const { nodePool, poolFromLabel, ...otherNodeSettings } = NODE_SETTINGS;
const { cloudNodes, ...otherRoleFlags } = ROLE_FLAGS;

/** The flags that say what the cluster is to become, by their heading in the help. */
export const CONVERSION_GROUPS: Readonly<Record<string, Flags>> = {
  Nodes: { ...SELECTION_FLAGS, nodePool, cloudNodes, poolFromLabel, ...otherRoleFlags, ...otherNodeSettings },
  Components: COMPONENT_FLAGS,
  Hub: { ...HUB_FLAGS, pilot: PILOT },
  Offline: { ...OFFLINE_SETTINGS, isolatedSites },
  Security: SECURITY_FLAGS,
  'Add-ons': ADD_ON_SETTINGS,
};

export interface ConvertOptions extends RunOptions, Values<typeof ROLE_FLAGS> {
  file?: FleetFile;
  /** The part of `settings` that comes from the command line, and not from the fleet file. */
  typedSettings: Partial<Settings>;
  retry: boolean;
  overwrite: boolean;
  /** Create the NodePool even if it has no members, for nodes that have yet to join. */
  awaitsNodes?: boolean;
  pilot: boolean;
  endsPilot?: PilotEnding;
}

export function convertOptions(args: Arguments, file?: FleetFile): ConvertOptions {
  const { autonomousNodes, ...roles } = args.readAll({ ...ROLE_FLAGS, retry: RETRY, overwrite: OVERWRITE });
  const [run, pilot] = [runOptions(args), args.read(PILOT)];
  if (roles.overwrite && !file) throw usageError('--overwrite is for a fleet file', 'Add -f, or leave it out.');
  const typed = {
    typedSettings: readSettings(args.without(...(file?.flags ?? []))),
    typedPace: filterEntries(run.typedPace, (_, name) => !file?.flags.has(name) || !(name in file.pace.flags)),
  };
  if (pilot && file) throw usageError('--pilot and -f exclude each other', 'Give the pilot in the file, under pilot.');
  if (pilot && !isNarrowed(run))
    throw usageError('--pilot needs a selection', 'Choose its nodes with --in-pool, --edge-nodes or -l.');
  // The Go yurtctl reads an empty list as "not given", and scripts rely on that.
  return {
    ...run,
    ...roles,
    ...typed,
    pilot,
    file,
    autonomousNodes: autonomousNodes?.length ? autonomousNodes : undefined,
  };
}
