import { defaultContainerOf } from '../../cluster/pods/images.js';
import type { Cluster } from '../../engine/connect.js';
import { Refusal, usageError } from '../../errors.js';
import { readAs } from '../../flags/forms.js';
import { podPath } from '../../kube/paths.js';
import type { Pod } from '../../kube/types.js';
import { logOf, type Part } from '../../servant/log-collector/parts.js';
import { didYouMean, quoted } from '../../text.js';

export interface PodName {
  namespace?: string;
  name: string;
}

export const POD_NAME = readAs((text): PodName | undefined => {
  const [, namespace, name] = /^(?:([a-z0-9][a-z0-9-]*)\/)?([a-z0-9][a-z0-9.-]*)$/.exec(text) ?? [];
  return name === undefined ? undefined : { namespace, name };
}, 'Give it as NAMESPACE/NAME.');

/** Finds a container's log, choosing the container as kubectl does. Calls `note` if there was a choice. */
export async function findContainerLog(
  cluster: Cluster,
  { namespace = cluster.namespace, name }: PodName,
  { container, previous }: { container?: string; previous: boolean },
  note: (line: string) => void,
): Promise<{ node: string; part: Part }> {
  const shown = `${namespace}/${name}`;
  const pod = await cluster.reader.find<Pod>(podPath({ namespace, name }));
  if (!pod) throw new Refusal('UnknownPod', `The cluster has no pod ${shown}`, '`kubectl get pods -A` lists them.');
  const { containers = [], initContainers = [], ephemeralContainers = [], nodeName } = pod.spec ?? {};
  const names = [...containers, ...initContainers, ...ephemeralContainers].map((one) => one.name);
  const chosen = container ?? defaultContainerOf(pod);
  if (!names.includes(chosen)) {
    const hint = `${didYouMean(container ?? '', names)}It has: ${names.join(', ')}.`;
    throw usageError(`Pod ${shown} has no container ${quoted(container ?? '')}`, hint);
  }
  if (container === undefined && names.length > 1) note(`Container ${chosen}; -c chooses among ${names.join(', ')}.`);

  const part = logOf(pod, chosen, previous);
  if (part && nodeName) return { node: nodeName, part };
  const whose = `Container ${chosen} of ${shown}`;
  if (logOf(pod, chosen, false)) throw new Refusal('NoSuchLog', `${whose} has not restarted`, 'Leave out --previous.');
  throw new Refusal('NoSuchLog', `${whose} has not started`, `See \`kubectl -n ${namespace} describe pod ${name}\`.`);
}
