import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { closedWindow, HUB_FAILS, NODES, ScheduledFleet } from '../support/scheduled.js';
import type { ServantRun } from '../support/simulation/index.js';
import { seededRandom } from '../support/sweep.js';
import { testOnNewLine as test } from '../support/versions.js';

const WAIT_MS = 1000;
const [SEQUENCES, STEPS] = process.env.YURTCTL_SWEEP ? [8, 60] : [1, 40];
const POOLS = ['a', 'b', 'c'];

let site: ScheduledFleet;

beforeAll(async () => {
  site = await ScheduledFleet.start();
});
afterEach(() => site.reset());
afterAll(() => site.fleet.stop());

const nodesOf = (pool: string) => NODES.filter((node) => node[0] === pool);
const isGood = (hub: string) => hub.includes('good');

/** What the operators have decided, and what the hosts run. It knows nothing of the inventory. */
class Model {
  readonly history: string[] = [];
  readonly violations: string[] = [];
  /** By node. A plain one has none. */
  readonly hosts = new Map<string, string | undefined>();
  readonly dark = new Set<string>();
  /** These three are of pools. */
  readonly held = new Set<string>();
  readonly heldByFile = new Set<string>();
  readonly reverted = new Set<string>();
  isClosed = false;
  /** The run under way goes past the window. */
  isUrgent = false;
  file: { hub: string; pool?: string };
  decided: string;
  fallback: string;
  readonly passedCanaries = new Set<string>();
  readonly rejected = new Set<string>();
  /** By hub: how many nodes may have it before it is proven. */
  readonly canaries = new Map<string, number>();
  watch?: { hubs: (string | undefined)[]; since: number };

  constructor(first: string) {
    [this.file, this.decided, this.fallback] = [{ hub: first }, first, first];
    this.passedCanaries.add(first);
    for (const node of NODES) this.hosts.set(node, first);
  }

  give(hub: string): void {
    this.decided = hub;
    this.rejected.delete(hub);
    this.canaries.set(hub, (this.canaries.get(hub) ?? 0) + 1);
  }

  endWatch(): void {
    if (!this.watch || Date.now() - this.watch.since < WAIT_MS) return;
    for (const hub of this.watch.hubs) if (hub && isGood(hub)) this.passedCanaries.add(hub);
    if (this.passedCanaries.has(this.decided)) this.fallback = this.decided;
  }

  isFrozen = (node: string) => this.held.has(node[0]) || this.heldByFile.has(node[0]);
  wanted = () => (isGood(this.decided) ? this.decided : this.fallback);

  async serve({ node, action, pod }: ServantRun) {
    if (action === 'pull') return undefined;
    this.endWatch();
    const hub: string = pod.spec.containers[0].image;
    const others = NODES.filter((other) => other !== node && this.hosts.get(other) === hub);
    const isConvert = action === 'convert';
    const faults = {
      'outside its window': this.isClosed && !this.isUrgent,
      'under a hold': this.isFrozen(node),
      'though it was reverted': isConvert && this.reverted.has(node[0]),
      'though that was rejected': isConvert && this.rejected.has(hub),
      'though that is unproven':
        isConvert && !this.passedCanaries.has(hub) && others.length >= (this.canaries.get(hub) ?? 0),
      'though another was decided on': isConvert && ![this.decided, this.wanted()].includes(hub),
    };
    for (const [fault, isSo] of Object.entries(faults))
      if (isSo) this.violations.push(`${action} of ${node} to ${hub}, ${fault}`);
    if (isConvert && hub.includes('broken')) return HUB_FAILS;
    this.hosts.set(node, isConvert ? hub : undefined);
    await site.setCacheFault(node, isConvert && hub.includes('sickly'));
    return undefined;
  }
}

test.each(Array.from({ length: SEQUENCES }, (_, index) => index))(
  'whatever operators, schedules, failures and kills do, no hub spreads unproven, no decision is undone, and 0 means done (%d)',
  async (sequence) => {
    const random = seededRandom(`scheduled ${sequence}`);
    const pick = <T>(items: readonly T[]): T => items[Math.floor(random() * items.length)];
    let serial = 0;
    const newHub = (kind = pick(['good', 'good', 'broken', 'sickly'])) => `r.test/${kind}-${serial++}:v1.7.0`;
    const model = new Model(newHub('good'));
    const fileOf = ({ hub, pool }: Model['file']) => ({
      settings: { 'yurthub-image': hub },
      holds: pool ? [{ reason: 'of the file', pools: [pool] }] : [],
    });
    const setUp = await site.run(`convert --pool-from-label=site --canary-wait=${WAIT_MS}ms`, fileOf(model.file));
    expect(setUp.code).toBe(0);

    /** `isDone` is asked of each node that the run had no excuse to leave, if it exits 0. */
    async function run(
      line: string[],
      { withFile = false, scope = NODES, isDone = (node: string) => model.hosts.get(node) === model.wanted() } = {},
    ) {
      const killAt = line[0] === 'convert' ? pick(['', '', '', 'Watching', ': started']) : '';
      model.history.push([...line, withFile && '-f', killAt && `(killed at "${killAt}")`].filter(Boolean).join(' '));
      const serving: Promise<unknown>[] = [];
      site.fleet.sim.onServant((servant) => {
        const verdict = model.serve(servant);
        serving.push(verdict);
        return verdict;
      });
      const started = site.begin([...line, '--skip-unready'], withFile ? fileOf(model.file) : undefined);
      let isKilled = false;
      started.onEachLine((said) => {
        const watched = /^Watching (.*) for /.exec(said)?.[1].split(', ');
        if (watched) model.watch = { hubs: watched.map((node) => model.hosts.get(node)), since: Date.now() };
        for (const [, hub] of said.matchAll(/Not kept, .*--yurthub-image=(\S+)\. To/g)) model.rejected.add(hub);
        isKilled ||= killAt !== '' && said.includes(killAt);
        if (isKilled) void started.kill();
      });
      const { code } = await started.ended;
      if (isKilled) await site.kill(started).then(() => site.awaitJobs());
      else model.endWatch();
      await Promise.all(serving);
      model.watch = undefined;
      const mayWait = (node: string) =>
        model.dark.has(node) ||
        (model.isClosed && !model.isUrgent) ||
        (line[0] === 'convert' && (model.isFrozen(node) || model.reverted.has(node[0])));
      const undone = code === 0 ? scope.filter((node) => !mayWait(node) && !isDone(node)) : [];
      if (undone.length > 0) model.violations.push(`exit 0, and not done on ${undone.join()}`);
      if (code === 2) model.violations.push('it was refused');
    }

    const scheduled = () => run(['convert']);
    const withFile = () => run(['convert'], { withFile: true });
    const commands: (() => Promise<unknown>)[] = [
      ...[scheduled, scheduled, withFile, withFile],
      () => (model.give(newHub()), run(['convert', `--yurthub-image=${model.decided}`])),
      () => (model.give((model.file.hub = newHub())), withFile()),
      () => {
        if (!model.rejected.has(model.file.hub)) return withFile();
        model.give(model.file.hub);
        return run(['convert', '--retry'], { withFile: true });
      },
      () => {
        model.file.pool = model.file.pool ? undefined : pick(POOLS);
        model.heldByFile.clear();
        if (model.file.pool) model.heldByFile.add(model.file.pool);
        return withFile();
      },
      () => {
        model.isClosed = !model.isClosed && random() < 0.5;
        return run(['convert', `--window=${model.isClosed ? closedWindow() : 'off'}`]);
      },
      async () => {
        const pool = pick(POOLS);
        const isEnded = model.isFrozen(pool) || model.reverted.has(pool);
        model.history.push(`${isEnded ? 'unhold' : 'hold'} ${pool}`);
        if (isEnded) for (const pools of [model.held, model.heldByFile, model.reverted]) pools.delete(pool);
        else model.held.add(pool);
        expect(
          (await site.run(isEnded ? `unhold --in-pool=${pool}` : `hold --in-pool=${pool} --reason=on-call`)).code,
        ).toBe(0);
      },
      async () => {
        const pool = pick(POOLS);
        const scope = nodesOf(pool);
        const isRevert =
          !model.reverted.has(pool) && !model.isFrozen(pool) && scope.some((node) => model.hosts.get(node));
        model.reverted[isRevert ? 'add' : 'delete'](pool);
        model.isUrgent = true;
        const line = [isRevert ? 'revert' : 'convert', `--in-pool=${pool}`, '--window=always'];
        await run(line, isRevert ? { scope, isDone: (node) => !model.hosts.get(node) } : { scope });
        model.isUrgent = false;
      },
      async () => {
        const node = pick([...model.dark, pick(NODES)]);
        const isBack = model.dark.delete(node);
        if (!isBack) model.dark.add(node);
        model.history.push(`${node} is ${isBack ? 'back' : 'dark'}`);
        await site.fleet.sim.setReady(node, isBack);
      },
    ];
    for (let step = 0; step < STEPS && model.violations.length === 0; step++) await pick(commands)();
    expect(model.violations.length > 0 ? [...model.history, ...model.violations].join('\n') : '').toBe('');
  },
);
