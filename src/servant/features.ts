import type { EdgeRecord } from '../cluster/nodes/record.js';
import { FIRST_MINOR_WITH_STABLE_HASH } from '../cluster/pods/images.js';
import { predatesAgent } from '../migrations.js';
import { type Feature, featuresOn, flagOf, SITE_SETTINGS, type SiteSettings } from '../settings/site.js';

const WORKS = 'on';
const LONGEST_REASON = 300;
/** The hub lock has no flag to turn it off, so every host with an agent is asked for it. */
const HUB_LOCK = { key: 'hubLock', name: 'hub-lock' };

export function featureEnv(settings: SiteSettings): Record<string, string> {
  const names = featuresOn(settings).map((key) => SITE_SETTINGS[key].name);
  return names.length > 0 ? { SITE_FEATURES: names.join() } : {};
}

/** The features to record for a node: for each requested one, `on` or the servant's reason why it is unsupported. */
export function featuresAfter(settings: SiteSettings, verdict: string): EdgeRecord['features'] {
  const unsupported = new Map([...verdict.matchAll(/^gap=(\S+) (.+)$/gm)].map(([, name, why]) => [name, why]));
  const asked = featuresOn(settings).map((key) => ({ key, name: SITE_SETTINGS[key].name }));
  if (asked.length === 0) return undefined;
  return Object.fromEntries(
    [...asked, HUB_LOCK].map(({ key, name }) => [key, unsupported.get(name)?.slice(0, LONGEST_REASON) ?? WORKS]),
  );
}

/** Reads a time from a verdict, in Unix seconds by the host's clock, which also dates its containers' starts. */
export function timeIn(verdict: string, name: 'endedAt' | 'certifiedAt'): number | undefined {
  const seconds = new RegExp(`^${name}=(\\d+)$`, 'm').exec(verdict)?.[1];
  return seconds === undefined ? undefined : Number(seconds);
}

export function hasFeature({ features }: Pick<EdgeRecord, 'features'>, key: Feature | 'hubLock'): boolean {
  return features?.[key] === WORKS;
}

/** Why a requested feature is unsupported on a host. Returns undefined if it works, or was not requested. */
export function whyUnsupportedOn(
  { features }: Pick<EdgeRecord, 'features'>,
  key: Feature | 'hubLock',
): string | undefined {
  return features?.[key] === WORKS ? undefined : features?.[key];
}

/** Whether the agent refuses kube-proxy's streaming watch. A host that cannot route it there also lacks the keeper. */
export function isProxyBehindAgent(record: EdgeRecord): boolean {
  return (
    !predatesAgent(record) &&
    hasFeature(record, 'offlineStart') &&
    whyUnsupportedOn(record, 'readinessKeeper') === undefined
  );
}

/** Warnings about unsupported features. They name no node, so that a fleet of similar hosts gets one warning. */
export function unsupportedWarnings(record: Pick<EdgeRecord, 'features'>, settings: SiteSettings): string[] {
  const unsupported = featuresOn(settings).map((key) => [`${flagOf(key)} is left out`, whyUnsupportedOn(record, key)]);
  // If the agent can set no rules at all, a feature's warning has given the same reason already.
  if (!unsupported.some(([, why]) => why === whyUnsupportedOn(record, 'hubLock')))
    unsupported.push(["A root pod on the host's network can act as its node", whyUnsupportedOn(record, 'hubLock')]);
  return unsupported.flatMap(([what = '', why]) =>
    why ? [`${what} where ${why}. \`yurtctl check\` names those nodes.`] : [],
  );
}

/** Whether, offline, the node's agent starts a pod with imagePullPolicy Always from the image that the pod last ran. */
export function startsWithoutPull({ record, kubeletMinor }: { record: EdgeRecord; kubeletMinor: number }): boolean {
  return hasFeature(record, 'offlineStart') && kubeletMinor >= FIRST_MINOR_WITH_STABLE_HASH;
}
