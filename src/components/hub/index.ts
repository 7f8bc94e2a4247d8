import type { ConfigMap, Manifest } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { HUB_CONFIG } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import { component } from '../component.js';
import { clusterInfoToApply } from './cluster-info.js';
import { agentsIn, findCniAgents, uncachedAmong } from './network-agents.js';

const agentsOf = (config: Manifest | undefined): string => (config as ConfigMap | undefined)?.data?.cache_agents ?? '';

/** What the hubs need in the cluster. The servant puts the hub itself on each host. */
export const hub = component<Settings, string | undefined>({
  rank: 20,
  discover: async (reader) => ({ cacheAgents: await findCniAgents(reader) }),
  observe: async (reader, { release, serverAddr }, server) =>
    releaseNamed(release).needsClusterInfo ? clusterInfoToApply(reader, serverAddr[0] ?? server) : undefined,
  render: ({ settings, release, layout, seen = '', templates }) =>
    templates(release.templates.hub, {
      cacheAgents: settings.cacheAgents.join(),
      clusterInfo: layout.isForNames ? 'any' : seen,
    }),
  otherImages: ['yurthub'],
  isOverruled: ({ cacheAgents }, desired, live) =>
    cacheAgents !== undefined && desired.metadata.name === HUB_CONFIG && agentsOf(desired) !== agentsOf(live),
  // yurtctl changes no object that someone else created, so a setting that lives in one is theirs to apply.
  warnings({ settings, steps }) {
    const theirs = steps.find(({ ref, action }) => action === 'keep' && ref.name === HUB_CONFIG);
    const uncached = theirs ? uncachedAmong(settings.cacheAgents, agentsOf(theirs.live)) : [];
    return [
      uncached.length > 0 &&
        `ConfigMap kube-system/yurt-hub-cfg is someone else's, so add ${uncached.join()} to its cache_agents yourself.`,
    ];
  },
  recover: (objects) => ({
    cacheAgents: agentsIn(agentsOf(objects.find(({ metadata }) => metadata.name === HUB_CONFIG))),
  }),
});
