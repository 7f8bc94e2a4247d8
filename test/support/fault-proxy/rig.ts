import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { afterAll, afterEach, beforeAll } from '@jest/globals';
import type { Json } from '../control-plane/index.js';
import { Fleet, JOBS, SYSTEM } from '../fleet.js';
import type { NodeOptions, ServantHandler, Verdict } from '../simulation/index.js';
import { forgetRollouts } from '../inventory.js';
import { waitFor } from '../wait.js';
import { type JsonRun, SHORT_RUN, withJson, WITHOUT_USER_SETTINGS } from '../yurtctl.js';
import type { RunResult } from '../run.js';
import { FaultProxy, type ProxiedRequest } from './index.js';

export const LOCK = `${SYSTEM}/configmaps/yurtctl-lock`;
export const LOCKED = 'openyurt.io/yurtctllock.locked';
/** Longer than any test waits, so a run that ends has not simply timed out. */
export const PATIENT = '--wait-servant-job-timeout=1h';

export const isJobCreation = ({ method, path, isWrite }: ProxiedRequest) =>
  isWrite && method === 'POST' && path === JOBS;
export const nodeOfJob = (job: Json): string => job.spec.template.spec.nodeName;

/** A process that is still running. */
export class Launched {
  stdout = '';
  stderr = '';
  private code: number | undefined;

  constructor(readonly child: ChildProcess) {
    child.stdout!.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    child.stderr!.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    child.on('close', (code, signal) => (this.code = code ?? 128 + constants.signals[signal!]));
  }

  get hasEnded(): boolean {
    return this.code !== undefined;
  }

  async says(text: string): Promise<void> {
    await this.until(`yurtctl to say "${text}"`, () => this.stderr.includes(text));
  }

  async ended(): Promise<RunResult> {
    await this.until('yurtctl to end', () => this.hasEnded);
    return { code: this.code!, stdout: this.stdout, stderr: this.stderr };
  }

  async result(): Promise<JsonRun> {
    return withJson(await this.ended());
  }

  /** Fails as soon as the process has ended without it, and shows what the process said. */
  async until(what: string, holds: () => unknown): Promise<void> {
    await waitFor(what, async () => Boolean(await holds()) || this.hasEnded).catch(() => undefined);
    if (!(await holds())) throw new Error(`Waited in vain for ${what}. It said:\n${this.stderr}${this.stdout}`);
  }
}

/** A fleet behind a fault proxy, for the tests of one file. After each test it is plain Kubernetes again. */
export function useFaultRig(nodes: readonly (NodeOptions | string)[]) {
  const launched: Launched[] = [];
  const cleanups: (() => unknown)[] = [];
  const rig = {
    fleet: undefined as unknown as Fleet,
    proxy: undefined as unknown as FaultProxy,

    /** Starts yurtctl through the proxy, with JSON output. */
    launch: (...args: string[]) => rig.launchWith(rig.proxy.kubeconfig, '-o', 'json', ...args),
    launchWith: (kubeconfig: string, ...args: string[]) =>
      rig.spawn(process.execPath, [...SHORT_RUN, '--kubeconfig', kubeconfig, ...args]),
    spawn(command: string, args: string[]): Launched {
      const env = { ...process.env, ...WITHOUT_USER_SETTINGS };
      launched.push(new Launched(spawn(command, args, { env, stdio: ['ignore', 'pipe', 'pipe'] })));
      return launched.at(-1)!;
    },

    /** Servants on these nodes keep running until released. The others go to `otherwise`. */
    holdServants(held: readonly string[], otherwise?: ServantHandler) {
      let release!: (verdict?: Verdict) => void;
      const released = new Promise<Verdict | undefined>((resolve) => (release = resolve));
      const arrived = new Set<string>();
      rig.fleet.sim.onServant((run) =>
        held.includes(run.node) ? (arrived.add(run.node), released) : otherwise?.(run),
      );
      cleanups.push(release);
      return {
        release,
        running: (run: Launched) => run.until(`servants on ${held}`, () => arrived.size === held.length),
      };
    },

    /** Adds nodes that last until the end of the test. */
    async addNodes(...names: string[]): Promise<void> {
      const { api, sim } = rig.fleet;
      for (const name of names) {
        await sim.addNode({ name });
        cleanups.push(async () => (await api.tryGet(`/api/v1/nodes/${name}`)) && sim.removeNode(name));
      }
    },

    /** Creates an object that lasts until the end of the test, or until the function given back is called. */
    async createFor(collection: string, object: Json): Promise<() => Promise<void>> {
      const path = `${collection}/${(await rig.fleet.api.post(collection, object)).metadata.name}`;
      const remove = async () => void ((await rig.fleet.api.tryGet(path)) && (await rig.fleet.api.delete(path)));
      cleanups.push(remove);
      return remove;
    },

    /** Spares the next run the 15 s in which it would watch a dead run's lock. */
    async expireLock(): Promise<void> {
      const { api } = rig.fleet;
      if (await api.tryGet(LOCK)) await api.patch(LOCK, { metadata: { annotations: { [LOCKED]: 'false' } } });
    },

    jobCreations: () => rig.proxy.requests.filter(isJobCreation).map(({ body }) => nodeOfJob(body)),
  };

  beforeAll(async () => {
    rig.fleet = await Fleet.start(nodes);
    rig.proxy = await FaultProxy.start(rig.fleet.cp);
  });
  afterEach(async () => {
    for (const { child, hasEnded } of launched.splice(0)) {
      if (!hasEnded && child.kill('SIGKILL')) await once(child, 'exit');
    }
    for (const cleanup of cleanups.splice(0)) await cleanup();
    rig.proxy.reset();
    await rig.expireLock();
    // Only the nodes go back, since taking the components down and up again for every test is slow.
    rig.fleet.sim.onServant(undefined);
    await rig.fleet.run('revert', '--canary=0', '--selector=kubernetes.io/os');
    await forgetRollouts(rig.fleet);
    rig.fleet.takeServantNodes();
  });
  afterAll(() => rig.proxy.stop().finally(() => rig.fleet.stop()));
  return rig;
}

export type FaultRig = ReturnType<typeof useFaultRig>;
