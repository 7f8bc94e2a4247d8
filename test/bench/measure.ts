import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Fleet, SYSTEM } from '../support/fleet.js';
import { mustRun, run } from '../support/run.js';
import { waitFor } from '../support/wait.js';
import { BIN, succeeded, withJson } from '../support/yurtctl.js';

export const CONCURRENCY = 50;

export interface Usage {
  seconds: number;
  requests: number;
  handshakes: number;
  megabytes: number;
  cpuSeconds: number;
  warnings: string[];
}

const here = (name: string) => fileURLToPath(new URL(name, import.meta.url));

export async function timed<T>(work: () => Promise<T>): Promise<{ seconds: number; result: T }> {
  const startedAt = performance.now();
  const result = await work();
  return { seconds: (performance.now() - startedAt) / 1000, result };
}

/** So that no run pays for the one before it. */
export function settle({ api }: Fleet): Promise<boolean> {
  const isClear = async () => (await api.get(`${SYSTEM}/pods?labelSelector=job-name&limit=1`)).items.length === 0;
  return waitFor('the pods of earlier Jobs to go', isClear, { timeoutMs: 600_000 });
}

export async function measureFloor(fleet: Fleet, kubeconfig: string, nodes: number): Promise<number> {
  await settle(fleet);
  const args = ['--import', 'tsx', here('floor.ts'), kubeconfig, `${nodes}`, `${CONCURRENCY}`];
  return Number(await mustRun(process.execPath, args));
}

/** From the process's start to its end. Throws unless every worker ends in the state given. */
export async function measureYurtctl(fleet: Fleet, kubeconfig: string, command: string, state: string): Promise<Usage> {
  await settle(fleet);
  const METER = join(fleet.cp.dir, 'meter.json');
  const args = ['--import', here('meter.js'), BIN, command, '--kubeconfig', kubeconfig, '-o', 'json'];
  const { result, requests } = await fleet.writesDuring(() =>
    timed(() => run(process.execPath, args, { env: { METER } })),
  );
  const { states, json } = succeeded(withJson(result.result));
  const others = Object.keys(states).filter((name) => states[name] !== state);
  if (others.length > 0) throw new Error(`${command} left ${others.length} nodes not ${state}`);
  const usage = JSON.parse(await readFile(METER, 'utf8'));
  return { ...usage, seconds: result.seconds, requests: requests.length, warnings: json.warnings };
}
