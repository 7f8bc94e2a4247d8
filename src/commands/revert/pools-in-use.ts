import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { isAmong } from '../../cluster/objects/steps.js';
import { type PodInfo, slimPod } from '../../cluster/pods/pods.js';
import { APP_SET_CRD } from '../../components/manager/workload-apis.js';
import type { Inventory } from '../../engine/inventory.js';
import { unlessStatus } from '../../kube/api-error.js';
import { KubeReader } from '../../kube/client.js';
import type { CronJob, Deployment } from '../../kube/types.js';
import { APP_SET_POOL, POOL_LABEL } from '../../releases/keys.js';
import { shortList } from '../../text.js';

export interface PoolsInUse {
  /** The pools that workloads select nodes by. Removing the pool label would leave those workloads without nodes. */
  selected: ReadonlySet<string>;
  /** The pools with a YurtAppSet's workload, which is deleted if its pool goes, if only after the next convert. */
  ofAppSets: ReadonlySet<string>;
}

const COLLECTIONS = ['/apis/apps/v1/deployments', '/apis/apps/v1/statefulsets', '/apis/batch/v1/cronjobs'];

export async function readPoolsInUse(reader: KubeReader, inventory: Inventory | undefined): Promise<PoolsInUse> {
  const [selected, ofAppSets] = [new Set<string>(), new Set<string>()];
  const note = ({ metadata, spec }: Deployment | CronJob): undefined => {
    const template = spec && ('jobTemplate' in spec ? spec.jobTemplate.spec?.template : spec.template);
    const appSetPool = metadata.labels?.[APP_SET_POOL];
    if (appSetPool !== undefined) ofAppSets.add(appSetPool);
    for (const pool of poolsNamedBy(slimPod({ metadata, spec: template?.spec }))) selected.add(pool);
    return undefined;
  };
  // Without YurtAppSet, the role need not allow these lists (403). Before 1.21, CronJobs have another path (404).
  const excused = isAmong(inventory?.objects ?? [], APP_SET_CRD) ? [404] : [403, 404];
  for (const path of COLLECTIONS) await unlessStatus(reader.list(path, {}, note), ...excused);
  return { selected: new Set([...selected, ...ofAppSets]), ofAppSets };
}

function termsOnPool({ nodeAffinity = [] }: PodInfo): { operator: string; values?: string[] }[] {
  return nodeAffinity.flatMap(({ matchExpressions = [] }) => matchExpressions.filter(({ key }) => key === POOL_LABEL));
}

function poolsNamedBy(pod: PodInfo): string[] {
  const listed = termsOnPool(pod).flatMap(({ operator, values = [] }) => (operator === 'In' ? values : []));
  return [pod.nodeSelector?.[POOL_LABEL] ?? [], listed].flat();
}

/** Whether a node keeps its pool label for a workload. Its own pods count too, to cover kinds that are not listed. */
export function keepsPoolLabel(
  { labels }: NodeInfo,
  record: EdgeRecord,
  pods: readonly PodInfo[],
  { selected }: PoolsInUse,
): boolean {
  const pool = labels[POOL_LABEL];
  if (pool === undefined || record.convertedBy || record.prior.labels[POOL_LABEL] === pool) return false;
  const selectsPool = (pod: PodInfo): boolean =>
    !pod.finished &&
    (poolsNamedBy(pod).includes(pool) || termsOnPool(pod).some(({ operator }) => operator === 'Exists'));
  return selected.has(pool) || pods.some(selectsPool);
}

export function warnOfPoolLabels(nodes: readonly string[]): string[] {
  return nodes.length > 0
    ? [`These keep the label ${POOL_LABEL}, because workloads select them by it: ${shortList(nodes)}.`]
    : [];
}
