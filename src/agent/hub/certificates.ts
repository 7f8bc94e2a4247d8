import { dirname } from 'node:path';
import type { Server } from 'node:tls';
import type { AgentContext } from '../context.js';
import { HUB_SERVING_PEM } from '../paths.js';
import { trustInCluster } from '../peers/index.js';
import { readText, stampOf } from '../system.js';

/**
 * Returns a function that reloads the servers' certificate after a rotation: the hub's for clients, or the node's for
 * peers.
 */
export function certificatePresenter(path: string, servers: readonly Server[]): () => void {
  let shown: string | undefined;
  return () => {
    const pem = readText(path);
    if (!pem || pem === shown) return;
    for (const server of servers) server.setSecureContext({ cert: pem, key: pem, ...trustInCluster() });
    shown = pem;
  };
}

/**
 * Returns a function that syncs rotated certificates to disk. Neither the hub nor the kubelet does, and offline an
 * empty one cannot be replaced.
 */
export function certificateSaver({ config, run }: Pick<AgentContext, 'config' | 'run'>): () => Promise<void> {
  const saved = new Map<string, string>();
  return async () => {
    for (const path of [HUB_SERVING_PEM, config.identity]) {
      const stamp = stampOf(path);
      if (stamp && stamp !== saved.get(path) && (await run(['sync', path, dirname(path)])).isOk) saved.set(path, stamp);
    }
  };
}
