import { CONTROL_PLANE_LABELS, TRUSTED_LABEL } from '../../releases/keys.js';
import type { NodeInfo } from './nodes.js';

const TRUSTED_LABELS = [...CONTROL_PLANE_LABELS, TRUSTED_LABEL];

/** The required node affinity that keeps a pod on control-plane nodes and on those labelled as trusted. */
export const TRUSTED_NODES = {
  nodeSelectorTerms: TRUSTED_LABELS.map((key) => ({ matchExpressions: [{ key, operator: 'Exists' }] })),
};

export function isTrusted({ labels }: Pick<NodeInfo, 'labels'>): boolean {
  return TRUSTED_LABELS.some((key) => key in labels);
}

/** Whether the NodeRestriction admission plugin keeps a kubelet from giving itself this label. */
export function isUnforgeable(label: string): boolean {
  return /^(node-role|([^/]+\.)?node-restriction)\.kubernetes\.io\//.test(label);
}
