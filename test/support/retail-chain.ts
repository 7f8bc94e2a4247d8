// A chain of stores, run by a pipeline and watched by on-call, each with the role that yurtctl prints for it.
import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Json } from './control-plane/index.js';
import { Fleet } from './fleet.js';
import { shellWords } from './printed-commands/text.js';
import { waitFor } from './wait.js';
import { ROOT, succeeded, yurtctl } from './yurtctl.js';

export const JOB_URL = 'https://ci.example.test/jobs/17';
const PAGE = readFileSync(`${ROOT}docs/sites.md`, 'utf8');

export const nodesOf = (...stores: number[]) =>
  stores.flatMap((n) => ['a', 'b', 'c'].map((it) => `store-${n}-${it}`)).sort();
export const nodesToAdd = (store: number) =>
  nodesOf(store).map((name) => ({
    name,
    labels: { store: `store-${store}`, region: store <= 10 ? 'north' : 'south' },
  }));

export class RetailChain {
  /** The commands in the page's examples that have not been run. */
  readonly untried = new Set([...PAGE.matchAll(/^(?: +- )?(yurtctl .*?)(?: +[#>].*)?$/gm)].map(([, line]) => line));
  private kubeconfigs: Record<string, string> = {};

  private constructor(readonly fleet: Fleet) {}

  static async start(stores: readonly number[]): Promise<RetailChain> {
    return new RetailChain(await Fleet.start([{ name: 'cp', controlPlane: true }, ...stores.flatMap(nodesToAdd)]));
  }

  async grantRoles(): Promise<void> {
    const { cp } = this.fleet;
    for (const role of ['viewer', 'operator']) {
      const [line, file] = [`yurtctl manifests --role ${role}`, join(cp.dir, `${role}.yaml`)];
      await writeFile(file, succeeded(await this.as(role, line)).stdout);
      await cp.kubectl('apply', '-f', file);
      this.kubeconfigs[role] = await cp.kubeconfigFor(role, [`yurtctl:${role}s`]);
      const ask = ['auth', 'can-i', 'get', 'configmaps', '-n=kube-public', '--as=x', `--as-group=yurtctl:${role}s`];
      await waitFor(`the ${role}'s role to apply`, () => cp.kubectl(...ask));
    }
  }

  as(role: string, line: string, ...more: string[]) {
    this.untried.delete(line);
    const env = { KUBECONFIG: this.kubeconfigs[role], CI_JOB_URL: JOB_URL, GITLAB_USER_LOGIN: 'jo' };
    return yurtctl([...shellWords(line).slice(1), ...more], { env });
  }

  /** Gives its result, and the nodes whose hosts it changed. */
  async operate(line: string, code = 0): Promise<Json> {
    const run = await this.as('operator', line, '-o', 'json');
    if (run.code !== code) throw new Error(`${line} exited with ${run.code}\n${run.stderr}`);
    return { ...JSON.parse(run.stdout), visited: this.fleet.takeServantNodes() };
  }

  async view(line: string): Promise<string> {
    return succeeded(await this.as('viewer', line)).stdout;
  }

  async viewJson(line: string): Promise<Json> {
    return JSON.parse(await this.view(`${line} -o json`));
  }

  /** By the tag of their hub. */
  async nodesByHub(): Promise<Record<string, string[]>> {
    const byHub: Record<string, string[]> = {};
    for (const { name, hubImage } of await this.viewJson('yurtctl get nodes'))
      if (hubImage) (byHub[hubImage.split(':')[1]] ??= []).push(name);
    return byHub;
  }

  async setOnline(isOnline: boolean, ...stores: number[]): Promise<void> {
    await Promise.all(nodesOf(...stores).map((name) => this.fleet.sim.setReady(name, isOnline)));
  }
}
