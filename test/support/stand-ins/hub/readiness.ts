import { isIPv6 } from 'node:net';
import { connect, type Json } from '../../control-plane/api.js';
import { follow, type Follower } from '../../control-plane/follow.js';
import { logError } from '../common/program.js';
import type { DiskCache } from './cache.js';
import type { HubOptions } from './options.js';

const CONFIG_MAP = 'yurt-hub-cfg';
const CONFIG_PENDING = `${CONFIG_MAP} configmap is not synced`;
const FILTERS_PENDING = 'resources needed by filters are not synced';

/**
 * Follows what the real hub needs before it serves anyone, and gives a function that says what is still missing.
 * The requests go through the hub's own proxy, so that after a start with no link the cache answers them.
 */
export function followPrerequisites(options: HubOptions, cache: DiskCache): () => string | undefined {
  const { 'bind-proxy-address': host, 'nodepool-name': pool } = options;
  const server = `http://${isIPv6(host) ? `[${host}]` : host}:${options['proxy-port']}`;
  const api = connect({ server, userAgent: 'yurthub/stand-in' });
  const pending = new Map<string, string>();

  function need(reason: string, path: string, follower?: Follower) {
    pending.set(path, reason);
    void follow(api, path, { ...follower, onError: logError }).synced.then(() => pending.delete(path));
  }

  function setAgents({ metadata }: Json, agents = '') {
    if (metadata.name === CONFIG_MAP)
      cache.extraAgents = agents
        .split(',')
        .map((agent) => agent.trim())
        .filter(Boolean);
  }

  const labelled = (selector: string) => `?labelSelector=${encodeURIComponent(selector)}`;
  const configMaps = labelled(`openyurt.io/configmap-name in (${CONFIG_MAP}, leader-hub-${pool})`);
  need(CONFIG_PENDING, `/api/v1/namespaces/${options.namespace}/configmaps${configMaps}`, {
    onChange: (map) => setAgents(map, map.data?.cache_agents),
    onDelete: (map) => setAgents(map),
  });
  if (options['enable-resource-filter']) {
    const pools = options['enable-pool-service-topology']
      ? 'v1alpha1/nodebuckets'
      : options['enable-node-pool'] && 'v1beta2/nodepools';
    need(FILTERS_PENDING, '/api/v1/services');
    if (pools) need(FILTERS_PENDING, `/apis/apps.openyurt.io/${pools}${labelled(`openyurt.io/pool-name=${pool}`)}`);
  }
  return () => [...pending.values()][0];
}
