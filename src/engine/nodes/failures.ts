import { lastFailureOf, printFailure, type StoredFailure } from '../../cluster/nodes/last-failure.js';
import { NODE_DELETED, type NodeInfo } from '../../cluster/nodes/nodes.js';
import { messageOf } from '../../errors.js';
import { unlessStatus } from '../../kube/api-error.js';
import { nodePath } from '../../kube/paths.js';
import { LAST_FAILURE } from '../../releases/keys.js';
import type { NodeResult } from '../../results.js';
import { hintFor } from '../../servant/hints.js';
import { shellLine } from '../../text.js';
import { type Session, signatureOf } from '../change-cluster.js';

/** A node's last failure, with advice. `-o json` prints this as it is. */
export interface LastFailure extends StoredFailure {
  hint: string;
  /** The command that tries again. */
  retry: string;
}

const RETRIES: Record<StoredFailure['command'], (node: string) => string> = {
  convert: (node) => shellLine('yurtctl', 'convert', '--edge-nodes', node),
  revert: (node) => shellLine('yurtctl', 'revert', '--edge-nodes', node),
  renew: (node) => shellLine('yurtctl', 'renew', '--edge-nodes', node),
};

export function explainLastFailure(node: NodeInfo): LastFailure | undefined {
  const failure = lastFailureOf(node);
  return (
    failure && {
      ...failure,
      hint: hintFor(failure.reason, node.name).replace(/(run) the same command again/i, '$1 it again'),
      retry: RETRIES[failure.command](node.name),
    }
  );
}

/** Keeps a failure on its Node for whoever is on call, until a run succeeds there. */
export async function noteOutcome(
  session: Session,
  command: StoredFailure['command'],
  node: NodeInfo,
  { state, reason = '', message = '' }: NodeResult,
): Promise<void> {
  if (state === 'failed' && reason !== NODE_DELETED.reason) {
    return setNote(session, node, printFailure({ command, reason, message, ...signatureOf(session) }));
  }
  // A certificate renewal does not fix whatever stopped a conversion.
  if (state === 'converted' || (state === 'renewed' && lastFailureOf(node)?.command === 'renew'))
    await forgetFailure(session, node);
}

export function hasFailureNote({ annotations }: NodeInfo): boolean {
  return LAST_FAILURE in annotations;
}

export async function forgetFailure(session: Session, node: NodeInfo): Promise<void> {
  if (hasFailureNote(node)) await setNote(session, node, null);
}

/** Writes the last-failure annotation. There is no retry, since the node may have failed for lack of the API. */
async function setNote({ client, report, signal }: Session, node: NodeInfo, text: string | null): Promise<void> {
  const metadata = { uid: node.uid, annotations: { [LAST_FAILURE]: text } };
  await unlessStatus(client.patch(nodePath(node.name), { metadata }, { once: true }), 404, 409, 422).catch(
    (error: unknown) => {
      if (!signal.aborted) report.warn(`The last failure of ${node.name} is not up to date: ${messageOf(error)}`);
    },
  );
}
