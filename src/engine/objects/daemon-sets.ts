// Our DaemonSets are of type OnDelete, so that their pods change when a rollout reaches their node, and no sooner.
import type { PodInfo } from '../../cluster/pods/pods.js';
import { WORKLOADS } from '../../components/index.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient } from '../../kube/client.js';
import type { Manifest } from '../../kube/types.js';
import { APP_NAME, NAMESPACE } from '../../releases/keys.js';

const REVISIONS = `/apis/apps/v1/namespaces/${NAMESPACE}/controllerrevisions`;

export const EDGE_WORKLOADS = WORKLOADS.filter(({ on }) => on === 'edge');

/** The app.kubernetes.io/name of a pod that was taken out of its DaemonSet, to serve until its successor is ready. */
export const formerApp = (app: string): string => `${app}-former`;

/** Whether this is an ownerless pod of a yurtctl DaemonSet: one that is being replaced, or whose feature is off. */
export function isStray({ namespace, app, owner, terminating }: PodInfo): boolean {
  const isOurs = EDGE_WORKLOADS.some(({ name }) => app === name || app === formerApp(name));
  return isOurs && namespace === NAMESPACE && owner === undefined && !terminating;
}

/** Deletes the ControllerRevisions that orphaning a DaemonSet's pods leaves. They are harmless, so a 403 is ignored. */
export async function deleteStrayRevisions(client: KubeClient): Promise<void> {
  const labelSelector = `${APP_NAME} in (${[...new Set(EDGE_WORKLOADS.map(({ name }) => name))].join()})`;
  const ifStray = ({ metadata }: Manifest): Manifest['metadata'] | undefined =>
    metadata.ownerReferences?.length ? undefined : metadata;
  const { items = [] } = (await unlessStatus(client.list(REVISIONS, { labelSelector }, ifStray), 403)) ?? {};
  for (const { name, uid } of items) await unlessStatus(client.delete(`${REVISIONS}/${name}`, { uid }), 403);
}

/** The pod has left its DaemonSet, and serves until its successor is ready. */
export const isFormer = ({ app }: { app?: string }): boolean =>
  EDGE_WORKLOADS.some(({ name }) => app === formerApp(name));
