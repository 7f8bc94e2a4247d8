import { parseDuration } from '../duration.js';
import { value } from '../flags/flag.js';
import { readAs, textThat } from '../flags/forms.js';
import type { Labels } from '../kube/types.js';
import { isLabelKey, isPoolName, POOL_NAME_RULE } from '../names.js';
import { POOL_SELECTORS, selectedPool } from './pool-selectors.js';
import type { Remembered } from './setting.js';
import { defineSetting, type Setting } from './setting.js';

export const POOL_NAME = textThat(isPoolName, POOL_NAME_RULE);
const LABEL_KEY = textThat(isLabelKey, 'Give a label key, such as example.com/site.');
const AUTONOMY_WORDS = ['forever', 'off'];
const AUTONOMY = readAs((text) => {
  const ms = parseDuration(text) ?? -1;
  // OpenYurt reads zero as "never evict".
  if (ms === 0) return 'forever';
  return AUTONOMY_WORDS.includes(text) || ms >= 1000 ? text : undefined;
}, 'Give forever, off, or a duration of 1s or more such as 72h. There is no unit for days.');

const needsPools =
  (flag: string): Setting['refusalIn'] =>
  ({ nodePoolApi }) =>
    nodePoolApi === undefined ? ['has no NodePools', `Leave out ${flag}.`] : undefined;

/**
 * The defaults for nodes that have no pool or autonomy yet. A run that selects some nodes applies them only to those.
 */
export const NODE_SETTINGS = {
  nodePool: defineSetting(value('node-pool', 'NodePool of the edge nodes', POOL_NAME), 'edge', {
    excludes: 'poolFromLabel',
    clears: 'poolSelectors',
    initialIn: ({ nodePoolApi }) => (nodePoolApi === undefined ? '' : undefined),
    refusalIn: needsPools('--node-pool'),
  }),
  poolFromLabel: defineSetting(
    value('pool-from-label', 'Make one pool for each value of this node label', LABEL_KEY),
    '',
    {
      refusalIn: needsPools('--pool-from-label'),
    },
  ),
  poolSelectors: defineSetting(POOL_SELECTORS, [], {
    isLongList: true,
    refusalIn: (release, given) => (given.length > 0 ? needsPools('--pool-selector')?.(release, given) : undefined),
  }),
  autonomy: defineSetting(
    value('autonomy-duration', 'For how long: a duration, forever or off', { ...AUTONOMY, offers: AUTONOMY_WORDS }),
    'forever',
    {
      refusalIn: ({ hasAutonomyDurations }, autonomy) =>
        hasAutonomyDurations || AUTONOMY_WORDS.includes(autonomy)
          ? undefined
          : ['cannot limit autonomy to a duration', 'Give --autonomy-duration forever or off.'],
    },
  ),
};

/** The settings that decide which pool a node joins. */
export type PoolRule = Pick<Remembered<typeof NODE_SETTINGS>, 'poolFromLabel' | 'nodePool' | 'poolSelectors'>;

export function poolFor({ labels }: { labels: Labels }, { poolFromLabel, nodePool, poolSelectors }: PoolRule): string {
  const selected = selectedPool(labels, poolSelectors);
  if (selected !== undefined || poolFromLabel === '') return selected ?? nodePool;
  return (Object.hasOwn(labels, poolFromLabel) && labels[poolFromLabel]) || '';
}
