import type { Manifest } from '../kube/types.js';
import { renderAddOns, type WebhookCertificate, webhooksOf } from '../releases/add-ons.js';
import { releaseNamed } from '../releases/index.js';
import { type ComponentName, IMAGE_NAMES } from '../releases/release.js';
import { render } from '../releases/render.js';
import { imageOf, type Settings } from '../releases/settings.js';
import { parseToleration } from '../settings/tolerations.js';

const MOST_MANAGERS = 2;
const FIRST_MINOR_WITH_MATCH_CONDITIONS = 28;

/** What the components need to know of the cluster. */
export interface Layout {
  /** With none, as in a one-node cluster, the cloud components may run anywhere. */
  cloudNodeCount: number;
  pools: readonly string[];
  /** False where someone else has installed yurt-manager. */
  installManager: boolean;
  /** The kubeconfig for kube-public/cluster-info, where that is yurtctl's to make. */
  clusterInfo?: string;
  /** By the name of their webhook. */
  certificates?: ReadonlyMap<string, WebhookCertificate>;
  /** The newest, unless given. */
  serverMinor?: number;
}

function componentsOf(settings: Settings, installManager: boolean): ComponentName[] {
  const wanted = { manager: installManager, hub: true, tunnel: settings.tunnel };
  return (['manager', 'hub', 'tunnel'] as const).filter((name) => wanted[name]);
}

/** Every shared object, in the order to apply them. Pools come last: their webhook is the manager. */
export function renderComponents(settings: Settings, layout: Layout): Manifest[] {
  const release = releaseNamed(settings.release);
  const values = {
    images: Object.fromEntries(IMAGE_NAMES.map((name) => [name, imageOf(settings, name)])),
    imagePullSecret: settings.imagePullSecret,
    cacheAgents: settings.cacheAgents.join(','),
    hasCloudNodes: layout.cloudNodeCount > 0,
    managerReplicas: Math.min(Math.max(layout.cloudNodeCount, 1), MOST_MANAGERS),
    tolerations: settings.tolerations.flatMap((text) => parseToleration(text) ?? []),
    hasMatchConditions: (layout.serverMinor ?? Infinity) >= FIRST_MINOR_WITH_MATCH_CONDITIONS,
    pools: layout.pools,
    hasPools: release.nodePoolApi !== undefined,
    clusterInfo: layout.clusterInfo ?? '',
    ...release.templateValues,
    ...tunnelValues(settings.tunnelServerAddress),
  };
  const templates = componentsOf(settings, layout.installManager).flatMap((name) => release.components[name].templates);
  const pools = release.nodePoolApi === undefined ? [] : [`${release.version}/nodepools`];
  const renderAll = (names: readonly string[]): Manifest[] => names.flatMap((name) => render(name, values));
  return [...renderAll(templates), ...renderAddOns(settings, values, layout.certificates), ...renderAll(pools)];
}

function tunnelValues(address: string): { tunnelServerArg: string; tunnelAgentArg: string } {
  if (address === '') return { tunnelServerArg: '', tunnelAgentArg: '' };
  const host = address.replace(/:\d+$/, '').replace(/^\[|\]$/g, '');
  const isIp = /^[\d.]+$|:/.test(host);
  return {
    tunnelServerArg: `${isIp ? '--cert-ips' : '--cert-dns-names'}=${host}`,
    tunnelAgentArg: `--tunnelserver-addr=${address}`,
  };
}

export function listImages(settings: Settings): { name: string; image: string }[] {
  const release = releaseNamed(settings.release);
  return componentsOf(settings, true)
    .flatMap((component) => release.components[component].images)
    .concat(webhooksOf(settings).length > 0 || settings.terminationNotice ? ['nodejs'] : [])
    .map((name) => ({ name, image: imageOf(settings, name) }));
}
