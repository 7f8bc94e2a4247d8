import { expect } from '@jest/globals';
import { join } from 'node:path';
import { kubernetesBinaries } from './binaries/index.js';
import type { Json } from './control-plane/index.js';
import { mustRun } from './run.js';
import { BIN } from './yurtctl.js';

/** By check name, those that did not pass: their status, then each finding with its remedy and command. */
export function complaintsIn({ json }: { json: Json }): Record<string, string> {
  const textOf = ({ message, remedy, command = '' }: Json) => `${message} | ${remedy} | ${command}`;
  return Object.fromEntries(
    json.checks
      .filter(({ status }: Json) => status !== 'ok')
      .map(({ name, status, findings }: Json) => [name, `${status}: ${findings.map(textOf).join('\n')}`]),
  );
}

/** All that `check` has against a sound kubeadm cluster with two edge nodes. */
export const ROLLING_PROXY = {
  rollouts: expect.stringMatching(/^warning: [^]*DaemonSet kube-system\/kube-proxy would stall/),
};

export const commandsIn = ({ json }: { json: Json }): string[] =>
  json.checks.flatMap(({ findings }: Json) => findings.flatMap(({ command }: Json) => command ?? []));

/** Runs, through a shell, the command that a check of this run printed. `yurtctl` and `kubectl` are those under test. */
export async function runRemedy({ json }: { json: Json }, check: string): Promise<void> {
  const { findings } = json.checks.find(({ name }: Json) => name === check);
  const kubectl = join((await kubernetesBinaries()).dir, 'kubectl');
  const script = `yurtctl() { "$NODE" "$BIN" "$@"; }; kubectl() { "$KUBECTL" "$@"; }; ${findings[0].command ?? 'false'}`;
  await mustRun('sh', ['-c', script], { env: { NODE: process.execPath, BIN, KUBECTL: kubectl } });
}
