import type { Labels, Node } from '../../kube/types.js';
import { AUTONOMY_CONDITION } from '../../releases/keys.js';

type Resources = { cpu: string; memory: string };

/** A node as Kubermatic's API shows those of an external cluster. `-o json` prints this as it is. */
export interface NodeView {
  id: string;
  name: string;
  creationTimestamp: string;
  spec: { versions: { kubelet: string }; labels?: Labels };
  status: {
    addresses?: { type: string; address: string }[];
    capacity: Resources;
    allocatable: Resources;
    nodeInfo: Record<(typeof NODE_INFO)[number], string>;
    errorReason?: string;
    errorMessage?: string;
  };
}

const NODE_INFO = [
  'kernelVersion',
  'containerRuntimeVersion',
  'kubeletVersion',
  'operatingSystem',
  'architecture',
  'osImage',
] as const;

export function viewOf({ metadata, status = {} }: Node): NodeView {
  const { name, labels, creationTimestamp = '' } = metadata;
  const problems = (status.conditions ?? []).filter(({ type, status }) =>
    type === 'Ready' ? status !== 'True' : status === 'True' && type !== AUTONOMY_CONDITION,
  );
  const resources = ({ cpu = '0', memory = '0' }: Labels = {}): Resources => ({ cpu, memory });
  const nodeInfo = Object.fromEntries(NODE_INFO.map((key) => [key, status.nodeInfo?.[key] ?? '']));
  return {
    id: name,
    name,
    creationTimestamp,
    spec: { versions: { kubelet: status.nodeInfo?.kubeletVersion ?? '' }, labels },
    status: {
      addresses: status.addresses,
      capacity: resources(status.capacity),
      allocatable: resources(status.allocatable),
      nodeInfo: nodeInfo as NodeView['status']['nodeInfo'],
      ...(problems.length > 0 && {
        errorReason: problems.map(({ reason, type }) => reason || type).join(' & '),
        errorMessage: problems.map(({ message = '' }) => message).join(' & '),
      }),
    },
  };
}
