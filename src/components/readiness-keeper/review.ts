import * as v from 'valibot';
import { autonomyOf, slimNode } from '../../cluster/nodes/nodes.js';
import { messageOf } from '../../errors.js';
import type { Node } from '../../kube/types.js';
import { CLUSTER_DNS_LABEL, EDGE_LABEL, NAMESPACE } from '../../releases/keys.js';
import { allow, readReview, type Review } from '../webhooks/admission-review.js';
import type { Hook } from '../webhooks/review-server.js';

// The second is who it is without --use-service-account-credentials.
const NODE_CONTROLLER = ['system:serviceaccount:kube-system:node-controller', 'system:kube-controller-manager'];

const pod = v.object({
  metadata: v.object({ namespace: v.string(), name: v.string(), labels: v.optional(v.record(v.string(), v.string())) }),
  spec: v.object({ nodeName: v.string() }),
  status: v.object({ conditions: v.array(v.looseObject({ type: v.string(), status: v.string() })) }),
});

const writeByNodeController = v.object({
  operation: v.literal('UPDATE'),
  resource: v.object({ group: v.literal(''), resource: v.literal('pods') }),
  subResource: v.literal('status'),
  userInfo: v.object({ username: v.picklist(NODE_CONTROLLER) }),
  object: pod,
  oldObject: pod,
});

interface Clearing {
  podName: string;
  nodeName: string;
  undo: object;
}

/**
 * Leaves a pod's readiness to its kubelet. The node controller clears it when a node goes silent, which for an
 * autonomous node says nothing about the pod. A denial would not do: the controller would try again for ever.
 */
export function readinessKeeper(getNode: (name: string) => Promise<Node>, log: (line: string) => void): Hook {
  const patchFor = async ({ podName, nodeName, undo }: Clearing): Promise<object[]> => {
    try {
      if (!mayBeRunningOffline(await getNode(nodeName))) return [];
      log(`Kept ${podName} ready on ${nodeName}`);
      return [undo];
    } catch (error) {
      log(`warning: letting ${podName} turn not ready, as ${nodeName} cannot be read: ${messageOf(error)}`);
      return [];
    }
  };
  return {
    path: '/webhooks/keep-readiness',
    async answer(body) {
      const asked = readReview(body);
      if (typeof asked === 'string') return asked;
      const clearing = clearingIn(asked);
      return allow(asked, clearing && (await patchFor(clearing)));
    },
  };
}

function clearingIn({ request }: Review): Clearing | undefined {
  if (!v.is(writeByNodeController, request)) return undefined;
  const { metadata, spec, status } = request.object;
  // The whole cluster asks it, so it must leave its Service when its node is out of reach.
  if (metadata.namespace === NAMESPACE && metadata.labels?.[CLUSTER_DNS_LABEL[0]] === CLUSTER_DNS_LABEL[1])
    return undefined;
  const index = status.conditions.findIndex(isReadyCondition);
  const before = request.oldObject.status.conditions.find(isReadyCondition);
  if (before?.status !== 'True' || status.conditions[index]?.status !== 'False') return undefined;
  return {
    podName: `${metadata.namespace}/${metadata.name}`,
    nodeName: spec.nodeName,
    undo: { op: 'replace', path: `/status/conditions/${index}`, value: before },
  };
}

/** Ready is False only where the kubelet itself says so, and then it is online. True is a node that just came back. */
function mayBeRunningOffline(node: Node): boolean {
  const info = slimNode(node);
  const ready = node.status?.conditions?.find(isReadyCondition);
  return info.labels[EDGE_LABEL] === 'true' && autonomyOf(info) !== 'off' && ready?.status !== 'False';
}

function isReadyCondition({ type }: { type: string }): boolean {
  return type === 'Ready';
}
