export interface NodeOptions {
  name: string;
  controlPlane?: boolean;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  taints?: { key: string; value?: string; effect: string }[];
  ready?: boolean;
  architecture?: string;
  osImage?: string;
  operatingSystem?: string;
  kubeletVersion?: string;
  maxPods?: number;
  providerID?: string;
  /** Laid over the Node's status. */
  status?: object;
}

export const DEFAULT_MAX_PODS = 110;

const CONTROL_PLANE = 'node-role.kubernetes.io/control-plane';

/** A Node as a kubelet registers it, but with no address, so that the API server has nothing to dial. */
export function nodeObject(options: NodeOptions, serverVersion: string) {
  const { name, controlPlane, annotations, providerID, taints = [], ready = true } = options;
  const { architecture = 'amd64', operatingSystem = 'linux', osImage = 'Debian GNU/Linux 12 (bookworm)' } = options;
  const { kubeletVersion = `v${serverVersion}`, maxPods = DEFAULT_MAX_PODS } = options;
  const capacity = { cpu: '8', memory: '16Gi', 'ephemeral-storage': '100Gi', pods: String(maxPods) };
  const labels = {
    // A label value holds 63 characters, and a node name 253.
    ...(name.length <= 63 && { 'kubernetes.io/hostname': name }),
    'kubernetes.io/arch': architecture,
    'kubernetes.io/os': operatingSystem,
    'beta.kubernetes.io/arch': architecture,
    'beta.kubernetes.io/os': operatingSystem,
    ...(controlPlane && { [CONTROL_PLANE]: '', 'node.kubernetes.io/exclude-from-external-load-balancers': '' }),
    ...options.labels,
  };
  return {
    metadata: { name, labels, annotations },
    spec: { providerID, taints: controlPlane ? [{ key: CONTROL_PLANE, effect: 'NoSchedule' }, ...taints] : taints },
    status: {
      capacity,
      allocatable: capacity,
      conditions: [readyCondition(ready)],
      nodeInfo: {
        architecture,
        operatingSystem,
        osImage,
        kubeletVersion,
        containerRuntimeVersion: 'containerd://1.7.0',
      },
      ...options.status,
    },
  };
}

export function readyCondition(ready: boolean) {
  const now = new Date().toISOString();
  return {
    type: 'Ready',
    status: ready ? 'True' : 'False',
    reason: ready ? 'KubeletReady' : 'KubeletNotReady',
    message: 'simulated kubelet',
    lastHeartbeatTime: now,
    lastTransitionTime: now,
  };
}
