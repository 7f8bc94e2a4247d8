// Before `rollout` evicts a pod, it runs a pre-pull pod on that node. The site agent learns of the swap from it.
import * as v from 'valibot';
import type { Container, Pod } from '../../kube/types.js';
import { REPLACES } from '../../releases/keys.js';
import { parseJson } from '../../stored.js';
import { hasFinished, hasRunImage } from './images.js';

export const PRE_PULL_PREFIX = 'yurtctl-pre-pull-';

const replaced = v.object({
  format: v.literal(1),
  name: v.pipe(v.string(), v.regex(/^\w[\w.-]*$/)),
  uid: v.string(),
  /** The pod's successor can run on no other node, so restarting the pod offline makes no second copy. */
  mayRestart: v.boolean(),
  /** The pod was ready, so a successor that fails counts against the new version. */
  wasReady: v.boolean(),
});

/** The pod that is about to be replaced, as a pre-pull pod's annotation describes it. */
export type Replaced = v.InferOutput<typeof replaced>;

export function replacedBy({ metadata }: Pod): Replaced | undefined {
  const mark = parseJson(metadata.annotations?.[REPLACES]);
  return v.is(replaced, mark) ? mark : undefined;
}

/** Whether a pod's images, ConfigMaps and Secrets must stay. A finished pre-pull pod keeps them for the successor. */
export const needsItsFiles = (pod: Pod): boolean => !hasFinished(pod) || replacedBy(pod) !== undefined;

/** Whether the pod, or a pre-pull pod of its namespace, has shown its right to pull that image. */
export function hasPulled(pod: Pod, container: Container, others: readonly Pod[]): boolean {
  const isItsPrePull = (other: Pod): boolean =>
    other.metadata.namespace === pod.metadata.namespace &&
    replacedBy(other) !== undefined &&
    (other.spec?.containers ?? []).some(({ name, image }) => name === container.name && image === container.image);
  return [pod, ...others.filter(isItsPrePull)].some((one) => hasRunImage(one, container));
}
