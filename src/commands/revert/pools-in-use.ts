// A workload that selects its nodes by pool would lose them with the label. A YurtAppSet deletes that of a pool that has gone,
// be it only after the next convert.

import { mapInWindow } from '../../async.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { isAmong } from '../../cluster/objects/steps.js';
import type { PodInfo } from '../../cluster/pods/pods.js';
import { APP_SET_CRD } from '../../components/manager/workload-apis.js';
import type { Inventory } from '../../engine/inventory.js';
import { unlessStatus } from '../../kube/api-error.js';
import { KubeReader } from '../../kube/client.js';
import { collectionPath } from '../../kube/paths.js';
import type { Manifest } from '../../kube/types.js';
import { APP_SET_POOL, POOL_LABEL } from '../../releases/keys.js';
import { sample } from '../../text.js';

/** The pools that have a workload of a YurtAppSet. */
export async function readPoolsInUse(reader: KubeReader, inventory: Inventory | undefined): Promise<Set<string>> {
  const poolOf = ({ metadata }: Manifest): string | undefined => metadata.labels?.[APP_SET_POOL];
  const lists = await mapInWindow(['Deployment', 'StatefulSet'], 1, (kind) => {
    const listing = reader.list(
      collectionPath({ apiVersion: 'apps/v1', kind }),
      { labelSelector: APP_SET_POOL },
      poolOf,
    );
    // A role for a cluster without YurtAppSet need not allow this.
    return isAmong(inventory?.objects ?? [], APP_SET_CRD) ? listing : unlessStatus(listing, 403);
  });
  return new Set(lists.flatMap((listing) => listing?.items ?? []));
}

export function keepsPoolLabel(
  { labels }: NodeInfo,
  record: EdgeRecord,
  pods: readonly PodInfo[],
  inUse: ReadonlySet<string>,
): boolean {
  const pool = labels[POOL_LABEL];
  if (pool === undefined || record.convertedBy || record.prior.labels[POOL_LABEL] === pool) return false;
  const selectsPool = ({ nodeSelector = {}, nodeAffinity = [], finished }: PodInfo): boolean =>
    !finished &&
    (POOL_LABEL in nodeSelector ||
      nodeAffinity.some(({ matchExpressions = [] }) =>
        matchExpressions.some(({ key, operator }) => key === POOL_LABEL && ['In', 'Exists'].includes(operator)),
      ));
  return inUse.has(pool) || pods.some(selectsPool);
}

export function warnOfPoolLabels(nodes: readonly string[]): string[] {
  return nodes.length > 0
    ? [`These keep the label ${POOL_LABEL}, because workloads select them by it: ${sample(nodes)}.`]
    : [];
}
