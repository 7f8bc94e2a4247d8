import { type NodeIdentity, patchNode, withRecord } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { formatDuration } from '../../duration.js';
import type { NodeSession } from '../../engine/nodes/node-rollout.js';
import { EDGE_LABEL, POOL_LABEL } from '../../releases/keys.js';
import type { Problem } from '../../results.js';
import { explainWait } from '../../waiting.js';

// The manager's webhook would put the pool label back from this one.
const DESIRED_POOL_LABEL = 'apps.openyurt.io/desired-nodepool';

/** A stock yurt-manager refuses changes to the edge label, and reverts a node itself when it leaves its pool. */
export async function letManagerRevert(
  { name, uid }: NodeIdentity,
  record: EdgeRecord,
  session: NodeSession,
): Promise<Problem | undefined> {
  const { informers, client, emit, options, signal } = session;
  const labels = { [POOL_LABEL]: null, [DESIRED_POOL_LABEL]: null };
  await patchNode(client, { name, uid }, withRecord({ ...record, state: 'reverting' }, { labels }));

  const tell = explainWait(emit, `yurt-manager to revert ${name}`);
  const look = (): string | undefined => {
    const node = informers.current({ name, uid });
    if (node?.labels[EDGE_LABEL] !== 'true' && node?.conversion !== 'Reverting') return 'Reverted';
    tell(node.conversion === 'Reverting' ? 'its Job is at work' : 'it has not begun');
    return node.conversion === 'RevertFailed' ? node.conversion : undefined;
  };
  const answer = await informers.until(name, look, Date.now() + options.jobTimeoutMs, signal);
  if (answer === 'Reverted') return undefined;
  return {
    reason: answer ?? 'ManagerDidNotRevert',
    message: `yurt-manager ${answer ? 'failed to revert it' : `had not reverted it after ${formatDuration(options.jobTimeoutMs)}`}`,
    hint: `See \`kubectl -n kube-system describe job -l openyurt.io/conversion-node\`, then run the same command again.`,
  };
}
