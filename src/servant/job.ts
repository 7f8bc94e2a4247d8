import { shortHash } from '../hash.js';
import type { Manifest } from '../kube/types.js';
import { servantScripts } from '../package.js';
import { render } from '../releases/render.js';
import type { Task } from './actions.js';
import type { Resources } from './resources.js';

/** The exit code with which the script says that it has given its verdict. */
export const VERDICT_EXIT_CODE = 42;

// A Job's name becomes a label value on its pods.
const LONGEST_JOB_NAME = 63;
const FIRST_MINOR_WITH_IMMUTABLE = 19;
const FIRST_MINOR_WITH_FAILURE_POLICY = 26;

/** What differs between two Jobs for the same task. */
export interface Attempt {
  serverMinor: number;
  timeoutMs: number;
  /** Milliseconds by the API server's clock. */
  now: number;
  tokenSecret?: string;
  resources?: Resources;
  inspection?: Inspection;
}

/** The ConfigMap of one `check --on-nodes`, drill, renew or image pull. It holds the script and owns the Jobs. */
export interface Inspection {
  name: string;
  uid: string;
}

export function jobName(action: string, node: string, inspection?: Inspection): string {
  const name = `${inspection?.name ?? `yurtctl-servant-${action}`}-${node}`;
  if (name.length <= LONGEST_JOB_NAME) return name;
  const suffix = `-${shortHash(node)}`;
  return name.slice(0, LONGEST_JOB_NAME - suffix.length).replace(/[.-]+$/, '') + suffix;
}

let script: Manifest | undefined;

/** The ConfigMap that carries the servant's script to the nodes. */
export function scriptManifest(serverMinor = Infinity): Manifest {
  script ??= renderScript();
  return serverMinor >= FIRST_MINOR_WITH_IMMUTABLE ? script : { ...script, immutable: undefined };
}

function renderScript(): Manifest {
  const files = servantScripts();
  return renderOne('servant/script', { name: `yurtctl-servant-${shortHash(files)}`, files });
}

export function jobManifest(
  task: Task,
  { serverMinor, timeoutMs, now, tokenSecret = '', resources, inspection }: Attempt,
): Manifest {
  const initContainers = task.pull?.others.map((other, index) => ({
    name: `pull-${index}`,
    ...other,
    imagePullPolicy: 'IfNotPresent',
    resources,
  }));
  return renderOne(task.pull ? 'servant/pull' : 'servant/job', {
    ...task,
    initContainers,
    nodejsImage: task.nodejsImage ?? false,
    name: jobName(task.action, task.node, inspection),
    taskHash: shortHash(task),
    scriptName: inspection?.name ?? scriptManifest().metadata.name,
    inspection: inspection ?? false,
    resources: resources ?? {},
    hasFailurePolicy: serverMinor >= FIRST_MINOR_WITH_FAILURE_POLICY,
    verdictExitCode: VERDICT_EXIT_CODE,
    tokenSecret,
    env: {
      ...task.env,
      NODE_NAME: task.node,
      TIMEOUT: String(Math.ceil(timeoutMs / 1000)),
      START_BY: startBy(now, timeoutMs),
    },
  });
}

/** The deadline for a servant to start, in Unix seconds. One that starts later does nothing. */
export function startBy(now: number, timeoutMs: number): string {
  return String(Math.ceil((now + timeoutMs) / 1000));
}

export function renderOne(template: string, values: object): Manifest {
  const [manifest] = render(template, values);
  if (!manifest) throw new Error(`Template ${template} is empty`);
  return manifest;
}
