import { Refusal, usageError } from '../../errors.js';
import { value } from '../../flags/flag.js';
import { textThat } from '../../flags/forms.js';
import { KubeReader } from '../../kube/client.js';
import { collectionPath, describeRef, objectPath } from '../../kube/paths.js';
import type { Manifest, ObjectRef } from '../../kube/types.js';
import { isObjectName } from '../../names.js';
import { didYouMean, quoted, shellLine } from '../../text.js';

const KINDS = {
  Deployment: ['apps/v1', 'deploy'],
  DaemonSet: ['apps/v1', 'ds'],
  StatefulSet: ['apps/v1', 'sts'],
  ReplicaSet: ['apps/v1', 'rs'],
  Job: ['batch/v1', 'job'],
  Pod: ['v1', 'po'],
} as const;

type WorkloadKind = keyof typeof KINDS;
export type WorkloadName = Omit<ObjectRef, 'namespace'>;

export const WORKLOAD_NAMESPACE = value(
  'namespace',
  'Namespace of the workload',
  textThat(isObjectName, "Give a namespace's name."),
  { alias: 'n', shownDefault: "the context's" },
);

/** Parses KIND/NAME or KIND NAME, with kubectl's spellings. `verb` goes into the error for an unsupported kind. */
export function parseWorkload(
  words: readonly string[],
  verb: string,
  kinds = Object.keys(KINDS) as readonly WorkloadKind[],
): WorkloadName {
  const [spelt = '', name = '', ...extra] = words.join('/').split('/');
  if (!isObjectName(name) || extra.length > 0)
    throw usageError(`${quoted(words.join('/'))} is not KIND/NAME`, 'Write it as for kubectl: ds/NAME.');
  const word = spelt.toLowerCase().replace(/(\.v1)?\.(apps|batch)$/, '');
  const kind = kinds.find((one) => [one.toLowerCase(), `${one.toLowerCase()}s`, KINDS[one][1]].includes(word));
  if (kind) return { apiVersion: KINDS[kind][0], kind, name };
  const known = kinds.map((one) => one.toLowerCase());
  throw usageError(`Cannot ${verb} a ${quoted(spelt)}`, `${didYouMean(word, known)}Use one of: ${known.join(', ')}.`);
}

export async function getWorkload(reader: KubeReader, ref: ObjectRef): Promise<Manifest> {
  const object = await reader.find<Manifest>(objectPath(ref));
  if (object) return object;
  const { items } = await reader.list(collectionPath(ref), {}, ({ metadata }: Manifest) => metadata.name);
  const hint = `${didYouMean(ref.name, items)}Give its namespace with -n.`;
  throw new Refusal('UnknownWorkload', `There is no ${describeRef(ref)}`, hint);
}

/** A workload, for the commands that a hint names. */
export interface HintTarget extends Omit<ObjectRef, 'apiVersion'> {
  clusterFlags?: readonly string[];
}

/** A kubectl command on the workload, such as `rollout undo`. */
export function kubectlOn(
  { kind, namespace = '', name, clusterFlags = [] }: HintTarget,
  verb: string,
  ...flags: string[]
): string {
  return shellLine(
    'kubectl',
    ...clusterFlags,
    '-n',
    namespace,
    ...verb.split(' '),
    `${kind.toLowerCase()}/${name}`,
    ...flags,
  );
}

export function rolloutCommandFor({ kind, namespace = '', name, clusterFlags = [] }: HintTarget): string {
  return shellLine('yurtctl', 'rollout', `${kind.toLowerCase()}/${name}`, '-n', namespace, ...clusterFlags);
}

/** The kubectl command that sets a workload's update strategy to OnDelete, which restarts no pod. */
export function patchToOnDelete(target: HintTarget): string {
  return kubectlOn(target, 'patch', '-p', '{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}');
}
