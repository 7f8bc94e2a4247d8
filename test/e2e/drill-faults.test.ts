import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/index.js';
import { bootOf, isCut, reachesApi, waitUntilCut, waitUntilNothingIsLeft } from '../support/drills.js';
import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { deleteServantPods, installPauses, type Pause, pauseAfter } from '../support/host-faults/index.js';
import type { Host } from '../support/kubeadm/index.js';
import { sampleOf } from '../support/sweep.js';
import { waitFor } from '../support/wait.js';
import { BIN } from '../support/yurtctl.js';

const WORKERS = ['a', 'b', 'c', 'd'];
const DRILL = ['drill', '--yes', '--duration=20s', '--canary=0', '--wait-servant-job-timeout=1m'];
const STAGE_WRITTEN = /^mv .*\/drill\/stage$/;

// Each step of the servant, by the command that ends it.
const ARMING = {
  'unit written': /^mv .*\/yurtctl-drill.service$/,
  'unit enabled': /^systemctl daemon-reload/,
  armed: STAGE_WRITTEN,
  'service started': /^systemctl restart yurtctl-drill/,
};
const RUNNING = ['waiting', 'cut', 'about to reboot', 'cut after the reboot', 'ended'] as const;

type Step = keyof typeof ARMING | (typeof RUNNING)[number];
const cases = sampleOf(
  ([...Object.keys(ARMING), ...RUNNING] as Step[]).flatMap((step) =>
    ['kill', 'power cut'].map((fault) => ({ step, fault })),
  ),
  WORKERS.length,
);
const rounds = Array.from({ length: Math.ceil(cases.length / WORKERS.length) }, (_, round) => {
  const batch = cases.slice(round * WORKERS.length, (round + 1) * WORKERS.length);
  return { batch, title: batch.map(({ step, fault }) => `${fault} at "${step}"`).join(', ') };
});

describe(`a drill that is interrupted, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let workers: Host[];
  let files: Record<string, string>[];

  async function expectUnharmed(host: Host): Promise<void> {
    await waitUntilNothingIsLeft(cluster, host, files[workers.indexOf(host)]);
    await cluster.waitUntilWorking(host, 'hub');
  }

  /** Kills yurtctl with SIGKILL once the work is done. */
  async function killAfter(flags: string[], work: () => Promise<unknown>): Promise<void> {
    const killer = new AbortController();
    const args = [BIN, ...DRILL, ...flags, '--kubeconfig', cluster.rig.kubeconfig];
    const running = cluster.rig.run('setpriv', ['--pdeathsig=KILL', process.execPath, ...args], {
      signal: killer.signal,
    });
    await work().finally(() => killer.abort());
    expect((await running).code).toBe(137);
  }

  beforeAll(async () => {
    cluster = await EdgeCluster.start(WORKERS);
    await cluster.rig.favour();
    workers = cluster.rig.workers;
    // Each is a site of its own, so that one which is held keeps no other waiting.
    await cluster.run('convert', '--canary=0', '--pool-from-label=kubernetes.io/hostname');
    await cluster.readyPods('k8s-app=kube-proxy', WORKERS.length + 1);
    await Promise.all(workers.map(installPauses));
    files = await Promise.all(workers.map((host) => host.snapshotFiles()));
  });
  afterAll(() => cluster?.stop());

  /** Sets its trap before the run. The function that it gives waits until the host is at that step. */
  async function stopAt(host: Host, step: Step): Promise<() => Promise<Pause | undefined>> {
    const boot = await bootOf(host);
    const held = async (pause: Pause) => (await pause.reached(), pause);
    if (step in ARMING || step === 'waiting') {
      const pause = await pauseAfter(host, ARMING[step as keyof typeof ARMING] ?? /^curl .*\/run\/yurtctl-drill\//);
      return () => held(pause);
    }
    return async () => {
      if (step === 'cut after the reboot' || step === 'ended')
        await waitFor(`${host.name} to reboot`, async () => (await bootOf(host)) !== boot);
      await waitUntilCut(host);
      return step.startsWith('cut') ? undefined : held(await pauseAfter(host, STAGE_WRITTEN));
    };
  }

  test.each(rounds)('$title', async ({ batch }) => {
    const hosts = workers.slice(0, batch.length);
    const traps = await Promise.all(batch.map(({ step }, index) => stopAt(hosts[index], step)));
    const running = cluster.attempt(...DRILL, '--reboot', `--edge-nodes=${hosts.map(({ name }) => name)}`);
    const strike = async ({ step, fault }: (typeof batch)[number], index: number) => {
      const host = hosts[index];
      const pause = await traps[index]();
      // With its Job gone, neither yurtctl nor a second pod can help the host.
      if (step in ARMING) {
        const jobs = (await cluster.rig.kubectl('get', 'jobs', '-n', 'kube-system', '-o', 'name')).split('\n');
        const own = jobs.filter((job) => job.endsWith(`-${host.name}`));
        await cluster.rig.kubectl('delete', '-n', 'kube-system', '--cascade=orphan', ...own);
      }
      if (fault === 'power cut') await host.powerOff().then(() => host.powerOn());
      else if (step in ARMING) await pause!.kill();
      else await host.sh('systemctl kill --signal KILL yurtctl-drill');
    };
    await Promise.all(batch.map(strike));

    const run = await running;
    // A power cut just before the drill's own reboot serves as well.
    const isHarmless = ({ step, fault }: (typeof batch)[number]) =>
      step === 'ended' || (step === 'about to reboot' && fault === 'power cut');
    // Whether pods are back within so short a cut depends on this machine's load.
    const ranToItsEnd = ({ drill }: Json) => drill !== undefined && drill.brokenLink !== 'cut';
    expect(run.json.nodes.map(ranToItsEnd)).toEqual(batch.map(isHarmless));
    await Promise.all(hosts.map(expectUnharmed));
    await deleteServantPods(cluster);
  });

  test('with yurtctl killed, an armed host is never cut, a cut ends by itself, and a rerun collects', async () => {
    const [collected, frozen, armed, unplugged] = workers;
    const firstBoot = await bootOf(unplugged);
    await killAfter([`--edge-nodes=${unplugged.name}`, '--reboot'], () => waitUntilCut(unplugged));
    await unplugged.setLink(false);
    const secondBoot = await waitFor("the drill's reboot", () =>
      bootOf(unplugged).then((boot) => boot !== firstBoot && boot),
    );

    const pause = await pauseAfter(armed, ARMING['service started']);
    await killAfter([`--edge-nodes=${armed.name}`], pause.reached);
    await pause.resume();

    const both = [`--edge-nodes=${collected.name},${frozen.name}`];
    await killAfter(both, () => Promise.all([collected, frozen].map(waitUntilCut)));
    await frozen.sh('systemctl kill --signal STOP yurtctl-drill');
    expect(await reachesApi(cluster, frozen)).toBe(false);
    await waitFor("the kernel's timer", () => reachesApi(cluster, frozen), { timeoutMs: 180_000 });
    expect(await isCut(frozen)).toBe(true);
    await expectUnharmed(collected);
    await frozen.sh('systemctl kill --signal CONT yurtctl-drill');

    // Its uplink did not outlive the boot under the cut.
    await waitFor('one more boot', async () => (await bootOf(unplugged)) !== secondBoot);
    await unplugged.setLink(true);

    const rerun = await cluster.attempt(...DRILL, ...both);
    expect(rerun.stderr).toContain('collect the drill that an earlier run began');
    expect(rerun.json.nodes).toMatchObject([{ state: 'passed' }, { reason: 'CutLeaked' }]);
    await Promise.all([frozen, armed, unplugged].map(expectUnharmed));
    const report = (await cluster.node(armed)).metadata.annotations['yurtctl.openyurt.io/drill-report'];
    expect(report).toContain('ended=not-started');
  });

  test('a host whose timer does not start is not cut, and one on which the service is stopped is freed', async () => {
    const [stopped, , , broken] = workers;
    const dropIn = '/run/systemd/system/yurtctl-drill.service.d';
    await broken.sh(`mkdir -p ${dropIn}; cat >${dropIn}/fail.conf`, { input: '[Service]\nExecStartPre=/bin/false\n' });
    const running = cluster.attempt(...DRILL, '--duration=10m', `--edge-nodes=${stopped.name},${broken.name}`);
    await waitUntilCut(stopped);
    await stopped.sh('systemctl stop yurtctl-drill');
    expect(await reachesApi(cluster, stopped)).toBe(true);
    expect((await running).json.nodes).toMatchObject([{ reason: 'DrillInterrupted' }, { reason: 'TimerNotArmed' }]);
    await broken.sh(`rm -r ${dropIn}`);
    await Promise.all([stopped, broken].map(expectUnharmed));
  });
});
