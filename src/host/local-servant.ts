import { existsSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { YurtctlError } from '../errors.js';
import type { Task } from '../servant/actions.js';
import { parseVerdict } from '../servant/diagnosis.js';
import { scriptManifest, startBy } from '../servant/job.js';
import { joinHintFor } from './hints.js';
import { type Machine, mustRun } from './machine.js';

// Runs the servant's script on this host with no pod. A folder stands in for the pod's root file system.

const INSTALLED_SCRIPT = '/opt/yurtctl/servant/yurtctl-servant.sh';

export interface LocalRun {
  task: Task;
  token: string;
  timeoutMs: number;
  /** The current time, by the API server's clock. */
  now: number;
}

/** Returns when the kubelet was switched, and the script's whole verdict. On a failure the script has rolled back. */
export async function convertThisHost(
  machine: Machine,
  { task, token, timeoutMs, now }: LocalRun,
  root: string,
): Promise<{ switchedAt: number; verdict: string }> {
  const [id = '', secret = ''] = token.split('.');
  const scripts = Object.entries(scriptManifest().data as Record<string, string>).map(
    ([name, text]) => [`servant/${name}`, text] as const,
  );
  for (const [name, text] of [
    ...scripts,
    ['token/id', id],
    ['token/secret', secret],
    ['dev/termination-log', ''],
  ] as const) {
    await mkdir(dirname(join(root, name)), { recursive: true });
    await writeFile(join(root, name), text);
  }
  const env = {
    ...task.env,
    CONTAINER: root,
    POD_NAME: '',
    NODE_NAME: task.node,
    TIMEOUT: String(Math.ceil(timeoutMs / 1000)),
    START_BY: startBy(now, timeoutMs),
  };
  const { code, stderr } = await machine.run(['sh', join(root, 'servant/yurtctl-servant.sh'), 'convert'], env);
  const said = await readFile(join(root, 'dev/termination-log'), 'utf8');
  const verdict = parseVerdict(said);
  if (code === 0) return { switchedAt: Number(verdict.get('switchedAt')), verdict: said };
  const reason = verdict.get('reason') ?? 'ServantDied';
  const cause = verdict.get('message') ?? stderr.trim().split('\n').at(-1) ?? '';
  throw new YurtctlError(
    reason,
    `The host has joined, but is no edge node yet: ${cause}`,
    joinHintFor(reason, task.node),
  );
}

export function hasOwnHub(): boolean {
  return existsSync(INSTALLED_SCRIPT);
}

/** Returns false if the host has no hub that yurtctl installed. */
export async function revertThisHost(machine: Machine): Promise<boolean> {
  if (!hasOwnHub()) return false;
  await mustRun(machine, ['sh', INSTALLED_SCRIPT, 'revert']);
  return true;
}
