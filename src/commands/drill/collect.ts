import { type DrillRecord, endOfCut, printDrill, reportOn } from '../../cluster/nodes/drill-record.js';
import { NODE_DELETED, type NodeInfo, patchNode, unlessGone } from '../../cluster/nodes/nodes.js';
import { lastSeenOn, PODS_PATH } from '../../cluster/pods/pods.js';
import { formatDuration } from '../../duration.js';
import type { Session } from '../../engine/change-cluster.js';
import { failed } from '../../engine/nodes/node-rollout.js';
import type { HubNode } from '../../engine/nodes/on-hubs.js';
import type { Pod } from '../../kube/types.js';
import { DRILL, DRILL_REPORT } from '../../releases/keys.js';
import type { NodeResult } from '../../results.js';
import type { ServantInformers } from '../../servant/informers.js';
import { explainWait } from '../../waiting.js';
import type { DrillOptions } from './options.js';
import { type DrillObservation, judge, resultOf } from './verdict.js';

export const NOT_BACK = 'NotBack';
// How long templates/servant/drill.sh lets a cut outlast its duration.
const GRACE_MS = 120_000;
const REBOOT_MS = 600_000;
// When a report is collected later than this, a missing pod can no longer be blamed on the drill.
const FRESH_FOR_MS = 3_600_000;

/** Waits for the host's report, adds what only the cluster can tell, and records the outcome. */
export async function collect(
  node: HubNode,
  record: DrillRecord,
  { informers, client, emit, options, signal }: Session & { informers: ServantInformers; options: DrillOptions },
): Promise<NodeResult> {
  const { name } = node;
  const cutEnds = endOfCut(record);
  const overdueAt = cutEnds + GRACE_MS + (record.reboot ? REBOOT_MS : 0) + options.jobTimeoutMs;
  const tell = explainWait(emit, name);
  const waitUntil = async (deadline: number, holds: (now: NodeInfo) => boolean, why: () => string): Promise<void> => {
    const look = (): true | undefined => {
      const now = informers.current(node);
      if (!now || holds(now)) return true;
      tell(why());
      return undefined;
    };
    await informers.until(name, look, deadline, signal);
    signal.throwIfAborted();
  };

  const hasReported = (now: NodeInfo): boolean => reportOn(now, record) !== undefined;
  await waitUntil(Date.now() + overdueAt - client.serverNow(), hasReported, () =>
    client.serverNow() < cutEnds
      ? `it is cut off for ${formatDuration(record.durationSeconds * 1000)}`
      : 'it has yet to report',
  );
  const reported = informers.current(node);
  if (reported && hasReported(reported))
    await waitUntil(
      Date.now() + options.jobTimeoutMs,
      ({ ready }) => ready,
      () => 'it has reported, but is not Ready',
    );

  const now = informers.current(node);
  if (!now) return failed(name, NODE_DELETED);
  // The record stays open, so that the report is collected whenever it comes.
  if (!now.ready && !hasReported(now)) {
    const hint =
      'The cut has ended by itself, so check its power, its boot and its uplink. Run the same command again once it is back, or leave it out.';
    return failed(name, { reason: NOT_BACK, message: 'it has not come back from the drill', hint });
  }

  const ifStaying = ({ metadata }: Pod): string | undefined => (metadata.deletionTimestamp ? undefined : metadata.uid);
  const present = new Set((await client.list(PODS_PATH, lastSeenOn(name), ifStaying)).items);
  const isFresh = client.serverNow() < overdueAt + FRESH_FOR_MS;
  const sightings: DrillObservation[] = [
    { link: 'ready', state: now.ready ? 'ok' : 'broken', subject: name },
    ...(record.pods ?? []).map(({ name: subject, uid }): DrillObservation => {
      return { link: 'kept', state: present.has(uid) ? 'ok' : isFresh ? 'broken' : 'untested', subject };
    }),
  ];
  const outcome = judge(reportOn(now, record), sightings, { node, record, probes: options.probes ?? [] });
  const annotations = { [DRILL]: printDrill({ ...record, pods: undefined, outcome }), [DRILL_REPORT]: null };
  await unlessGone(patchNode(client, node, { annotations }));
  return resultOf(name, record, outcome);
}
