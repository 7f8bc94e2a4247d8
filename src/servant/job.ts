import { readdirSync, readFileSync } from 'node:fs';
import { shortHash } from '../hash.js';
import type { Manifest } from '../kube/types.js';
import { TEMPLATES } from '../package.js';
import { releaseNamed } from '../releases/index.js';
import { render } from '../releases/render.js';
import { imageOf, type Settings } from '../releases/settings.js';
import type { Resources } from './resources.js';

/** The exit code with which the script says that it has given its verdict. */
export const VERDICT_EXIT_CODE = 42;

// A Job's name becomes a label value on its pods.
const LONGEST_JOB_NAME = 63;
const FIRST_MINOR_WITH_IMMUTABLE = 19;
const FIRST_MINOR_WITH_FAILURE_POLICY = 26;

export const OPPOSITE_ACTIONS = {
  check: undefined,
  convert: 'revert',
  revert: 'convert',
  'disable-node-controller': 'enable-node-controller',
  'enable-node-controller': 'disable-node-controller',
} as const;

export type Action = keyof typeof OPPOSITE_ACTIONS;

/** What a servant is to do on one node. A running Job is adopted only if its task is the same. */
export interface Task {
  action: Action;
  node: string;
  image: string;
  imagePullSecret: string;
  env: Record<string, string>;
}

/** What differs between two Jobs for the same task. */
export interface Attempt {
  serverMinor: number;
  timeoutMs: number;
  /** Milliseconds by the API server's clock. */
  now: number;
  tokenSecret?: string;
  resources?: Resources;
  survey?: Survey;
}

/** One run of `check --on-nodes`: its ConfigMap, which holds its script and owns its Jobs. */
export interface Survey {
  name: string;
  uid: string;
}

export function convertTask(settings: Settings, node: string, pool: string): Task {
  const release = releaseNamed(settings.release);
  const hubArgs = [...release.hubArgs({ name: node, pool }), ...settings.hubArgs];
  return {
    action: 'convert',
    node,
    image: imageOf(settings, 'yurthub'),
    imagePullSecret: settings.imagePullSecret,
    env: {
      ...release.servantEnv,
      SERVER_ADDR: settings.serverAddr.join(','),
      BOOTSTRAP_MODE: settings.bootstrapMode,
      // One to a line. The flag parser refuses control characters, so none can hold a line break.
      HUB_ARGS: hubArgs.join('\n'),
    },
  };
}

export function revertTask(node: string, image: string, imagePullSecret: string): Task {
  return { action: 'revert', node, image, imagePullSecret, env: {} };
}

/** Covers only what the operator chose, so that a newer yurtctl does not roll the fleet by itself. */
export function hubConfigHash(settings: Settings): string {
  const { release, serverAddr, hubArgs, bootstrapMode } = settings;
  return shortHash([release, imageOf(settings, 'yurthub'), serverAddr, hubArgs, bootstrapMode]);
}

export function jobName(action: Action, node: string, survey?: Survey): string {
  const name = `${survey?.name ?? `yurtctl-servant-${action}`}-${node}`;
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
  const folder = new URL('servant/', TEMPLATES);
  const names = readdirSync(folder).filter((name) => name.endsWith('.sh'));
  // A checkout on Windows may have added carriage returns, which sh would take as part of each command.
  const read = (name: string): string => readFileSync(new URL(name, folder), 'utf8').replaceAll('\r\n', '\n');
  const files = Object.fromEntries(names.sort().map((name) => [name, read(name)]));
  return renderOne('servant/script', { name: `yurtctl-servant-${shortHash(files)}`, files });
}

export function jobManifest(
  task: Task,
  { serverMinor, timeoutMs, now, tokenSecret = '', resources, survey }: Attempt,
): Manifest {
  return renderOne('servant/job', {
    ...task,
    name: jobName(task.action, task.node, survey),
    taskHash: shortHash(task),
    scriptName: survey?.name ?? scriptManifest().metadata.name,
    survey: survey ?? false,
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

/** In Unix seconds. A servant that starts later does nothing. */
export function startBy(now: number, timeoutMs: number): string {
  return String(Math.ceil((now + timeoutMs) / 1000));
}

function renderOne(template: string, values: object): Manifest {
  const [manifest] = render(template, values);
  if (!manifest) throw new Error(`Template ${template} is empty`);
  return manifest;
}
