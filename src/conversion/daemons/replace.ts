import { pollUntil } from '../../async.js';
import { evictPods } from '../../cluster/pods/evictions.js';
import { type PodInfo, podName } from '../../cluster/pods/pods.js';
import { awaitSuccessors } from '../../cluster/pods/successors.js';
import { clearNoticeMarks, mayHaveNoticeMarks } from '../../components/evacuator/index.js';
import type { NodeSession } from '../../engine/nodes/node-rollout.js';
import { EDGE_WORKLOADS, formerApp, isFormer } from '../../engine/objects/daemon-sets.js';
import { unlessStatus } from '../../kube/api-error.js';
import { podPath } from '../../kube/paths.js';
import { APP_NAME, EVACUATOR } from '../../releases/keys.js';
import type { Problem } from '../../results.js';
import { shortList } from '../../text.js';
import type { ConvertStep } from '../plan-node.js';

const appOf = ({ app }: PodInfo): string =>
  EDGE_WORKLOADS.find(({ name }) => app === name || app === formerApp(name))?.name ?? '';

/** Brings one node's pods of yurtctl's DaemonSets up to date. Returns the problem, if there was one. */
export async function replaceDaemonPods(
  { node, daemons }: ConvertStep,
  session: NodeSession,
): Promise<Problem | undefined> {
  if (!daemons) return undefined;
  const { informers, client, emit, signal, options, podsNow } = session;
  const patience = { timeoutMs: options.jobTimeoutMs, signal, emit };
  const { outdated, leaving, unproven } = daemons;
  const notReady = (why: string): Problem => ({
    reason: 'AgentNotReady',
    message: `the node is converted, but ${why}`,
    hint: `See \`kubectl -n kube-system get pods --field-selector spec.nodeName=${node.name}\`, then run the same command again.`,
  });

  // Relabelling takes a pod out of its DaemonSet, which then starts a successor beside it.
  const surging = outdated.filter(
    ({ app, ready }) => ready && EDGE_WORKLOADS.some(({ name, surges }) => surges && name === app),
  );
  for (const pod of surging) {
    const metadata = { uid: pod.uid, labels: { [APP_NAME]: formerApp(appOf(pod)) } };
    await unlessStatus(client.patch(podPath(pod), { metadata }), 404, 409, 422);
  }
  const stuck = await evictPods(
    client,
    outdated.filter((pod) => !surging.includes(pod)),
    patience,
  );

  // Of the outdated pods, only those that were ready must get a ready successor.
  const former = leaving.filter(isFormer);
  const replaced = [
    ...outdated.filter(({ ready }) => ready),
    ...former,
    ...unproven.map((pod) => ({ ...pod, uid: '' })),
  ];
  const pods = replaced.map((pod) => ({ ...pod, owner: 'DaemonSet' as const, ownerName: appOf(pod) }));
  const restart = {
    since: client.serverNow(),
    pods,
    node: informers.current(node) ?? node,
    podsNow: () => podsNow(node.name),
  };
  const absence = stuck.length === 0 && pods.length > 0 ? await awaitSuccessors(client, restart, patience) : undefined;
  if (absence !== undefined) return notReady(absence);

  stuck.push(...(await evictPods(client, stuck.length === 0 ? [...surging, ...leaving] : [], patience)));
  if (stuck.length > 0) return notReady(`${shortList(stuck.map(podName))} could not be evicted`);
  if (!leaving.some(({ app }) => app === EVACUATOR) || !mayHaveNoticeMarks(informers.current(node) ?? node))
    return undefined;
  // An evacuator pod that still runs could put its marks back on the Node.
  const haveEnded = async (): Promise<boolean> =>
    !(await podsNow(node.name)).some(({ uid }) => leaving.some((pod) => pod.uid === uid));
  await pollUntil(haveEnded, options.jobTimeoutMs, signal);
  await clearNoticeMarks(client, informers.current(node) ?? node);
  return undefined;
}
