import type { EdgeRecord } from '../cluster/nodes/record.js';
import { FIRST_MINOR_WITH_STABLE_HASH } from '../cluster/pods/images.js';
import { predatesAgent } from '../migrations.js';
import { type Feature, featuresOn, flagOf, SITE_SETTINGS, type SiteSettings } from '../settings/site.js';

const WORKS = 'on';
const LONGEST_REASON = 300;
/** No flag turns it off, so every host with an agent is asked for it. */
const HUB_LOCK = { key: 'hubLock', name: 'hub-lock' };

export function featureEnv(settings: SiteSettings): Record<string, string> {
  const names = featuresOn(settings).map((key) => SITE_SETTINGS[key].name);
  return names.length > 0 ? { SITE_FEATURES: names.join() } : {};
}

/** For the node's record: what the host was asked for, and what its servant said it cannot have. */
export function featuresAfter(settings: SiteSettings, verdict: string): EdgeRecord['features'] {
  const gaps = new Map([...verdict.matchAll(/^gap=(\S+) (.+)$/gm)].map(([, name, why]) => [name, why]));
  const asked = featuresOn(settings).map((key) => ({ key, name: SITE_SETTINGS[key].name }));
  if (asked.length === 0) return undefined;
  return Object.fromEntries(
    [...asked, HUB_LOCK].map(({ key, name }) => [key, gaps.get(name)?.slice(0, LONGEST_REASON) ?? WORKS]),
  );
}

/** Unix seconds by the host's clock, which also says when its containers started. */
export function timeIn(verdict: string, name: 'endedAt' | 'certifiedAt'): number | undefined {
  const seconds = new RegExp(`^${name}=(\\d+)$`, 'm').exec(verdict)?.[1];
  return seconds === undefined ? undefined : Number(seconds);
}

export function hasFeature({ features }: Pick<EdgeRecord, 'features'>, key: Feature | 'hubLock'): boolean {
  return features?.[key] === WORKS;
}

/** Why a host that was asked for it cannot have it. */
export function whyUnsupportedOn(
  { features }: Pick<EdgeRecord, 'features'>,
  key: Feature | 'hubLock',
): string | undefined {
  return features?.[key] === WORKS ? undefined : features?.[key];
}

/** Whether the agent refuses kube-proxy's streaming watch. A host that cannot lead kube-proxy there has the keeper's gap. */
export function isProxyBehindAgent(record: EdgeRecord): boolean {
  return (
    !predatesAgent(record) &&
    hasFeature(record, 'offlineStart') &&
    whyUnsupportedOn(record, 'readinessKeeper') === undefined
  );
}

/** They name no node, so that a fleet of like hosts gets one warning. */
export function unsupportedWarnings(record: Pick<EdgeRecord, 'features'>, settings: SiteSettings): string[] {
  const gaps = featuresOn(settings).map((key) => [`${flagOf(key)} is left out`, whyUnsupportedOn(record, key)]);
  // Where the agent can have no rules at all, that has been said.
  if (!gaps.some(([, why]) => why === whyUnsupportedOn(record, 'hubLock')))
    gaps.push(["A root pod on the host's network can act as its node", whyUnsupportedOn(record, 'hubLock')]);
  return gaps.flatMap(([what = '', why]) =>
    why ? [`${what} where ${why}. \`yurtctl check\` names those nodes.`] : [],
  );
}

/** Whether, offline, its agent starts a pod with imagePullPolicy Always from the image that the pod last ran. */
export function startsWithoutPull({ record, kubeletMinor }: { record: EdgeRecord; kubeletMinor: number }): boolean {
  return hasFeature(record, 'offlineStart') && kubeletMinor >= FIRST_MINOR_WITH_STABLE_HASH;
}
