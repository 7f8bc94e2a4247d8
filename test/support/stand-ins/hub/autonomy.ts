import type { Api, Json } from '../../control-plane/api.js';
import { logError } from '../common/program.js';
import type { DiskCache } from './cache.js';
import { refuse, reply, type Exchange } from './request.js';

/** The kubelet's Node comes from the cache even when the link is up. Asking for it sets the Autonomy condition. */
export async function answerNodeRead({ response, target }: Exchange, cache: DiskCache, api: Api | undefined) {
  const path = `/api/v1/nodes/${target.name}`;
  let node = cache.get(target);
  if (api && (!node || withAutonomy(node))) {
    try {
      node = await api.get(path);
      const changed = withAutonomy(node);
      if (changed) node = await api.put(`${path}/status`, changed);
    } catch (error) {
      logError(error);
    }
  }
  if (node) reply(response, 200, node);
  else refuse(response, 500, `the hub cannot get node ${target.name}`);
}

/** A copy with the condition put right, or undefined if it is right already. A duration alone leaves it False. */
function withAutonomy(node: Json): Json {
  const { annotations = {}, labels = {} } = node.metadata;
  const enabled =
    annotations['node.beta.openyurt.io/autonomy'] === 'true' && labels['openyurt.io/is-edge-worker'] !== 'false';
  const [status, reason] = enabled ? ['True', 'autonomy enabled successfully'] : ['False', 'autonomy disabled'];
  const conditions: Json[] = node.status.conditions ?? [];
  if (conditions.some((condition) => condition.type === 'Autonomy' && condition.status === status)) return undefined;

  const now = new Date().toISOString();
  const autonomy = { type: 'Autonomy', status, reason, lastHeartbeatTime: now, lastTransitionTime: now };
  return {
    ...node,
    status: { ...node.status, conditions: [...conditions.filter(({ type }) => type !== 'Autonomy'), autonomy] },
  };
}
