import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { lastLineOf, PULL_FAILURES, type Trouble, troubleOf } from '../cluster/pods/trouble.js';
import type { KubeReader } from '../kube/client.js';
import { collectionPath, objectPath } from '../kube/paths.js';
import type { Event, Job, Pod } from '../kube/types.js';
import { APP_NAME, NAMESPACE, SERVANT_APP } from '../releases/keys.js';

export const JOBS = { apiVersion: 'batch/v1', kind: 'Job', namespace: NAMESPACE };
export const SERVANTS = { labelSelector: `${APP_NAME}=${SERVANT_APP}` };

/** The init container that brings the site agent's Node.js. Its image has its own flag, and so its own failures. */
export const NODEJS_CONTAINER = 'nodejs';
export const AGENT_IMAGE_MISSING = 'AgentImageMissing';
// After a signal the Job tries again, as it does after a reboot, which gives the reason Unknown.
const FIRST_SIGNAL_CODE = 129;

export function inNamespace(kind: 'Pod' | 'Event'): string {
  return collectionPath({ apiVersion: 'v1', kind, namespace: NAMESPACE });
}

export interface JobInfo {
  name: string;
  uid: string;
  node: string;
  action?: string;
  /** The Job belongs to the ConfigMap of its own run, which may hold no lock, and is deleted with it. */
  isInspection: boolean;
  taskHash?: string;
  state: 'running' | 'complete' | 'failed';
  deleting: boolean;
  failure?: string;
}

export interface Exit {
  code: number;
  reason: string;
  message: string;
}

export interface ServantPod {
  name: string;
  node: string;
  jobUid?: string;
  createdAt: string;
  phase?: string;
  /** Set once its container has ended. */
  exit?: Exit;
  /** Set if the kubelet would not run the pod at all, or its init container has failed. */
  rejection?: Trouble;
  trouble?: Trouble;
}

/** The Job controller's report that it could not create a pod. */
export interface CreateFailure {
  name: string;
  jobUid?: string;
  message: string;
}

/** A field that this reads must also be in the schema of packed.ts. */
export function slimJob({ metadata, spec, status }: Job): JobInfo {
  const holds = (...types: string[]): { message?: string } | undefined =>
    status?.conditions?.find((condition) => types.includes(condition.type) && condition.status === 'True');
  const failure = holds('Failed', 'FailureTarget');
  return {
    name: metadata.name,
    uid: metadata.uid ?? '',
    node: spec?.template.spec?.nodeName ?? '',
    action: metadata.labels?.['yurtctl.openyurt.io/action'],
    isInspection: metadata.ownerReferences?.some(({ kind }) => kind === 'ConfigMap') ?? false,
    taskHash: metadata.annotations?.['yurtctl.openyurt.io/task'],
    state: holds('Complete') ? 'complete' : failure ? 'failed' : 'running',
    deleting: metadata.deletionTimestamp !== undefined,
    failure: failure?.message,
  };
}

export function slimServantPod(pod: Pod): ServantPod {
  const { metadata, spec, status } = pod;
  const ended = status?.containerStatuses?.[0]?.state?.terminated;
  const rejected = status?.phase === 'Failed' && status.reason !== undefined;
  const nodejs = nodejsFaultOf(pod);
  return {
    name: metadata.name,
    node: spec?.nodeName ?? '',
    jobUid: metadata.ownerReferences?.[0]?.uid,
    createdAt: metadata.creationTimestamp ?? '',
    phase: status?.phase,
    exit: ended && { code: ended.exitCode, reason: ended.reason ?? '', message: ended.message ?? '' },
    rejection: rejected ? { reason: status.reason ?? '', message: status.message ?? '' } : nodejs.rejection,
    trouble: nodejs.trouble ?? troubleOf(pod),
  };
}

/** Diagnoses the Node.js init container. `rejection` is final, and the servant has not run. `trouble` may clear. */
function nodejsFaultOf({ spec, status }: Pod): { rejection?: Trouble; trouble?: Trouble } {
  const { waiting, terminated } = status?.initContainerStatuses?.find(isNodejs)?.state ?? {};
  const image = spec?.initContainers?.find(isNodejs)?.image ?? '';
  if (PULL_FAILURES.includes(waiting?.reason ?? '')) {
    const message = `it cannot pull ${image}, for the site agent: ${waiting?.message ?? waiting?.reason ?? ''}`;
    return { trouble: { reason: AGENT_IMAGE_MISSING, message } };
  }
  if (!terminated?.exitCode || terminated.exitCode >= FIRST_SIGNAL_CODE || terminated.reason === 'Unknown') return {};
  const said = lastLineOf(terminated.message) || `it ended with code ${terminated.exitCode}`;
  return { rejection: { reason: 'AgentCannotRun', message: `Node.js could not be taken out of ${image}: ${said}` } };
}

function isNodejs({ name }: { name: string }): boolean {
  return name === NODEJS_CONTAINER;
}

export function slimCreateFailure({ metadata, involvedObject, message = '' }: Event): CreateFailure {
  return { name: metadata.name, jobUid: involvedObject.uid, message };
}

export interface JobView {
  /** Undefined once the Job is deleted. */
  job?: JobInfo;
  pods: ServantPod[];
}

/** The Job is read first, so that the pods are at least as new as its state. */
export async function readJob(reader: KubeReader, { name, uid }: JobInfo): Promise<JobView> {
  const found = await reader.find<Job>(objectPath({ ...JOBS, name }));
  const { items } = await reader.list(inNamespace('Pod'), { labelSelector: `job-name=${name}` }, slimServantPod);
  return {
    job: found?.metadata.uid === uid ? slimJob(found) : undefined,
    pods: items.filter(({ jobUid }) => jobUid === uid),
  };
}

/** Lists the servant Jobs, except those that an inspection's ConfigMap owns. */
export async function listServantJobs(reader: KubeReader): Promise<JobInfo[]> {
  return (await reader.list(collectionPath(JOBS), SERVANTS, slimJob)).items.filter(({ isInspection }) => !isInspection);
}

export async function listServantPods(reader: KubeReader): Promise<ServantPod[]> {
  return (await reader.list(inNamespace('Pod'), SERVANTS, slimServantPod)).items;
}

/** The Jobs of nodes that need no servant, or no longer exist. */
export function staleAmong(
  jobs: readonly JobInfo[],
  nodes: readonly NodeInfo[],
  idle: readonly { name: string }[],
): JobInfo[] {
  const existing = new Set(nodes.map(({ name }) => name));
  const idleNames = new Set(idle.map(({ name }) => name));
  return jobs.filter(({ node }) => idleNames.has(node) || !existing.has(node));
}
