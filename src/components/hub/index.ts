import { releaseNamed } from '../../releases/index.js';
import { HUB_CONFIG } from '../../releases/keys.js';
import { agentsOf, uncachedAmong } from '../../settings/cache-agents.js';
import type { Settings } from '../../settings/core.js';
import { component } from '../component.js';
import { clusterInfoToApply } from './cluster-info.js';
import { findCniAgents } from './network-agents.js';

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
});
