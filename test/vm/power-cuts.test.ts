import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { abandon, deleteServantPods, installPauses, pauseAfter, STEP } from '../support/host-faults/index.js';
import { expectOnHub, STEPS } from '../support/host-faults/states.js';
import type { Host } from '../support/kubeadm/index.js';
import { sampleOf } from '../support/sweep.js';
import { waitFor } from '../support/wait.js';

const WORKERS = ['a', 'b'];
const PATIENTLY = ['--canary=0', '--max-failures=100%', '--restart-pods=none', '--wait-servant-job-timeout=15m'];
const [OLD, NEW] = ['--gc-frequency=100', '--gc-frequency=200'];
// The second hub is open to pods, and so has a dummy link.
const COMMAND_FOR = {
  plain: ['revert', `--edge-nodes=${WORKERS}`],
  [OLD]: ['convert', `--hub-arg=${OLD}`, '--private-hub'],
  [NEW]: ['convert', `--hub-arg=${NEW}`, '--no-private-hub'],
};
const OPERATIONS = { convert: ['plain', OLD], upgrade: [OLD, NEW], revert: [NEW, 'plain'] };

const rounds = (['convert', 'upgrade', 'revert'] as const).flatMap((operation) => {
  const steps = sampleOf(STEPS[operation], WORKERS.length);
  return Array.from({ length: steps.length / WORKERS.length }, (_, round) => ({
    operation,
    steps: steps.slice(round * WORKERS.length, (round + 1) * WORKERS.length),
  }));
});

describe(`virtual machines that lose power in mid-change, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let workers: Host[];
  let plainFiles: Record<string, string>[];
  let states = WORKERS.map(() => 'plain');

  beforeAll(async () => {
    cluster = await EdgeCluster.start(WORKERS, { areVirtual: true });
    workers = cluster.rig.workers;
    await Promise.all(workers.map((host) => installPauses(host).then(() => host.sh('sync'))));
    plainFiles = await Promise.all(workers.map((host) => host.snapshotFiles()));
  });
  afterAll(() => cluster?.stop());

  async function expectState(host: Host, state: string): Promise<void> {
    if (state !== 'plain') {
      await expectOnHub(cluster, host, state);
      // Online the hub replaces a certificate that was emptied. Offline it could not.
      expect(await host.sh('find /var/lib/yurtctl/hub/root -type f -empty')).toBe('');
    }
    if (state === NEW) expect(await host.sh('ip -details link show hub-dummy0')).toMatch(/^ +dummy /m);
    if (state !== 'plain') return;
    await cluster.waitForFiles(host, plainFiles[workers.indexOf(host)]);
    await cluster.waitUntilWorking(host, 'direct');
  }

  async function bringTo(state: string): Promise<void> {
    await cluster.run(...COMMAND_FOR[state], ...PATIENTLY);
    await Promise.all(workers.map((host) => expectState(host, state)));
    states = WORKERS.map(() => state);
  }

  /** Once the guard has nothing left to do. */
  const settledState = (host: Host) =>
    waitFor(`${host.name} to settle`, async () => {
      const said = await host.sh(`cd /var/lib/yurtctl 2>/dev/null || exit 0
        test ! -e pending -a ! -e undoing; cat "/opt/yurtctl/$(head -n 1 current)/unit"`);
      return [OLD, NEW].find((flag) => said.includes(flag)) ?? 'plain';
    });

  test.each(rounds)(
    '$operation, cut after $steps, leaves each host working, and wholly old or new',
    async ({ operation, steps }) => {
      const [before, after] = OPERATIONS[operation];
      if (states.some((state) => state !== before)) await bringTo(before);
      const pauses = await Promise.all(steps.map((step, index) => pauseAfter(workers[index], STEP[step])));
      const running = cluster.attempt(...COMMAND_FOR[after], ...PATIENTLY);
      const cuts = pauses.map((pause, index) => pause.reached().then(() => workers[index].powerOff()));
      await abandon(
        cluster,
        running,
        cuts.map((cut) => ({ reached: () => cut })),
      );

      states = await Promise.all(
        workers.map(async (host, index) => {
          await host.powerOn();
          const state = await settledState(host);
          const sinceConfirmed = STEPS[operation].indexOf(steps[index]) - STEPS[operation].indexOf('confirmed');
          // That step's rename has not been synced yet.
          expect(sinceConfirmed === 0 ? [before, after] : [sinceConfirmed < 0 ? before : after]).toContain(state);
          await expectState(host, state);
          return state;
        }),
      );
      await deleteServantPods(cluster);
      // Jest says nothing until the whole file has run.
      process.stderr.write(`${operation}, cut after ${steps.join(' and ')}: ${states.join(' and ')}\n`);
    },
  );

  test('a revert that is left alone then finishes', async () => {
    await bringTo('plain');
    expect(await Promise.all(workers.map((host) => cluster.isLabelledEdge(host)))).toEqual([false, false]);
  });
});
