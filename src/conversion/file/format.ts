// The fleet file's keys. Each key is a flag, so its value is validated, described and defaulted in one place.
import { filterEntries } from '../../collections.js';
import { HOLD_REASON } from '../../engine/nodes/holding.js';
import { PACE_FLAGS, PLAN_FLAGS, ROLLOUT_FLAGS } from '../../engine/options.js';
import { SETTING_DEFINITIONS } from '../../engine/settings.js';
import { type Flag, type Flags, list, notEmpty, toggle, value } from '../../flags/flag.js';
import { ANY_TEXT, FILE, textThat } from '../../flags/forms.js';
import { HUB_SETTINGS } from '../../settings/hub.js';
import { IMAGE_FLAGS } from '../../settings/images.js';
import { NODE_SETTINGS, POOL_NAME } from '../../settings/nodes.js';
import { isLabelTerm } from '../../settings/pool-selectors.js';
import { CLOUD_NODES, PRE_PULL_FLAGS } from '../options.js';

export const FILE_HEADER = { apiVersion: 'yurtctl.openyurt.io/v1', kind: 'Fleet' } as const;

export const FILENAME = notEmpty(
  value('filename', 'A fleet file with settings, pools, pilot and holds, or - for stdin; flags win', FILE, {
    alias: 'f',
  }),
  "Give a file's path, or - for stdin.",
);

const nodes = (describe: string): Flag<string[] | undefined> => list('nodes', describe, ANY_TEXT);
const pools = (describe: string): Flag<string[] | undefined> => list('pools', describe, POOL_NAME);
const LABEL = textThat(isLabelTerm, 'Give labels, as { site: berlin }.');

/** The keys of each section. `pools` and `holds` describe one list item, and `pilotSettings` is `pilot.settings`. */
export const SECTIONS = {
  settings: {
    ...filterEntries<Flag>(SETTING_DEFINITIONS, (record) => record !== NODE_SETTINGS.poolSelectors),
    ...IMAGE_FLAGS,
    cloudNodes: CLOUD_NODES,
  },
  rollout: {
    ...filterEntries<Flag>(ROLLOUT_FLAGS, (_, key) => !(key in PLAN_FLAGS)),
    ...filterEntries<Flag>(PACE_FLAGS, (flag) => flag !== PACE_FLAGS.followMs),
    ...PRE_PULL_FLAGS,
  },
  pools: {
    name: value('name', "The pool's name", POOL_NAME),
    selector: notEmpty(
      list('selector', 'The labels that each of its nodes has', LABEL),
      'Give a label, or leave it out.',
    ),
    nodes: nodes('Nodes that are in it whatever their labels'),
    windows: { ...PACE_FLAGS.windows, describe: "Its own windows, in place of the rollout's" },
  },
  pilot: {
    pools: pools('The pools that take part'),
    nodes: nodes('The nodes that take part'),
    isFirst: toggle('first', 'It tries the conversion itself, so the other nodes stay unconverted'),
  },
  pilotSettings: { ...HUB_SETTINGS, yurthub: IMAGE_FLAGS.yurthub },
  holds: {
    reason: HOLD_REASON,
    pools: pools('The pools that are held'),
    nodes: nodes('The nodes that are held'),
    fleet: toggle('fleet', 'Every worker is held'),
  },
} satisfies Record<string, Flags>;
