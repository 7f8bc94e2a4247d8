import { IMAGE_NAMES } from '../releases/release.js';
import type { Settings } from '../releases/settings.js';
import type { Change } from '../results.js';

function byFlag(settings: Settings): Record<string, string> {
  return {
    '--openyurt-version': settings.release,
    '--image-registry': settings.imageRegistry,
    ...Object.fromEntries(IMAGE_NAMES.map((name) => [`--${name}-image`, settings.images[name] ?? ''])),
    '--image-pull-secret': settings.imagePullSecret,
    '--deploy-yurttunnel': String(settings.tunnel),
    '--yurt-tunnel-server-address': settings.tunnelServerAddress,
    '--server-addr': settings.serverAddr.join(','),
    '--hub-arg': settings.hubArgs.join(' '),
    '--bootstrap-mode': settings.bootstrapMode,
    '--cache-agents': settings.cacheAgents.join(','),
    '--node-pool': settings.nodePool,
    '--pool-from-label': settings.poolFromLabel,
    '--autonomy-duration': settings.autonomy,
  };
}

export function settingChanges(before: Settings, after: Settings): Change[] {
  const old = byFlag(before);
  return Object.entries(byFlag(after))
    .map(([setting, to]) => ({ setting, from: old[setting], to }))
    .filter(({ from, to }) => from !== to);
}
