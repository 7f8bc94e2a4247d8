import { seededRandom } from '../sweep.js';

// The longest files, in pairs of like cost. Two cores cannot run them all in the time that CI has.
const PAIRS = [
  ['shop/drill', 'e2e/host-faults'],
  ['e2e/interruptions', 'e2e/drill-faults'],
  ['e2e/certificates', 'e2e/security'],
  ['e2e/foreign', 'e2e/from-blank'],
  ['e2e/layouts', 'e2e/logs'],
  ['integration/follow', 'integration/sites'],
  ['integration/scale', 'integration/follow-fleet'],
];

/** The files that --sample leaves out: one of each pair, by the seed. */
export function unsampled(): string[] {
  const random = seededRandom('files');
  return PAIRS.map((pair) => pair[Math.floor(random() * pair.length)]);
}
