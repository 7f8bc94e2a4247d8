import { isDeepStrictEqual } from 'node:util';
import type { Api, Json } from '../../control-plane/api.js';
import { inform, keyOf, WorkQueue } from './controller.js';

export const POOL_API = '/apis/apps.openyurt.io/v1beta2';
export const POOL_LABEL = 'apps.openyurt.io/nodepool';

const poolOf = (node: Json): string | undefined => node?.metadata.labels?.[POOL_LABEL];
const isReady = (node: Json) =>
  node.status.conditions?.some(({ type, status }: Json) => type === 'Ready' && status === 'True');

export async function runNodePools(reader: Api, writer: Api): Promise<void> {
  const queue = new WorkQueue();
  const pools = await inform(reader, `${POOL_API}/nodepools`, (pool) => pool && queue.add(keyOf(pool)));
  const nodes = await inform(reader, '/api/v1/nodes', (...versions) => {
    for (const pool of versions.map(poolOf)) if (pool) queue.add(pool);
  });

  queue.start(async (name) => {
    const pool = pools.get(name);
    if (!pool) return;
    const members = [...nodes.values()].filter((node) => poolOf(node) === name);
    const readyNodeNum = members.filter(isReady).length;
    const status = { readyNodeNum, unreadyNodeNum: members.length - readyNodeNum, nodes: members.map(keyOf).sort() };
    const current = { readyNodeNum: 0, unreadyNodeNum: 0, nodes: [], ...pool.status };
    if (isDeepStrictEqual({ ...current, ...status }, current)) return;
    await writer.put(`${POOL_API}/nodepools/${name}/status`, { ...pool, status: { ...current, ...status } });
  });
}
