import { readFile } from 'node:fs/promises';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { type Fleet, SYSTEM } from '../support/fleet.js';
import { mustRun, run, type RunOptions, type RunResult } from '../support/run.js';
import { waitFor } from '../support/wait.js';
import { BIN, succeeded, withJson } from '../support/yurtctl.js';

export const CONCURRENCY = 50;
// With nothing to do, a control plane of 5,000 nodes keeps about a third of a core busy.
const AT_REST = { cores: 0.6, sampleMs: 4000 };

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

async function isMachineAtRest(): Promise<boolean> {
  const busyMs = () => cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0);
  const before = busyMs();
  await sleep(AT_REST.sampleMs);
  return (busyMs() - before) / AT_REST.sampleMs < AT_REST.cores;
}

/** So that no run pays for the one before it, nor the first for the controllers' work on a new fleet. */
async function settle({ api }: Fleet): Promise<void> {
  const isClear = async () => (await api.get(`${SYSTEM}/pods?labelSelector=job-name&limit=1`)).items.length === 0;
  await waitFor('the pods of earlier Jobs to go', isClear, { timeoutMs: 600_000 });
  await waitFor('the machine to be at rest; run nothing beside the benchmark', isMachineAtRest, { timeoutMs: 600_000 });
}

export async function measureFloor(fleet: Fleet, kubeconfig: string, nodes: number): Promise<number> {
  await settle(fleet);
  const args = ['--import', 'tsx', here('floor.ts'), kubeconfig, `${nodes}`, `${CONCURRENCY}`];
  return Number(await mustRun(process.execPath, args));
}

/** Runs the built program, and gives what its process used beside the result. */
export async function runMetered(
  { cp }: Fleet,
  args: readonly string[],
  options?: RunOptions,
): Promise<RunResult & Pick<Usage, 'seconds' | 'handshakes' | 'megabytes' | 'cpuSeconds'>> {
  const METER = join(cp.dir, 'meter.json');
  const { seconds, result } = await timed(() =>
    run(process.execPath, ['--import', here('meter.js'), BIN, ...args], { ...options, env: { METER } }),
  );
  return { ...result, ...JSON.parse(await readFile(METER, 'utf8')), seconds };
}

/** From the process's start to its end. Throws unless every worker ends in the state given. */
export async function measureYurtctl(fleet: Fleet, kubeconfig: string, command: string, state: string): Promise<Usage> {
  const { result, requests } = await fleet.writesDuring(async () => {
    await settle(fleet);
    return runMetered(fleet, [command, '--kubeconfig', kubeconfig, '-o', 'json']);
  });
  const { states, json } = succeeded(withJson(result));
  const others = Object.keys(states).filter((name) => states[name] !== state);
  if (others.length > 0) throw new Error(`${command} left ${others.length} nodes not ${state}`);
  return { ...result, requests: requests.length, warnings: json.warnings };
}
