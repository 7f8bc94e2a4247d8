import type { Json } from './control-plane/index.js';
import { Fleet, JOBS, RECORD, SYSTEM } from './fleet.js';
import { fleetFile, startRun, windowAround } from './following.js';
import { waitFor } from './wait.js';

export const NODES = ['a1', 'a2', 'b1', 'b2', 'c1', 'c2'];
export const closedWindow = () => windowAround(180, 240);
export const HUB_FAILS = { exitCode: 42, message: 'reason=HubNotReady\nmessage=planted\nhostUnchanged=yes' };

/** Six nodes in three pools, with operators at their terminals and a convert on a schedule. */
export class ScheduledFleet {
  private runs: ReturnType<typeof startRun>[] = [];

  private constructor(readonly fleet: Fleet) {}

  static async start(): Promise<ScheduledFleet> {
    const workers = NODES.map((name) => ({ name, labels: { site: name[0] } }));
    return new ScheduledFleet(await Fleet.start([{ name: 'cp', controlPlane: true }, ...workers]));
  }

  /** `file` is the body of a fleet file. */
  begin(line: string | string[], file?: object) {
    const args = [...(typeof line === 'string' ? line.split(' ') : line), ...(file ? ['-f', '-'] : [])];
    this.runs.push(startRun(this.fleet.cp.kubeconfig, args, file && fleetFile(file)));
    return this.runs.at(-1)!;
  }

  /** Also gives the nodes that a servant has run on meanwhile. */
  async run(line: string | string[], file?: object) {
    this.fleet.takeServantNodes();
    const result = await this.begin(line, file).result();
    const visited = this.fleet.sim.servantRuns.splice(0).filter(({ action }) => action !== 'pull');
    return { ...result, visited: visited.map(({ node }) => node).sort(), warnings: result.json.warnings?.join('\n') };
  }

  scheduled = (file?: object) => this.run('convert --skip-unready', file);

  async convertAll(...flags: string[]): Promise<void> {
    await this.fleet.run('convert', '--pool-from-label=site', '--canary=0', ...flags);
  }

  /** The lock is deleted, to spare the next run its wait. */
  async kill(run: ReturnType<typeof startRun>): Promise<void> {
    await run.kill();
    await this.fleet.api.delete(`${SYSTEM}/configmaps/yurtctl-lock`).catch(() => undefined);
  }

  /** Those of a run that was killed go on by themselves. */
  async awaitJobs(): Promise<void> {
    const hasEnded = ({ status }: Json) => status.succeeded || status.failed;
    await waitFor('the Jobs to end', async () => (await this.fleet.api.get(JOBS)).items.every(hasEnded));
  }

  async recordOf(node: string): Promise<Json> {
    return JSON.parse((await this.fleet.metadataOf(node)).annotations[RECORD] ?? '{}');
  }

  /** As the site agent reports a hub that cannot keep its cache. */
  setCacheFault(node: string, isFaulty: boolean): Promise<unknown> {
    return this.fleet.api.patch(`/api/v1/nodes/${node}`, {
      metadata: { annotations: { 'yurtctl.openyurt.io/cache-fault': isFaulty ? 'planted' : null } },
    });
  }

  async reset(): Promise<void> {
    const { fleet } = this;
    await Promise.all(this.runs.splice(0).map((run) => this.kill(run)));
    await Promise.all(NODES.flatMap((node) => [fleet.sim.setReady(node, true), this.setCacheFault(node, false)]));
    await fleet.api.delete(`${SYSTEM}/configmaps/yurtctl-holds`).catch(() => undefined);
    await fleet.reset();
  }
}
