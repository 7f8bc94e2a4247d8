// With --isolated-sites, a site's CNI watches its own nodes, and all that are of no isolated site. A label selector has
// no "or", but `notin` also admits a node that lacks the label. So a site is spelt as digits, one label for each, and
// the selector turns away every other value of each digit.
import { shortHash } from '../../hash.js';
import type { Labels } from '../../kube/types.js';
import { SITE_LABELS } from '../../releases/keys.js';

const BASE = 36;
const DIGITS = Array.from({ length: BASE }, (_, digit) => digit.toString(BASE));

/** Returns a pool's site labels. Two pools get the same labels once in 46,656 times, and then merely see each other. */
export function siteLabels(pool: string): Labels {
  const code = parseInt(shortHash(pool), 16);
  const digitAt = (place: number): string => (Math.floor(code / BASE ** place) % BASE).toString(BASE);
  return Object.fromEntries(SITE_LABELS.map((key, place) => [key, digitAt(place)]));
}

export const isIsolated = ({ labels }: { labels: Labels }): boolean => SITE_LABELS.every((key) => key in labels);

/** Returns the patch that adds or removes a Node's site labels. Empty if they are already right. */
export function siteLabelPatch(labels: Labels, pool: string, isIsolated: boolean): Record<string, string | null> {
  const wanted = isIsolated ? siteLabels(pool) : {};
  return Object.fromEntries(
    SITE_LABELS.filter((key) => labels[key] !== wanted[key]).map((key) => [key, wanted[key] ?? null]),
  );
}

export function siteSelector(pool: string): string {
  return Object.entries(siteLabels(pool))
    .map(([key, own]) => `${key} notin (${DIGITS.filter((digit) => digit !== own).join()})`)
    .join();
}
