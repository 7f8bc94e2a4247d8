import { isOnHub, readRecord } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { groupBy, memoized } from '../../collections.js';
import { illnessOf } from '../../engine/pace/canaries.js';
import { groupOf, type Subject } from '../../engine/pace/trials.js';

/** An edge node that has been given a particular hub configuration. */
export type Holder = NodeInfo & { record: EdgeRecord };

const holdersByGroup = memoized((nodes: readonly NodeInfo[]) => {
  const edge = nodes.flatMap((node): Holder[] => {
    const { record } = readRecord(node);
    return record?.role === 'edge' && record.state !== 'reverting' ? [{ ...node, record }] : [];
  });
  return new Map(
    groupBy(edge, ({ record, platform }) => groupOf({ ...record, programs: record.programs?.digest ?? '', platform })),
  );
});

/** The nodes that have been given a configuration. A record is written before the servant runs, so a kill loses none. */
export function holdersOf(nodes: readonly NodeInfo[], subject: Subject): readonly Holder[] {
  return holdersByGroup(nodes).get(groupOf(subject)) ?? [];
}

export function isHealthy(holder: Holder): boolean {
  return isOnHub(holder, holder.record) && !holder.record.awaited && illnessOf(holder) === undefined;
}

/** What is wrong with a converted node. Returns undefined if it is NotReady, or its conversion is unfinished. */
export function faultOf(holder: Holder): string | undefined {
  return holder.ready && holder.record.state === 'converted' ? illnessOf(holder) : undefined;
}

export function isIll(holder: Holder): boolean {
  return !holder.ready || faultOf(holder) !== undefined;
}
