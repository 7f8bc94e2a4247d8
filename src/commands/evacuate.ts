import { NODES_PATH } from '../cluster/nodes/nodes.js';
import { type Evacuator, planDrain, type PodOutcome } from '../components/evacuator/drain.js';
import { evacuateNode, type EvacuationOptions, undoEvacuation } from '../components/evacuator/evacuation.js';
import { describeMark } from '../components/evacuator/marks.js';
import type { Notice } from '../components/evacuator/notice-source.js';
import { watchNotice } from '../components/evacuator/notice.js';
import { connect, type Context } from '../engine/connect.js';
import { unknownNode } from '../engine/nodes/selection.js';
import { beforeAnyChange } from '../errors.js';
import { unlessStatus } from '../kube/api-error.js';
import type { KubeReader } from '../kube/client.js';
import { nodePath } from '../kube/paths.js';
import type { Node } from '../kube/types.js';

export type EvacuateOptions = EvacuationOptions & { mode: 'now' | 'dry-run' | 'undo' | Notice };

/** `-o json` prints this as it is. */
export interface EvacuateResult {
  /** Those set, or with --undo those cleared. */
  marks: string[];
  pods: PodOutcome[];
}

/** It takes no lock: a node that is about to lose its power cannot wait for a rollout. */
export async function evacuate(
  context: Context,
  options: EvacuateOptions,
  log: Evacuator['log'],
): Promise<EvacuateResult> {
  const { node, mark, mode } = options;
  const { cluster, client, close } = await beforeAnyChange(() => connect(context));
  const evacuator = { client, signal: context.signal, log };
  try {
    const { uid } = (await beforeAnyChange(() => requireNode(cluster.reader, node))).metadata;
    if (mode === 'undo')
      return { marks: await undoEvacuation(evacuator, { name: node, uid }, ['command', 'notice']), pods: [] };
    if (typeof mode === 'object')
      return await watchNotice(evacuator, options, mode).then(() => ({ marks: [], pods: [] }));
    const pods = await (mode === 'now'
      ? evacuateNode(evacuator, { ...options, uid }, 'command')
      : planDrain(cluster.reader, options));
    return { marks: [describeMark(mark)], pods };
  } finally {
    close();
  }
}

async function requireNode(reader: KubeReader, name: string): Promise<Node> {
  const node = await reader.find<Node>(nodePath(name));
  if (node) return node;
  const listing = await unlessStatus(
    reader.list(NODES_PATH, {}, ({ metadata }: Node) => metadata.name),
    403,
  );
  throw unknownNode(name, listing?.items ?? []);
}
