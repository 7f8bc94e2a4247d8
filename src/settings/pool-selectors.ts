import { groupBy, memoized } from '../collections.js';
import { usageError } from '../errors.js';
import { repeated } from '../flags/flag.js';
import { textThat } from '../flags/forms.js';
import type { Labels } from '../kube/types.js';
import { isLabelKey, isPoolName } from '../names.js';

// Each pool selector is stored as it is typed: POOL:KEY=VALUE[,KEY=VALUE].

const LABEL_VALUE = /^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$/;

export function splitSelector(text: string): { pool: string; terms: string[] } {
  const [pool = '', terms = ''] = text.split(/:(.*)/s);
  return { pool, terms: terms.split(',') };
}

export function isLabelTerm(term: string): boolean {
  const [key = '', value, more] = term.split('=');
  return isLabelKey(key) && value !== undefined && LABEL_VALUE.test(value) && more === undefined;
}

const SELECTOR = textThat((text) => {
  const { pool, terms } = splitSelector(text);
  return isPoolName(pool) && terms.every(isLabelTerm);
}, 'Give POOL:KEY=VALUE[,KEY=VALUE], such as berlin:site=berlin.');

const FLAG = repeated(
  'pool-selector',
  "A pool and the labels of its nodes, as POOL:KEY=VALUE; repeatable. '' clears those recorded",
  SELECTOR,
);

export const POOL_SELECTORS: typeof FLAG = {
  ...FLAG,
  read(typed) {
    const selectors = FLAG.read(typed);
    const [pool] =
      groupBy(selectors ?? [], (text) => splitSelector(text).pool).find(([, same]) => same.length > 1) ?? [];
    if (pool === undefined) return selectors;
    throw usageError(`--pool-selector is given twice for ${pool}`, 'Give each pool one, with all its labels.');
  },
};

// Indexes the selectors by their first term, since a fleet may have thousands of both nodes and selectors.
const byFirstTerm = memoized((selectors: readonly string[]) => {
  const ranked = selectors.map((text, rank) => ({ ...splitSelector(text), rank }));
  return new Map(groupBy(ranked, ({ terms: [first = ''] }) => first));
});

/** Returns the pool of the first selector that these labels match. */
export function selectedPool(labels: Labels, selectors: readonly string[]): string | undefined {
  if (selectors.length === 0) return undefined;
  const own = Object.entries(labels).map((label) => label.join('='));
  const candidates = own.flatMap((term) => byFirstTerm(selectors).get(term) ?? []);
  return candidates.sort((a, b) => a.rank - b.rank).find(({ terms }) => terms.every((term) => own.includes(term)))
    ?.pool;
}
