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
  /** Its successor can run on no other node, so starting it again offline makes no second copy. */
  mayRestart: v.boolean(),
  /** A successor that fails then counts against its version. */
  wasReady: v.boolean(),
});

export type Replaced = v.InferOutput<typeof replaced>;

export function replacedBy({ metadata }: Pod): Replaced | undefined {
  const mark = parseJson(metadata.annotations?.[REPLACES]);
  return v.is(replaced, mark) ? mark : undefined;
}

/** A pre-pull pod ends at once, and its images, ConfigMaps and Secrets must stay for the successor. */
export const needsItsFiles = (pod: Pod): boolean => !hasFinished(pod) || replacedBy(pod) !== undefined;

/** Whether the pod, or a pre-pull pod of its namespace, has shown its right to pull that image. */
export function hasPulled(pod: Pod, container: Container, others: readonly Pod[]): boolean {
  const isItsPrePull = (other: Pod): boolean =>
    other.metadata.namespace === pod.metadata.namespace &&
    replacedBy(other) !== undefined &&
    (other.spec?.containers ?? []).some(({ name, image }) => name === container.name && image === container.image);
  return [pod, ...others.filter(isItsPrePull)].some((one) => hasRunImage(one, container));
}
