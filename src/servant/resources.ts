import { unlessStatus } from '../kube/api-error.js';
import type { KubeReader } from '../kube/client.js';
import { collectionPath } from '../kube/paths.js';
import type { Labels, LimitRange } from '../kube/types.js';
import { NAMESPACE } from '../releases/keys.js';

export interface Resources {
  requests: Labels;
  limits: Labels;
}

/**
 * The servant's requests and limits. A quota refuses a pod that states none, and a full node one that requests any.
 * Zero satisfies both, and as a limit means no limit. If a LimitRange would refuse a zero, its default applies.
 */
export async function servantResources(reader: KubeReader): Promise<Resources> {
  const path = collectionPath({ apiVersion: 'v1', kind: 'LimitRange', namespace: NAMESPACE });
  const listing = await unlessStatus(
    reader.list(path, {}, ({ spec }: LimitRange) => spec?.limits),
    403,
  );
  const ranges = listing?.items.flat() ?? [];
  const zeroUnless = (...bounds: ('min' | 'max' | 'maxLimitRequestRatio')[]): Labels =>
    Object.fromEntries(
      ['cpu', 'memory']
        .filter((resource) => !ranges.some((range) => bounds.some((bound) => range[bound]?.[resource] !== undefined)))
        .map((resource) => [resource, '0']),
    );
  return {
    requests: zeroUnless('min', 'maxLimitRequestRatio'),
    limits: zeroUnless('min', 'max', 'maxLimitRequestRatio'),
  };
}
