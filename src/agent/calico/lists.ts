import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Manifest } from '../../kube/types.js';
import { HUB_CONFIG } from '../../releases/keys.js';
import { agentsOf, uncachedAmong } from '../../settings/cache-agents.js';
import type { HubCache } from '../cache/files.js';
import { refuse } from '../proxy/status.js';
import { CALICO_NODE } from './plugin.js';

export function hubCachesCalico(cache: Pick<HubCache, 'object'>, hubNamespace: string): boolean {
  const config = cache.object(`yurthub/configmaps.v1.core/${hubNamespace}/${HUB_CONFIG}`) as Manifest | undefined;
  return uncachedAmong([CALICO_NODE], agentsOf(config)).length === 0;
}

/**
 * Makes Felix list each kind through a hub that caches it. A watch alone leaves out every object that has not changed.
 */
export class CalicoLists {
  /** The lists that the hub has cached, keyed by path and selectors so that a watch finds its list. */
  private readonly cachedLists = new Set<string>();
  private readonly uncachedWatches = new Set<ServerResponse>();

  constructor(private readonly isCaching: () => boolean) {}

  /** Returns false if the request should go on to the hub. */
  answers(request: IncomingMessage, response: ServerResponse, path: string, query: URLSearchParams): boolean {
    if (request.method !== 'GET' || !request.headers['user-agent']?.startsWith(`${CALICO_NODE}/`)) return false;
    const key = [path, query.get('labelSelector'), query.get('fieldSelector')].join(' ');
    if (!query.has('watch')) {
      // Pagination is turned off, since the hub would cache only the last page.
      query.delete('limit');
      request.url = `${path}?${query.toString()}`;
      if (query.has('resourceVersion') && this.isCaching()) this.cachedLists.add(key);
      return false;
    }
    if (this.cachedLists.has(key) || query.has('sendInitialEvents')) return false;
    if (this.isCaching()) {
      // The watch is expired only once, in case the client lists in a way that is not recognised here.
      this.cachedLists.add(key);
      refuse(response, 410, 'Expired', "this must be listed again, for the hub's cache");
      return true;
    }
    this.uncachedWatches.add(response.on('close', () => this.uncachedWatches.delete(response)));
    return false;
  }

  /** Ends the watches that began before the hub was told to cache for Calico. */
  look(): void {
    if (this.uncachedWatches.size > 0 && this.isCaching()) for (const watch of this.uncachedWatches) watch.destroy();
  }
}
