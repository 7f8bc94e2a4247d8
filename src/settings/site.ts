import { toggle } from '../flags/flag.js';
import type { Release } from '../releases/release.js';
import { imageOf, type ImageSettings } from './images.js';
import { privateHub } from './security.js';
import { defineSetting, type Remembered, type Setting, valueIn } from './setting.js';

const isIn = ({ servesSites }: Release): boolean => servesSites;

const feature = (name: string, describe: string): Setting<boolean> =>
  defineSetting(toggle(name, describe), true, { isIn, initialIn: isIn });

export const OFFLINE_SETTINGS = {
  localDns: feature('local-dns', "Answer cluster names on each edge node, with a copy of the cluster's CoreDNS"),
  keepPodIps: feature('keep-pod-ips', 'Give each pod the address that it had before a reboot'),
  offlineStart: feature('offline-start', 'Start pods offline: with no DHCP, after an eviction, and on Kubernetes 1.35'),
  readinessKeeper: feature('readiness-keeper', 'Have each site lead calls only to the pods that can answer there'),
};

export const isolatedSites = defineSetting(
  toggle('isolated-sites', "If no pod calls another site's: show flannel only its own pool and the cloud"),
  false,
  { isIn },
);

/** The features of a host's site agent. With all of them off, the host has no agent. */
export const SITE_SETTINGS = { ...OFFLINE_SETTINGS, privateHub, isolatedSites };

export type SiteSettings = Remembered<typeof SITE_SETTINGS>;
/** The key of a setting that turns on one feature of the site agent. */
export type Feature = keyof SiteSettings;
export const FEATURES = Object.keys(SITE_SETTINGS) as Feature[];

export const flagOf = (key: Feature): string => `--${SITE_SETTINGS[key].name}`;

export function featuresOn(settings: SiteSettings): Feature[] {
  return FEATURES.filter((key) => valueIn(settings, key));
}

/** Returns the image that supplies the site agent's Node.js, or undefined if hosts have no agent. */
export function agentImageOf(settings: SiteSettings & ImageSettings): string | undefined {
  return featuresOn(settings).length > 0 ? imageOf(settings, 'nodejs') : undefined;
}
