import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { mapConcurrently } from '../../src/async.js';
import { AGENT, canStubRoot, differences, DIRECT, HUB, STATE, StubbedRoot } from '../support/stubbed-root/index.js';

const PKI = `${STATE}/hub/root/pki`;
const SERVING = `${PKI}/yurthub-server-current.pem`;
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

    test('starts the hub behind its lock, or says why this host has none', async () => {
      const isLocked = (host: StubbedRoot) =>
        /^\S+\/lock-hub.sh\0/.test(host.read(`/proc/${host.pidOf('yurthub')}/cmdline`)!);
      const old = await hosts.plain.copy();
      old.break('lock');
      expect(await old.servant('convert')).toMatchObject({
        outcome: 'converted',
        gap: expect.stringMatching(/^hub-lock .*no cgroup v2/),
      });
      expect([hosts['with an agent'], hosts['with no agent'], old].map(isLocked)).toEqual([true, false, false]);
    });

    test("signs a private hub's certificate, with one CA for all generations, and keeps none of the cluster's", async () => {
      const host = await hosts['with no agent'].copy();
      const { certifiedAt, switchedAt } = await host.servant('convert');
      expect([Number(certifiedAt) >= Number(switchedAt), host.list(PKI)]).toEqual([
        true,
        ['yurthub-server-current.pem'],
      ]);
      host.write(`${STATE}/host-ca.pem`, 'the first');
      host.write(`${STATE}/certified-at`, '7');
      const verdict = await host.servant('convert', { HUB_ARGS: '--dummy-if-ip=169.254.9.9' });
      expect([verdict.certifiedAt, host.read(`${STATE}/host-ca.pem`), host.read(SERVING)]).toEqual([
        '7',
        'the first',
        `by the host: ${STATE}/host-ca.pem edge-1 10.96.0.1 127.0.0.1 169.254.9.9 127.0.0.1`,
      ]);
    });

    test.each([
      [DIRECT, true],
      ['https://other.test:6443', false],
    ])("empties the hub's folder itself where the hub would, which knows %s", async (server, isKept) => {
      const host = await hosts['with an agent'].copy();
      host.write(`${STATE}/hub/root/yurthub.conf`, `    server: ${server}\n`);
      await host.servant('convert', OTHER_SETTINGS);
      expect([host.has(`${STATE}/hub/root/yurthub.conf`), host.read(SERVING)]).toEqual([
        isKept,
        expect.stringMatching(/^by the host/),
      ]);
    });

    test('restarts nothing when it is run again', async () => {
      const host = await hosts['with an agent'].copy();
      const lastPid = host.read('/stub/last-pid');
      expect(await host.servant('convert')).toMatchObject({ outcome: 'converted' });
      expect([host.read('/stub/last-pid'), changesTo('with an agent', host)]).toEqual([lastPid, []]);
    });

    test("for another cluster keeps nothing of the last one's cache", async () => {
      const host = await hosts['with an agent'].copy();
      const old = [`${STATE}/hub/cache/secret`, `${STATE}/site/spares/files/secret`];
      for (const path of [...old, `${STATE}/cluster-ca.crt`]) host.write(path, 'of another cluster');
      expect(await host.servant('convert', OTHER_SETTINGS)).toMatchObject({ outcome: 'converted' });
      expect([old.filter(host.has), host.kubeletServer(), host.pidOf('yurtctl-site')]).toEqual([
        [],
        AGENT,
        expect.any(String),
      ]);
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
      const left = await mapConcurrently([...steps.entries()], 4, async ([index, { step, root }]) => {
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

    test('restarts a silent agent, leads the kubelet past it once that is possible, and back when it answers', async () => {
      const host = await hosts['with an agent'].copy();
      host.break('uplink');
      host.break('agent');
      await host.guard(40);
      expect(host.kubeletServer()).toBe(AGENT);
      expect(host.pidOf('yurtctl-site')).not.toBe(hosts['with an agent'].pidOf('yurtctl-site'));

      host.repairCommand('uplink');
      await host.guard(30);
      expect([host.kubeletServer(), host.pidOf('yurthub'), host.list('/stub/tables')]).toEqual([DIRECT, undefined, []]);
      const bypassing = host.pidOf('kubelet');
      await host.guard(60);
      expect(host.pidOf('kubelet')).toBe(bypassing);

      host.repairCommand('agent');
      await host.guard(20);
      expect(changesTo('with an agent', host)).toEqual([]);
    });

    const SOON = 'export YURTCTL_FALL_BACK_SECONDS=15';
    const lastPatch = (host: StubbedRoot) => host.read('/stub/node-patches')!.split('\n').at(-1);
    async function pastItsHub(from: 'with an agent' | 'with no agent'): Promise<StubbedRoot> {
      const host = await hosts[from].copy();
      host.break('hub');
      await host.guard(40, SOON);
      return host;
    }

    test('stays with a dead hub while the direct path is dead too', async () => {
      const host = await hosts['with no agent'].copy();
      host.break('hub');
      host.break('uplink');
      await host.guard(40, SOON);
      expect(changesTo('with no agent', host)).toEqual([]);
    });

    test.each(['with an agent', 'with no agent'] as const)(
      'goes past a dead hub, keeps it, says why, and goes back when it works, on a host %s',
      async (from) => {
        const host = await pastItsHub(from);
        // A hub that is being tried has its lock.
        const rules = host.list('/stub/tables').filter((name) => name !== 'yurtctl-lock' || !host.pidOf('yurthub'));
        expect([host.kubeletServer(), host.generation(), rules]).toEqual([DIRECT, hosts[from].generation(), []]);
        expect(lastPatch(host)).toContain('off-hub":"the hub stayed dead');
        const kubelet = host.pidOf('kubelet');
        await host.guard(100, SOON);
        expect(host.pidOf('kubelet')).toBe(kubelet);

        host.repairCommand('hub');
        await host.guard(20, SOON);
        expect([changesTo(from, host), lastPatch(host)]).toEqual([[], expect.stringContaining('off-hub":null')]);
      },
    );

    test('goes back offline only after a boot, when the kubelet has no pods that the cache would end', async () => {
      const host = await pastItsHub('with an agent');
      host.repairCommand('hub');
      host.break('uplink');
      await host.guard(60, SOON);
      expect(host.kubeletServer()).toBe(DIRECT);
      host.remove('/run/yurtctl');
      await host.guard(5, `${SOON}; systemctl start yurthub.service`);
      expect(host.kubeletServer()).toBe(AGENT);
    });

    test('stays past a dead hub when a convert fails there, and a revert then leaves nothing', async () => {
      const host = await pastItsHub('with an agent');
      expect(await host.servant('convert', OTHER_SETTINGS)).toMatchObject({ reason: 'HubNotReady' });
      expect([host.kubeletServer(), host.list('/stub/tables')]).toEqual([DIRECT, []]);
      expect(await host.servant('revert')).toMatchObject({ outcome: 'reverted' });
      expect(changesTo('plain', host)).toEqual([]);
    });

    describe("follows what an operator changes, at the kubelet's next start", () => {
      const commandOf = (host: StubbedRoot, unit: string) => host.read(`/proc/${host.pidOf(unit)}/cmdline`);
      async function after(change: string): Promise<StubbedRoot> {
        const host = await hosts['with an agent'].copy();
        await host.guard(10, `${change}; systemctl restart kubelet.service`);
        return host;
      }

      test('nothing, where nothing has changed', async () => {
        const host = await after('true');
        expect([host.pidOf('yurthub'), changesTo('with an agent', host)]).toEqual([
          hosts['with an agent'].pidOf('yurthub'),
          [],
        ]);
      });

      test('its ExecStart, and the kubeconfig that this names', async () => {
        const host = await after(`cp /etc/kubernetes/kubelet.conf /etc/kubernetes/new.conf
          printf '%s\\n' ExecStart= 'ExecStart=/opt/kubelet --a=b&\\1 --kubeconfig /etc/kubernetes/new.conf' >/etc/systemd/system/kubelet.service.d/override.conf`);
        expect(commandOf(host, 'kubelet')!.split('\0').slice(0, 2)).toEqual(['/opt/kubelet', '--a=b&\\1']);
        expect([host.kubeletServer(), host.read(`${STATE}/original-kubeconfig`)]).toEqual([
          AGENT,
          '/etc/kubernetes/new.conf',
        ]);
      });

      test('but it starts no kubelet that was stopped', async () => {
        const host = await hosts['with an agent'].copy();
        await host.guard(
          10,
          'systemctl stop kubelet.service; sed -i s#/usr/bin#/opt# /etc/systemd/system/kubelet.service',
        );
        expect([host.pidOf('kubelet'), host.read('/etc/systemd/system/kubelet.service.d/zz-yurtctl.conf')]).toEqual([
          undefined,
          expect.stringContaining('ExecStart=/opt/kubelet '),
        ]);
      });

      test.each([
        ['moved', 'moved'],
        ['gone', 'api'],
      ])('its server, if that answers: %s.test gives %s.test', async (given, used) => {
        const host = await after(`sed -i s/api.test/${given}.test/ /etc/kubernetes/kubelet.conf`);
        expect(commandOf(host, 'yurthub')).toContain(`--server-addr=https://${used}.test:6443`);
      });

      test('its proxy', async () => {
        const host = await after('echo HTTPS_PROXY=http://proxy.test >/stub/environment');
        expect(host.read(`/opt/yurtctl/${host.generation()}/environment`)).toBe('HTTPS_PROXY=http://proxy.test');
        expect(host.pidOf('yurthub')).not.toBe(hosts['with an agent'].pidOf('yurthub'));
      });

      const NEW_CA = 'echo both >/etc/kubernetes/pki/both.crt; sed -i s/ca.crt/both.crt/ /etc/kubernetes/kubelet.conf';

      test('its CA, and a hub that is open keeps its certificate if it gets no other', async () => {
        const host = await after(
          `touch /stub/faults/approver; echo old >${SERVING}; rm /opt/yurtctl/hub-*/site/serving.pem; ${NEW_CA}`,
        );
        expect([host.read(`${STATE}/cluster-ca.crt`), host.read(SERVING)]).toEqual(['both', 'old']);
      });

      test('its CA, and a private hub keeps its own certificate', async () => {
        const host = await after(NEW_CA);
        expect([host.read(`${STATE}/cluster-ca.crt`), host.read(SERVING)]).toEqual([
          'both',
          hosts['with an agent'].read(SERVING),
        ]);
        // The kubelet checks the agent by that file, which it reads as it starts.
        expect(Number(host.pidOf('kubelet'))).toBeGreaterThan(Number(host.pidOf('yurtctl-site')));
        expect(host.read('/etc/systemd/system/yurthub.service')).toContain(
          `BindReadOnlyPaths=${STATE}/cluster-ca.crt:`,
        );
      });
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
