import * as v from 'valibot';
import { YurtctlError } from '../../errors.js';
import { hasStatus } from '../../kube/api-error.js';
import type { KubeClient } from '../../kube/client.js';
import { nodePath } from '../../kube/paths.js';
import type { Node } from '../../kube/types.js';
import { EVACUATION } from '../../releases/keys.js';
import { parseStored, printStored } from '../../stored.js';

const FORMAT = 1;
const MOST_CONFLICTS = 10;

const taint = v.object({ key: v.string(), value: v.optional(v.string()), effect: v.string() });
const entry = v.object({
  /** The watcher of a notice clears only its own marks, and so never an operator's. */
  by: v.picklist(['command', 'notice']),
  taint: v.optional(taint),
  annotation: v.optional(v.string()),
  isCordon: v.optional(v.literal(true)),
  /** The annotation's value before the mark was set. */
  prior: v.optional(v.string()),
});
const schema = v.object({ format: v.literal(FORMAT), marks: v.array(entry) });

type Entry = v.InferOutput<typeof entry>;
/** The client that marks a Node. `find` and `patch` may use different identities. */
export type Marker = Pick<KubeClient, 'find' | 'patch'>;
/** Who set a mark: the `evacuate` command, or the watcher of a termination notice. */
export type Owner = Entry['by'];
/** How a Node is marked as about to stop: by exactly one of a taint, an annotation or a cordon. */
export type Mark = Pick<Entry, 'taint' | 'annotation' | 'isCordon'>;

/** With a uid, a Node that has registered again under the name is another Node. */
export interface NodeRef {
  name: string;
  uid?: string;
}

interface Edit {
  marks: Entry[];
  taints: NonNullable<NonNullable<Node['spec']>['taints']>;
  annotations: Record<string, string | null>;
  unschedulable?: true | null;
}

export function describeMark({ taint, annotation = '', isCordon }: Mark): string {
  if (isCordon) return 'cordon';
  return taint
    ? `taint ${taint.key}${taint.value ? `=${taint.value}` : ''}:${taint.effect}`
    : `annotation ${annotation}=true`;
}

const isSame = (one: Mark, other: Mark): boolean =>
  one.annotation === other.annotation &&
  one.taint?.key === other.taint?.key &&
  one.taint?.effect === other.taint?.effect;

/** Marks the Node. A mark that someone else has set already is left as theirs. */
export async function setMark(client: Marker, node: NodeRef, mark: Mark, by: Owner): Promise<void> {
  const exists = await editNode(client, node, ({ metadata, spec }, marks) => {
    const taints = spec?.taints ?? [];
    const prior = mark.annotation === undefined ? undefined : metadata.annotations?.[mark.annotation];
    const isThere = mark.isCordon
      ? spec?.unschedulable
      : mark.taint
        ? taints.some((taint) => isSame({ taint }, mark))
        : prior === 'true';
    const ours = marks.filter((other) => isSame(other, mark));
    const isRecorded = ours.some((other) => other.by === by);
    if (isThere && (isRecorded || ours.length === 0)) return undefined;
    return {
      marks: isRecorded ? marks : [...marks, { by, ...mark, prior: ours[0] ? ours[0].prior : prior }],
      taints: mark.taint && !isThere ? [...taints, mark.taint] : taints,
      annotations: mark.annotation === undefined ? {} : { [mark.annotation]: 'true' },
      unschedulable: mark.isCordon,
    };
  });
  if (exists) return;
  throw new YurtctlError(
    'NodeGone',
    `Node ${node.name} was deleted before it could be marked`,
    'If it has registered again and is still about to stop, run the same command again.',
  );
}

/** Returns the marks that it removed, or none if the Node is gone. A mark that another owner also holds stays. */
export async function clearMarks(client: Marker, node: NodeRef, owners: readonly Owner[]): Promise<Mark[]> {
  let cleared: Entry[] = [];
  const exists = await editNode(client, node, ({ spec }, marks) => {
    const kept = marks.filter(({ by }) => !owners.includes(by));
    if (kept.length === marks.length) return undefined;
    cleared = marks.filter((mark) => !kept.some((other) => isSame(other, mark)));
    return {
      marks: kept,
      taints: (spec?.taints ?? []).filter((taint) => !cleared.some((mark) => isSame(mark, { taint }))),
      annotations: Object.fromEntries(
        cleared.flatMap(({ annotation, prior }) => (annotation ? [[annotation, prior ?? null]] : [])),
      ),
      unschedulable: cleared.some(({ isCordon }) => isCordon) ? null : undefined,
    };
  });
  return exists ? cleared : [];
}

/** Returns false if the Node is gone. Taints are patched as a whole list, so the patch names the resourceVersion. */
async function editNode(
  client: Marker,
  { name, uid }: NodeRef,
  editOf: (node: Node, marks: Entry[]) => Edit | undefined,
): Promise<boolean> {
  for (let conflicts = 0; ; conflicts++) {
    const node = await client.find<Node>(nodePath(name));
    uid ??= node?.metadata.uid;
    if (!node || node.metadata.uid !== uid) return false;
    const { resourceVersion, annotations = {} } = node.metadata;
    const stored = annotations[EVACUATION];
    const edit = editOf(
      node,
      stored === undefined ? [] : parseStored(`Annotation ${EVACUATION} of node ${name}`, stored, FORMAT, schema).marks,
    );
    if (!edit) return true;
    const record =
      edit.marks.length > 0 ? printStored(EVACUATION, { format: FORMAT, marks: edit.marks }, schema) : null;
    const metadata = { uid, resourceVersion, annotations: { ...edit.annotations, [EVACUATION]: record } };
    try {
      await client.patch(nodePath(name), {
        metadata,
        spec: { taints: edit.taints, unschedulable: edit.unschedulable },
      });
      return true;
    } catch (error) {
      if (hasStatus(error, 404)) return false;
      if (!hasStatus(error, 409) || conflicts === MOST_CONFLICTS) throw error;
    }
  }
}
