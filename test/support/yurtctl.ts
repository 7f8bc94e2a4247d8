import { fileURLToPath } from 'node:url';
import type { Json } from './control-plane/index.js';
import { run, type RunOptions, type RunResult } from './run.js';

export const ROOT = fileURLToPath(new URL('../../', import.meta.url));
export const BIN = `${ROOT}bin/yurtctl.js`;
/** Node's arguments for a run. Most are so short that V8's optimising compiler costs more than it saves. */
export const SHORT_RUN = ['--no-opt', BIN];

export interface JsonRun extends RunResult {
  json: Json;
  /** Each node's state, by name. */
  states: Record<string, string>;
  node(name: string): Json;
}

/** Each test names its cluster and its authority. Node.js would also parse the extra certificates at every start. */
export const WITHOUT_USER_SETTINGS = { KUBECONFIG: undefined, NODE_EXTRA_CA_CERTS: undefined };

/** Runs the built program as a user would. */
export function yurtctl(args: readonly string[], options: RunOptions = {}): Promise<RunResult> {
  return run(process.execPath, [...SHORT_RUN, ...args], {
    ...options,
    env: { ...WITHOUT_USER_SETTINGS, ...options.env },
  });
}

export function withJson(result: RunResult): JsonRun {
  if (!result.stdout.startsWith('{'))
    throw new Error(`No JSON; exit code ${result.code}\n${result.stdout}${result.stderr}`);
  const json = JSON.parse(result.stdout);
  const nodes: Json[] = json.nodes ?? [];
  const states = Object.fromEntries(nodes.map(({ name, state }) => [name, state]));
  return { ...result, json, states, node: (name) => nodes.find((node) => node.name === name) };
}

/** Throws with the program's own words, which a failed comparison of exit codes would not show. */
export function succeeded<T extends RunResult>(result: T): T {
  if (result.code !== 0) throw new Error(`yurtctl exited with ${result.code}\n${result.stderr}`);
  return result;
}
