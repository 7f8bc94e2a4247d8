import { releaseNamed } from '../../releases/index.js';
import type { Settings } from '../../settings/core.js';
import { component } from '../component.js';
import { clusterInfoToApply } from './cluster-info.js';

/** What the hubs need in the cluster. The servant puts the hub itself on each host. */
export const hub = component<Settings, string | undefined>({
  rank: 20,
  observe: async (reader, { release, serverAddr }, { server }) =>
    releaseNamed(release).needsClusterInfo ? clusterInfoToApply(reader, serverAddr[0] ?? server) : undefined,
  render: ({ release, layout, seen = '', templates }) =>
    templates(release.templates.hub, { clusterInfo: layout.isForNames ? 'any' : seen }),
  otherImages: ['yurthub'],
});
