import { dirname } from 'node:path';
import type { Server } from 'node:tls';
import type { AgentContext } from '../context.js';
import { HUB_SERVING_PEM } from '../paths.js';
import { trustInCluster } from '../peers/index.js';
import { readText, stampOf } from '../system.js';

/** The agent stands where the hub did, so it shows the hub's certificate. Its peers are shown the node's. Both may rotate. */
export function certificatePresenter(path: string, servers: readonly Server[]): () => void {
  let shown: string | undefined;
  return () => {
    const pem = readText(path);
    if (!pem || pem === shown) return;
    for (const server of servers) server.setSecureContext({ cert: pem, key: pem, ...trustInCluster() });
    shown = pem;
  };
}

/** Neither the hub nor the kubelet syncs a certificate that it has rotated, and offline an empty one cannot be replaced. */
export function certificateSaver({ config, run }: Pick<AgentContext, 'config' | 'run'>): () => Promise<void> {
  const saved = new Map<string, string>();
  return async () => {
    for (const path of [HUB_SERVING_PEM, config.identity]) {
      const stamp = stampOf(path);
      if (stamp && stamp !== saved.get(path) && (await run(['sync', path, dirname(path)])).isOk) saved.set(path, stamp);
    }
  };
}
