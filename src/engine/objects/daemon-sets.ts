// Our DaemonSets are of type OnDelete, so that their pods change when a rollout reaches their node, and no sooner.
import type { PodInfo } from '../../cluster/pods/pods.js';
import { WORKLOADS } from '../../components/index.js';
import { NAMESPACE } from '../../releases/keys.js';

export const EDGE_WORKLOADS = WORKLOADS.filter(({ on }) => on === 'edge');

/** The app.kubernetes.io/name of a pod that has been taken out of its DaemonSet, and serves until its successor does. */
export const formerApp = (app: string): string => `${app}-former`;

/** A pod of ours that no DaemonSet would take away: one that is being replaced, or whose feature has been turned off. */
export function isStray({ namespace, app, owner, terminating }: PodInfo): boolean {
  const isOurs = EDGE_WORKLOADS.some(({ name }) => app === name || app === formerApp(name));
  return isOurs && namespace === NAMESPACE && owner === undefined && !terminating;
}
