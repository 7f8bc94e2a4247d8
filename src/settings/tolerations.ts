import type { PodSpec, Taint, Toleration } from '../kube/types.js';
import { isLabelKey } from '../names.js';

const FORM = /^([^=:]+)(?:=([A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?$/;

/** Reads KEY[=VALUE][:EFFECT], as kubectl writes a taint. A part that is left out matches any. */
export function parseToleration(text: string): Toleration | undefined {
  const [, key = '', value, effect] = FORM.exec(text) ?? [];
  return isLabelKey(key) ? { key, operator: value === undefined ? 'Exists' : 'Equal', value, effect } : undefined;
}

export function printTaint({ key = '', value, effect }: Taint | Toleration): string {
  return `${key}${value ? `=${value}` : ''}${effect ? `:${effect}` : ''}`;
}

// The tolerations that the templates always have, without --toleration.
const BUILT_IN_TOLERATION =
  /^(node-role\.kubernetes\.io\/(control-plane|master):NoSchedule|node\.kubernetes\.io\/[a-z-]+)$/;

/** Returns the tolerations that --toleration added to a component's pod. */
export function addedTolerations(pod: PodSpec | undefined): string[] {
  return (pod?.tolerations ?? []).map(printTaint).filter((text) => !BUILT_IN_TOLERATION.test(text));
}
