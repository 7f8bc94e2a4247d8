import { posix } from 'node:path';
import type { NodeInfo } from '../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../cluster/nodes/record.js';
import { groupBy } from '../collections.js';
import { edgeRecordOf } from '../commands/convert/edge-targets.js';
import type { ConfigMap, Deployment, Manifest, PodSpec } from '../kube/types.js';
import { isUrl } from '../names.js';
import { EVACUATOR, HUB_CONFIG, POOL_LABEL, READINESS_KEEPER, VOLUME_GUARD } from '../releases/keys.js';
import type { ImageName, Release } from '../releases/release.js';
import { BOOTSTRAP_MODES, defaultSettings, imageOf, type Settings } from '../releases/settings.js';
import { hubConfigHash } from '../servant/job.js';
import { printTaint } from '../settings/tolerations.js';
import { agentsIn } from './hub/network-agents.js';

// The templates' own.
const BUILT_IN_TOLERATION =
  /^(node-role\.kubernetes\.io\/(control-plane|master):NoSchedule|node\.kubernetes\.io\/[a-z-]+)$/;

/** Reads the settings back from yurtctl's objects and records. Those leave --server-addr and --hub-arg unknown. */
export function recoverSettings(release: Release, objects: readonly Manifest[], nodes: readonly NodeInfo[]): Settings {
  const podOf = (name: string): PodSpec | undefined =>
    (
      objects.find(({ apiVersion, metadata }) => apiVersion === 'apps/v1' && metadata.name === name) as
        Deployment | undefined
    )?.spec?.template.spec;
  const [manager, server, agent] = [release.manager, 'yurt-tunnel-server', 'yurt-tunnel-agent'].map(podOf);
  const [keeper, guard, evacuator] = [READINESS_KEEPER, VOLUME_GUARD, EVACUATOR].map(podOf);
  const inCloud = manager ?? keeper ?? guard ?? server;
  const hubConfig = objects.find(({ metadata }) => metadata.name === HUB_CONFIG) as ConfigMap | undefined;
  const converted = nodes.flatMap((node) => {
    const record = edgeRecordOf(node);
    return record && !record.convertedBy ? [{ labels: node.labels, ...record }] : [];
  });

  const imageIn = (pod: PodSpec | undefined): string | undefined => pod?.containers[0]?.image;
  const settings: Settings = {
    ...withImages(defaultSettings(release), [
      [release.manager, imageIn(manager)],
      ['yurthub', commonest(converted.map(({ image }) => image))],
      ['yurt-tunnel-server', imageIn(server)],
      ['yurt-tunnel-agent', imageIn(agent)],
      ['nodejs', imageIn(keeper ?? guard ?? evacuator)],
    ]),
    imagePullSecret: (inCloud ?? agent ?? evacuator)?.imagePullSecrets?.[0]?.name ?? '',
    tolerations: (inCloud?.tolerations ?? []).map(printTaint).filter((text) => !BUILT_IN_TOLERATION.test(text)),
    tunnel: (server ?? agent) !== undefined,
    tunnelServerAddress: valuesOf(agent, '--tunnelserver-addr')[0] ?? '',
    cacheAgents: agentsIn(hubConfig?.data?.cache_agents),
    // A manager that has the endpoint hooks is from before the keeper, so nobody has turned that off.
    readinessKeeper:
      keeper !== undefined || !valuesOf(manager, '--disable-independent-webhooks')[0]?.includes('endpoints'),
    volumeGuard: guard !== undefined,
    cloudDrivers: valuesOf(guard, '--cloud-drivers').flatMap((list) => list.split(',').filter(Boolean)),
    ...noticeOf(evacuator),
    ...poolRuleOf(converted),
    autonomy: commonest(converted.filter(({ optedOut }) => !optedOut).map(({ autonomy }) => autonomy)) ?? 'forever',
  };
  const hash = commonest(converted.map((record) => record.hash));
  const candidates = BOOTSTRAP_MODES.map((bootstrapMode) => ({ ...settings, bootstrapMode }));
  return candidates.find((candidate) => hubConfigHash(candidate) === hash) ?? settings;
}

function withImages(defaults: Settings, found: readonly [ImageName, string | undefined][]): Settings {
  const registries = found.flatMap(([name, image]) => {
    const suffix = `/${name}:${defaults.release}`;
    return image?.endsWith(suffix) ? [image.slice(0, -suffix.length)] : [];
  });
  const settings = { ...defaults, imageRegistry: commonest(registries) ?? defaults.imageRegistry };
  const others = found.flatMap(([name, image]) =>
    image && image !== imageOf(settings, name) ? [[name, image] as const] : [],
  );
  return { ...settings, images: Object.fromEntries(others) };
}

function noticeOf(pod: PodSpec | undefined): Pick<Settings, 'terminationNotice' | 'noticeHeaders' | 'evacuateArgs'> {
  const [source = ''] = valuesOf(pod, '--on-notice');
  const folder = pod?.volumes?.find(({ name }) => name === 'notice')?.hostPath?.path;
  return {
    terminationNotice: folder === undefined || isUrl(source) ? source : posix.join(folder, posix.basename(source)),
    noticeHeaders: valuesOf(pod, '--notice-header'),
    evacuateArgs: argsOf(pod).filter((arg) => !/^--(on-notice|notice-header)=/.test(arg)),
  };
}

/** How new nodes get their pool. A label that pools follow wins, since one pool for all would merge sites. */
function poolRuleOf(converted: readonly (EdgeRecord & Pick<NodeInfo, 'labels'>)[]): Partial<Settings> {
  const followed = converted.flatMap(({ labels, pool }) =>
    Object.keys(labels).filter((key) => key !== POOL_LABEL && pool !== '' && labels[key] === pool),
  );
  const [poolFromLabel, [only, another]] = [commonest(followed), new Set(converted.map(({ pool }) => pool))];
  if (poolFromLabel !== undefined) return { poolFromLabel };
  return only === undefined || another !== undefined ? {} : { nodePool: only };
}

/** With the kubelet's escape for $ undone. */
function argsOf(pod: PodSpec | undefined): string[] {
  return (pod?.containers[0]?.args ?? []).map((arg) => arg.replaceAll('$$', '$'));
}

function valuesOf(pod: PodSpec | undefined, flag: string): string[] {
  return argsOf(pod).flatMap((arg) => (arg.startsWith(`${flag}=`) ? [arg.slice(flag.length + 1)] : []));
}

function commonest(values: readonly string[]): string | undefined {
  return groupBy(values, (value) => value).sort(([, a], [, b]) => b.length - a.length)[0]?.[0];
}
