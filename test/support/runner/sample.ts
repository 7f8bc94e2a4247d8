import { seededRandom } from '../sweep.js';

// The longest files, in groups of like cost. Two cores cannot run them all in the time that CI has.
const GROUPS = [
  ['shop/shop', 'shop/chain', 'shop/dark-site'],
  ['shop/drill', 'e2e/host-faults', 'e2e/interruptions', 'e2e/drill-faults'],
  ['e2e/certificates', 'e2e/security'],
  ['e2e/foreign', 'e2e/from-blank'],
  ['e2e/layouts', 'e2e/logs', 'e2e/air-gap'],
  ['integration/follow', 'integration/sites', 'integration/scale', 'integration/follow-fleet'],
  ['integration/verdicts', 'integration/decisions', 'integration/pace'],
  ['integration/package', 'integration/released'],
];

/** The files that --sample leaves out: all but one of each group, by the seed. */
export function unsampled(): string[] {
  const random = seededRandom('files');
  return GROUPS.flatMap((group) => group.toSpliced(Math.floor(random() * group.length), 1));
}
