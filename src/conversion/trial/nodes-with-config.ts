import { isOnHub, readRecord } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { groupBy, memoized } from '../../collections.js';
import { whyUnhealthy } from '../../engine/pace/canaries.js';
import { groupOf, type TrialSubject } from '../../engine/pace/trials.js';

/** An edge node that has been given a particular hub configuration. */
export type NodeWithConfig = NodeInfo & { record: EdgeRecord };

const holdersByGroup = memoized((nodes: readonly NodeInfo[]) => {
  const edge = nodes.flatMap((node): NodeWithConfig[] => {
    const { record } = readRecord(node);
    return record?.role === 'edge' && record.state !== 'reverting' ? [{ ...node, record }] : [];
  });
  return new Map(
    groupBy(edge, ({ record, platform }) => groupOf({ ...record, programs: record.programs?.digest ?? '', platform })),
  );
});

/** The nodes that have been given a configuration. A record is written before the servant runs, so a kill loses none. */
export function nodesWithConfig(nodes: readonly NodeInfo[], subject: TrialSubject): readonly NodeWithConfig[] {
  return holdersByGroup(nodes).get(groupOf(subject)) ?? [];
}

export function isHealthy(holder: NodeWithConfig): boolean {
  return isOnHub(holder, holder.record) && !holder.record.awaited && whyUnhealthy(holder) === undefined;
}

/** What is wrong with a converted node. Returns undefined if it is NotReady, or its conversion is unfinished. */
export function faultOf(holder: NodeWithConfig): string | undefined {
  return holder.ready && holder.record.state === 'converted' ? whyUnhealthy(holder) : undefined;
}

export function isIll(holder: NodeWithConfig): boolean {
  return !holder.ready || faultOf(holder) !== undefined;
}
