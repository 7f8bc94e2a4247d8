import { containersOf } from '../../cluster/pods/images.js';
import { hasPulled } from '../../cluster/pods/pre-pull.js';
import type { Pod } from '../../kube/types.js';

/** Edits a pod list so that each container starts from the image that it last ran. Returns undefined if unchanged. */
export function withoutPulls(json: string): string | undefined {
  const list = JSON.parse(json) as { items?: Pod[] | null };
  const pods = list.items ?? [];
  const pulling = pods.flatMap((pod) =>
    containersOf(pod).filter((container) => container.imagePullPolicy === 'Always' && hasPulled(pod, container, pods)),
  );
  for (const container of pulling) container.imagePullPolicy = 'IfNotPresent';
  return pulling.length > 0 ? JSON.stringify(list) : undefined;
}
