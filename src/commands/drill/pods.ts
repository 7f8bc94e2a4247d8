import { callsOf } from '../../cluster/pods/calls.js';
import { podName, PODS_PATH, secondsTolerated, slimPod } from '../../cluster/pods/pods.js';
import type { KubeReader } from '../../kube/client.js';
import type { Pod } from '../../kube/types.js';
import { SERVANT_APP } from '../../releases/keys.js';

export interface DrillPod {
  /** NAMESPACE/NAME. */
  name: string;
  uid: string;
  /** It is ready now, and is not meant to end. */
  mustLast: boolean;
  isSystem: boolean;
  hasOwnAddress: boolean;
  usesClusterDns: boolean;
  pullsAlways: boolean;
  secondsTolerated: number;
  calls: string[];
}

export async function drillPodsOn(reader: KubeReader, node: string): Promise<DrillPod[]> {
  return (await reader.list(PODS_PATH, { fieldSelector: `spec.nodeName=${node}` }, slim)).items;
}

function slim(pod: Pod): DrillPod | undefined {
  const info = slimPod(pod);
  if (info.finished || info.terminating || info.app === SERVANT_APP) return undefined;
  const { containers = [], initContainers = [], restartPolicy, hostNetwork, dnsPolicy } = pod.spec ?? {};
  const all = [...initContainers, ...containers];
  const isReady = pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
  return {
    name: podName(info),
    uid: info.uid,
    mustLast: isReady && restartPolicy === 'Always',
    isSystem: info.system,
    hasOwnAddress: !hostNetwork,
    usesClusterDns: dnsPolicy === 'ClusterFirstWithHostNet' || (dnsPolicy === 'ClusterFirst' && !hostNetwork),
    pullsAlways: all.some(({ imagePullPolicy }) => imagePullPolicy === 'Always'),
    // A static pod runs on, whatever becomes of its mirror.
    secondsTolerated: info.owner === 'Node' ? Infinity : secondsTolerated(pod),
    calls: all.flatMap((container) => callsOf(info.namespace, container)),
  };
}
