import { statSync } from 'node:fs';
import { relative } from 'node:path';
import { ROOT } from '../yurtctl.js';
import type { Tier } from './tiers.js';

// The files that take longest, longest first. Started late, one of them would end alone on an idle machine.
const LONGEST = [
  ...[
    'shop/outages',
    'shop/release',
    'shop/chain',
    'shop/shop',
    'shop/dark-site',
    'e2e/interruptions',
    'shop/drill',
    'e2e/drill-faults',
    'e2e/host-faults',
    'e2e/certificates',
  ],
  ...['e2e/foreign', 'e2e/security', 'e2e/layouts'],
  ...['follow', 'sites', 'rollout', 'verdicts', 'decisions', 'pace', 'scale', 'follow-fleet', 'package'].map(
    (name) => `integration/${name}`,
  ),
];

/** As in `e2e/convert`. */
export const nameOf = (file: string): string => relative(`${ROOT}test`, file).replace(/\.test\.ts$/, '');

/** Clusters start before light jobs, and long files before short ones. The size of a file stands in for its time. */
export function priorityOf(tier: Tier, file: string): number {
  // The unit tier needs no download, and gives the first result.
  if (tier.isOneJob) return Number.MAX_SAFE_INTEGER;
  const place = LONGEST.indexOf(nameOf(file));
  const length = place < 0 ? statSync(file).size : 1e6 * (LONGEST.length - place);
  return (tier.load === 'cluster' ? 1e9 : 0) + length;
}
