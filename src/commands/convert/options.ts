import { ADD_ON_SETTINGS } from '../../components/index.js';
import { isNarrowed, type RunOptions, runOptions, SELECTION_FLAGS } from '../../engine/options.js';
import type { PilotEnding } from '../../engine/pilot.js';
import { usageError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import { type Flags, list, orElse, toggle, value, type Values } from '../../flags/flag.js';
import { ANY_TEXT, duration, oneOf } from '../../flags/forms.js';
import { COMPONENT_FLAGS } from '../../settings/components.js';
import { HUB_FLAGS } from '../../settings/hub.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { SECURITY_FLAGS } from '../../settings/security.js';
import { OFFLINE_SETTINGS } from '../../settings/site.js';
import type { FleetFile } from './file/read.js';

export const CLOUD_NODES = list(
  'cloud-nodes',
  'Nodes that stay in the cloud, as control-plane nodes always do',
  ANY_TEXT,
  { alias: 'c' },
);

export const PRE_PULL_FLAGS = {
  prePull: value(
    'pre-pull',
    'First fetch the images to the nodes; =only stops there',
    oneOf(['first', 'only', 'off']),
    { ifAlone: 'first' },
  ),
  pullTimeoutMs: orElse('1h', value('pre-pull-timeout', "Time limit for each node's download", duration(1000))),
};

const ROLE_FLAGS = {
  cloudNodes: orElse('', CLOUD_NODES),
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
  Offline: OFFLINE_SETTINGS,
  Security: SECURITY_FLAGS,
  'Add-ons': ADD_ON_SETTINGS,
};

export interface ConvertOptions extends RunOptions, Values<typeof ROLE_FLAGS>, Values<typeof PRE_PULL_FLAGS> {
  file?: FleetFile;
  /** Makes the pool for nodes that are yet to join. */
  awaitsNodes?: boolean;
  pilot: boolean;
  endsPilot?: PilotEnding;
}

export function convertOptions(args: Arguments, file?: FleetFile): ConvertOptions {
  const { autonomousNodes, ...roles } = args.readAll({ ...ROLE_FLAGS, ...PRE_PULL_FLAGS });
  const [run, pilot] = [runOptions(args, file?.windowsByPool), args.read(PILOT)];
  if (pilot && file) throw usageError('--pilot and -f exclude each other', 'Give the pilot in the file, under pilot.');
  if (pilot && !isNarrowed(run))
    throw usageError('--pilot needs a selection', 'Choose its nodes with --in-pool, --edge-nodes or -l.');
  // The Go yurtctl reads an empty list as "not given", and scripts rely on that.
  return { ...run, ...roles, pilot, file, autonomousNodes: autonomousNodes?.length ? autonomousNodes : undefined };
}
