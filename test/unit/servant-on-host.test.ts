import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { mapInWindow } from '../../src/async.js';
import { AGENT, canStubRoot, differences, DIRECT, HUB, STATE, StubbedRoot } from '../support/stubbed-root/index.js';

const NO_AGENT = { SITE_FEATURES: '' };
const OTHER_SETTINGS = { HUB_ARGS: '--enable-dummy-if=false\n--v=4' };
const DRILL = { DRILL_ID: 'd1', DURATION: '3', REBOOT: 'no' };

(canStubRoot ? describe : describe.skip)("the servant's scripts, in a stubbed root", () => {
  const hosts = {} as Record<'plain' | 'with an agent' | 'with no agent', StubbedRoot>;
  const changesTo = (from: keyof typeof hosts, host: StubbedRoot) => differences(hosts[from].state(), host.state());

  beforeAll(async () => {
    hosts.plain = await StubbedRoot.plain();
    const converted = async (env = {}) => {
      const host = await hosts.plain.copy();
      expect(await host.servant('convert', env)).toMatchObject({ outcome: 'converted' });
      return host;
    };
    [hosts['with an agent'], hosts['with no agent']] = await Promise.all([converted(), converted(NO_AGENT)]);
  });
  afterAll(() => hosts.plain?.removeAll());

  test("this machine's programs are read-only there, and its other files out of sight", async () => {
    expect(await hosts.plain.sh('test -w /usr/bin || test -e /etc/passwd || test -e /sys || echo confined')).toBe(
      'confined\n',
    );
  });

  describe('convert', () => {
    test('leads the kubelet to the agent, or with no feature to the hub', () => {
      const seen = (host: StubbedRoot) => [host.kubeletServer(), host.pidOf('yurtctl-site') !== undefined];
      expect([hosts['with an agent'], hosts['with no agent']].map(seen)).toEqual([
        [AGENT, true],
        [HUB, false],
      ]);
    });

    test('restarts nothing when it is run again', async () => {
      const host = await hosts['with an agent'].copy();
      const lastPid = host.read('/stub/last-pid');
      expect(await host.servant('convert')).toMatchObject({ outcome: 'converted' });
      expect([host.read('/stub/last-pid'), changesTo('with an agent', host)]).toEqual([lastPid, []]);
    });

    test('with every feature turned off leaves a host like one that never had an agent', async () => {
      const host = await hosts['with an agent'].copy();
      await host.servant('convert', NO_AGENT);
      // These two hold a time.
      expect(changesTo('with no agent', host).filter((path) => !/\/(current|switched-at)$/.test(path))).toEqual([]);
    });

    test.each(['plain', 'with an agent'] as const)(
      'fails before the switch if Node.js cannot run, on a host %s',
      async (from) => {
        const host = await hosts[from].copy();
        host.write('/pod/nodejs/node', 'echo Exec format error >&2; exit 126');
        host.write('/pod/nodejs/digest', 'second');
        expect(await host.servant('convert')).toMatchObject({
          ...{ outcome: 'failed', reason: 'AgentCannotRun', hostUnchanged: 'yes' },
          message: expect.stringContaining('Exec format error'),
        });
        expect([host.pidOf('kubelet'), changesTo(from, host)]).toEqual([hosts[from].pidOf('kubelet'), []]);
      },
    );

    test.each([
      ['plain', 'hub', 'failed', 'HubNotReady'],
      ['plain', 'kubelet', 'rolled-back', 'NotConfirmed'],
      ['with no agent', 'agent', 'failed', 'SiteServiceFailed'],
      ['with no agent', 'kubelet', 'rolled-back', 'NotConfirmed'],
    ] as const)('puts a host %s back if the %s stays silent', async (from, fault, outcome, reason) => {
      const host = await hosts[from].copy();
      host.break(fault);
      expect([await host.servant('convert'), changesTo(from, host)]).toMatchObject([{ outcome, reason }, []]);
    });
  });

  describe('revert', () => {
    test.each([
      ['as a Job', (host: StubbedRoot) => host.servant('revert')],
      [
        'by hand, offline',
        (host: StubbedRoot) => (host.break('uplink'), host.sh('sh /opt/yurtctl/servant/yurtctl-servant.sh revert')),
      ],
    ])('%s leaves nothing', async (_, revert) => {
      const host = await hosts['with an agent'].copy();
      await revert(host);
      expect([changesTo('plain', host), host.list('/run')]).toEqual([[], ['systemd', 'yurtctl.lock']]);
    });

    test('leaves the kubelet on its hub if the direct path is broken', async () => {
      const host = await hosts['with an agent'].copy();
      host.break('uplink');
      expect([await host.servant('revert'), changesTo('with an agent', host)]).toMatchObject([
        { reason: 'DirectPathBroken' },
        [],
      ]);
    });
  });

  describe('after a kill at any step, the guard undoes an unconfirmed change and finishes a confirmed one', () => {
    test.each([
      ['a first conversion', 'plain', 'convert', {}],
      ['a first agent', 'with no agent', 'convert', {}],
      ['an upgrade', 'with an agent', 'convert', OTHER_SETTINGS],
      ['a revert', 'with an agent', 'revert', {}],
    ] as const)('%s', async (_, from, action, env) => {
      const finished = await hosts[from].copy();
      // Until the guard has started, there is only its own unit to undo.
      const steps = (await finished.killedAtEachStep(action, env)).filter(({ root }) => root.pidOf('yurtctl-guard'));
      const confirmedAt = steps.findIndex(({ step }) => step.endsWith(`/pending ${STATE}/current`));
      expect(steps.slice(0, confirmedAt).map(({ step }) => step)).toContain('systemctl restart kubelet.service');

      const [before, after] = [hosts[from].state(), finished.state()];
      const left = await mapInWindow([...steps.entries()], 4, async ([index, { step, root }]) => {
        await root.guard(2);
        return differences(index < confirmedAt ? before : after, root.state()).map((what) => `${step}: ${what}`);
      });
      // A revert notes its time just before it is confirmed.
      expect(left.flat().filter((what) => !what.endsWith('/switched-at'))).toEqual([]);
    });
  });

  describe('the guard', () => {
    test('leaves a change alone while its servant lives, and kills one that is past its deadline', async () => {
      const host = await hosts['with an agent'].copy();
      host.write(`${STATE}/pending`, `hub-next\n${parseInt(host.read('/proc/uptime')!) + 10}\n`);
      const holdLock = 'exec 8>/run/yurtctl.lock; flock 8; echo 4242 >&8';
      await host.guard(8, holdLock);
      expect([host.has(`${STATE}/pending`), host.read('/stub/killed')]).toEqual([true, undefined]);
      await host.guard(8, holdLock);
      expect([host.has(`${STATE}/pending`), host.read('/stub/killed')]).toEqual([false, '-KILL 4242']);
    });

    test('leads the kubelet and kube-proxy past a silent agent, even offline, and back when it answers', async () => {
      const host = await hosts['with an agent'].copy();
      host.break('uplink');
      host.break('agent');
      await host.guard(4);
      expect(host.kubeletServer()).toBe(AGENT);
      await host.guard(30);
      expect([host.kubeletServer(), host.read('/stub/tables/yurtctl-hub')]).toEqual([
        HUB,
        expect.stringContaining('ip daddr 10.96.0.1 tcp dport 443 dnat to 127.0.0.1:10268'),
      ]);

      const bypassing = host.pidOf('kubelet');
      await host.guard(30);
      expect(host.pidOf('kubelet')).toBe(bypassing);

      host.mend('agent');
      await host.guard(4);
      expect(changesTo('with an agent', host)).toEqual([]);
    });

    test('leaves a dead hub only where the direct path works, and tells the Node', async () => {
      const host = await hosts['with no agent'].copy();
      const soon = 'export YURTCTL_FALL_BACK_SECONDS=15';
      host.break('hub');
      host.break('uplink');
      await host.guard(40, soon);
      expect(host.kubeletServer()).toBe(HUB);
      host.mend('uplink');
      await host.guard(40, soon);
      expect([host.kubeletServer(), changesTo('plain', host)]).toEqual([DIRECT, []]);
      expect(host.read('/stub/node-patches')).toContain('off-hub');
    });
  });

  describe('a drill', () => {
    /** Arms it, and runs its service to the end. Gives the report, once the host is as before. */
    async function reportOf(host: StubbedRoot, whenArmed = () => {}) {
      const before = host.state();
      expect(await host.servant('drill', DRILL)).toMatchObject({ outcome: 'armed' });
      whenArmed();
      host.write(`${STATE}/drill/stage`, 'armed\n');
      await host.runService('yurtctl-drill', 60, 'mkdir /run/yurtctl-drill');
      expect(differences(before, host.state())).toEqual([]);
      return /drill-report":"(.*?)"/.exec(host.read('/stub/node-patches')!)![1].split('\\n').slice(2, -1);
    }
    const judging = (script: string) => `[ "$4" = baseline ] || { ${script}; }`;

    test("is judged by the agent's Node.js", async () => {
      const host = await hosts['with an agent'].copy();
      host.remove('/pod/nodejs');
      host.write(`/opt/yurtctl/${host.generation()}/site/nodejs/node`, judging('echo hub=ok yurthub'));
      expect(await reportOf(host)).toEqual(['hub=ok yurthub', 'ended=completed']);
    });

    test("on a host with no agent keeps the Job's Node.js, and ends even if that crashes", async () => {
      const host = await hosts['with no agent'].copy();
      host.write('/pod/nodejs/node', judging('echo hub=ok yurthub; exit 134'));
      expect(await reportOf(host, () => host.remove('/pod/nodejs'))).toEqual(['hub=ok yurthub', 'ended=not-judged']);
    });

    test.each([
      ['exit 126', 'AgentCannotRun'],
      ['echo ProbeFails it does not answer', 'ProbeFails'],
      ['true', 'TimerNotArmed'],
    ])(
      'whose baseline does `%s`, and whose service cannot start, fails as %s and leaves nothing',
      async (node, reason) => {
        const host = await hosts['with no agent'].copy();
        host.write('/pod/nodejs/node', node);
        host.break('drill');
        expect([await host.servant('drill', DRILL), changesTo('with no agent', host)]).toMatchObject([{ reason }, []]);
      },
    );
  });
});
