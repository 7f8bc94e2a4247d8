import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { ConvertObservation } from '../../conversion/observe.js';
import type { ConvertPlan } from '../../conversion/plan.js';
import type { KubeReader } from '../../kube/client.js';

/** The input of convert's preflight checks: what convert has read of the cluster, and what it plans to do. */
export type PreflightInput = ConvertObservation & ConvertPlan & { reader: KubeReader; nodes: readonly NodeInfo[] };
