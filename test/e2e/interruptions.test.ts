import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/index.js';
import { differingPaths, EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { abandon, deleteServantPods, installPauses, pauseAfter, STEP } from '../support/host-faults/index.js';
import { expectOnHub, type Step, STEPS } from '../support/host-faults/states.js';
import type { Host } from '../support/kubeadm/index.js';
import { sampleOf } from '../support/sweep.js';
import { waitFor } from '../support/wait.js';

const WORKERS = ['a', 'b', 'c', 'd'];
const ALL_AT_ONCE = ['--canary=0', '--max-failures=100%', '--restart-pods=none'];

interface Case {
  step: Step;
  fault: 'kill' | 'power cut';
  /** Whether the change was confirmed by then, and so must stand. */
  stands: boolean;
}

function casesOf(steps: Step[]): Case[] {
  const confirmedAt = steps.indexOf('confirmed');
  const all = steps.flatMap((step, index) =>
    (['kill', 'power cut'] as const).map((fault) => ({ step, fault, stands: index >= confirmedAt })),
  );
  return sampleOf(all, WORKERS.length);
}

// A round takes every worker through convert, upgrade and revert, each with a case of its own while any are left.
const cases = { convert: casesOf(STEPS.convert), upgrade: casesOf(STEPS.upgrade), revert: casesOf(STEPS.revert) };
const rounds = Array.from({ length: cases.convert.length / WORKERS.length }, (_, round) =>
  (['convert', 'upgrade', 'revert'] as const).map((operation) => {
    const batch = cases[operation].slice(round * WORKERS.length, (round + 1) * WORKERS.length);
    return {
      round,
      operation,
      batch,
      title: batch.map(({ step, fault }) => `${fault} after "${step}"`).join(', ') || 'no fault',
    };
  }),
)
  .flat()
  .filter(({ operation, batch }) => operation !== 'upgrade' || batch.length > 0);

describe(`a servant that is interrupted, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let workers: Host[];
  let plainFiles: Record<string, string>[];

  beforeAll(async () => {
    cluster = await EdgeCluster.start(WORKERS);
    await cluster.rig.favour();
    workers = cluster.rig.workers;
    await Promise.all(workers.map(installPauses));
    plainFiles = await Promise.all(workers.map((host) => host.snapshotFiles()));
  });
  afterAll(() => cluster?.stop());

  async function expectPlain(host: Host): Promise<void> {
    await cluster.waitForFiles(host, plainFiles[workers.indexOf(host)]);
    await cluster.waitUntilWorking(host, 'direct');
  }

  const [OLD, NEW] = ['--gc-frequency=100', '--gc-frequency=200'];
  const COMMAND = {
    convert: ['convert', `--hub-arg=${OLD}`],
    upgrade: ['convert', `--hub-arg=${NEW}`],
    revert: ['revert', `--edge-nodes=${WORKERS}`],
  };
  const BEFORE = { convert: undefined, upgrade: OLD, revert: NEW };
  const AFTER = { convert: OLD, upgrade: NEW, revert: undefined };
  const expectState = (host: Host, flag: string | undefined) =>
    flag ? expectOnHub(cluster, host, flag) : expectPlain(host);

  test.each(rounds)(
    '$operation, with $title, leaves each host wholly old or new, and a rerun finishes',
    async ({ operation, batch }) => {
      const command = [...COMMAND[operation], ...ALL_AT_ONCE];
      if (batch.length > 0) {
        const pauses = await Promise.all(batch.map(({ step }, index) => pauseAfter(workers[index], STEP[step])));
        await abandon(cluster, cluster.attempt(...command), pauses);

        await Promise.all(
          batch.map(async ({ fault, stands }, index) => {
            const host = workers[index];
            await (fault === 'kill' ? pauses[index].kill() : host.powerOff().then(() => host.powerOn()));
            await expectState(host, (stands ? AFTER : BEFORE)[operation]);
          }),
        );
        await deleteServantPods(cluster);
      }

      await cluster.run(...command);
      await Promise.all(workers.map((host) => expectState(host, AFTER[operation])));
      expect(await Promise.all(workers.map((host) => cluster.isLabelledEdge(host)))).toEqual(
        WORKERS.map(() => operation !== 'revert'),
      );
    },
  );

  test('a link cut in mid-conversion is undone offline, a late Job does nothing unless excused, and a hung servant is overruled', async () => {
    const [cut, late, hung, excused] = workers;
    // The revert before this named its nodes, and so has held them.
    await cluster.run('unhold', `--edge-nodes=${WORKERS}`);
    const [beforeCut, hanging] = await Promise.all([
      pauseAfter(cut, STEP['drop-in written']),
      pauseAfter(hung, STEP['kubelet stopped']),
    ]);
    const lateKubelet = await late.sh('systemctl show -P MainPID kubelet');
    await Promise.all([late.setLink(false), excused.setLink(false)]);
    const command = ['convert', `--hub-arg=${OLD}`, ...ALL_AT_ONCE];
    // Three hosts wait this out, and the excused one must fit a whole conversion into it on a busy machine.
    const run = cluster.attempt(...command, '--wait-servant-job-timeout=100s');
    await beforeCut.reached();
    await cut.setLink(false);
    await Promise.all([beforeCut.resume(), hanging.reached()]);

    await cluster.waitForFiles(cut, plainFiles[0]);
    const result = await run;
    expect([result.code, result.states.a, result.states.b]).toEqual([1, 'running', 'running']);
    // Or the Job's second pod would convert it.
    await cluster.rig.kubectl(
      'delete',
      'job',
      '--namespace=kube-system',
      'yurtctl-servant-convert-c',
      '--cascade=orphan',
    );
    // As yurtctl does for a pod that the Job controller was slow to create.
    const startBy = `yurtctl.openyurt.io/start-by=${Math.floor(Date.now() / 1000) + 600}`;
    await cluster.rig.kubectl('annotate', 'pods', '-n=kube-system', '-l=job-name=yurtctl-servant-convert-d', startBy);
    await Promise.all([cut, late, excused].map((host) => host.setLink(true)));
    const verdict = await waitFor('the late Job to end', async () => {
      const { items } = await cluster.rig.getJson('/api/v1/pods?labelSelector=job-name=yurtctl-servant-convert-b');
      return items
        .map(({ status }: Json) => status.containerStatuses?.[0].state.terminated)
        .find((ended: Json) => ended?.exitCode === 42)?.message;
    });
    expect(verdict).toContain('reason=Expired');
    expect(await late.sh('systemctl show -P MainPID kubelet')).toBe(lateKubelet);
    expect(differingPaths(plainFiles[1], await late.snapshotFiles())).toEqual([]);
    await Promise.all([...[cut, late, hung].map(expectPlain), expectOnHub(cluster, excused, OLD)]);

    expect((await cluster.run(...command)).states).toMatchObject({ a: 'converted', b: 'converted', c: 'converted' });
  });
});
