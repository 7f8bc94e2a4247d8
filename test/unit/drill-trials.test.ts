import { afterAll, describe, expect, test } from '@jest/globals';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { runningContainers } from '../../src/agent/drill/containers.js';
import type { DrilledHost } from '../../src/agent/drill/host.js';
import { runStep } from '../../src/agent/drill/steps.js';
import { nodejsFor } from '../../src/commands/drill/nodejs.js';
import { DEFAULT_SETTINGS } from '../../src/engine/settings.js';
import { hostPrograms } from '../../src/releases/host-programs.js';
import { NEWEST_RELEASE } from '../../src/releases/index.js';
import type { Json } from '../support/control-plane/index.js';

const dir = mkdtempSync(join(tmpdir(), 'yurtctl-trials-'));
afterAll(() => rmSync(dir, { recursive: true }));

const idOf = (pid: number) => String(pid).padStart(64, 'a');

/** A host on which shop/till has PID 100 and shop/stock 200, and every command works until `fails` says otherwise. */
class FakeHost implements DrilledHost {
  root = mkdtempSync(join(dir, 'host-'));
  scratch = join(this.root, 'run');
  ran: string[] = [];
  fails: (command: string) => boolean = () => false;
  address = '10.244.1.5/24';
  uptime = 0;
  onSleep = () => {};

  constructor() {
    mkdirSync(this.scratch);
    this.write('proc/1/stat', `1 (a) b) S${' 0'.repeat(18)} 100000 0`);
    this.write('etc/nsswitch.conf', 'hosts: resolve\n');
    this.setUptime(1005);
    this.start('till', 'app', 100);
    this.start('stock', 'app', 200);
  }

  run: DrilledHost['run'] = async (words) => {
    const command = words.join(' ');
    this.ran.push(command);
    const stdout = words.includes('ip') ? `2: eth0    inet ${this.address} scope global eth0` : `${words.at(-1)}\n`;
    return { isOk: !this.fails(command), stdout, errorText: '' };
  };

  sleep = async (ms: number) => {
    this.setUptime(this.uptime + ms / 1000);
    this.onSleep();
  };

  write(path: string, text = '') {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    writeFileSync(join(this.root, path), text);
  }

  setUptime(seconds: number) {
    this.write('proc/uptime', `${(this.uptime = seconds)} 0.00\n`);
  }

  start(pod: string, container: string, pid: number) {
    this.write(`proc/${pid}/cgroup`, `0::/kubepods.slice/cri-containerd-${idOf(pid)}.scope\n`);
    this.write(`var/log/containers/${pod}_shop_${container}-${idOf(pid)}.log`);
  }

  stop(pid: number) {
    rmSync(join(this.root, `proc/${pid}`), { recursive: true });
  }

  baseline(trials: string[], more = {}) {
    const env = { PODS: 'shop/till\nshop/stock', VIEWPOINTS: 'shop/till\nshop/stock', TRIALS: trials.join('\n') };
    return runStep(this, join(this.root, 'drill'), ['baseline'], { ...env, ...more });
  }

  step(...words: string[]) {
    this.ran = [];
    return runStep(this, join(this.root, 'drill'), words, {});
  }

  async verdictOn(link: string, reboot = 'no') {
    return (await this.step('judge', reboot)).filter((line) => line.startsWith(`${link}=`));
  }
}

const [NAME, SERVICE, PROBE] = [
  'names stock.shop.svc',
  'services shop/stock 10.96.0.9 80 10',
  'probes 0 http://stock.shop',
];

test("a container is found by its log's link, with its first process and never CRI-O's monitor", () => {
  const host = new FakeHost();
  host.write('proc/1000/cgroup', `4:pids:/kubepods/pod1/${idOf(200)}\n`);
  host.write('proc/50/cgroup', `0::/kubepods.slice/crio-conmon-${idOf(200)}.scope\n`);
  host.start('old', 'side-car', 300);
  host.start('till', 'side-car', 400);
  host.stop(300);
  expect(runningContainers(host).map(({ pod, name, pid }) => `${pod} ${name} ${pid}`)).toEqual([
    'shop/stock app 200',
    'shop/till app 100',
    'shop/till side-car 400',
  ]);
});

describe('before the cut', () => {
  test('a host whose containers cannot be seen is refused', async () => {
    const host = new FakeHost();
    rmSync(join(host.root, 'var/log'), { recursive: true });
    expect(await host.baseline([])).toEqual([expect.stringMatching(/^PodsUnseen /)]);
  });

  test('a probe that answers no pod is refused by its URL', async () => {
    const host = new FakeHost();
    host.fails = (command) => command.includes('curl');
    expect(await host.baseline([NAME, 'probes 0 http://a/?b=$(id)&c=*'])).toEqual([
      'ProbeFails http://a/?b=$(id)&c=* does not answer a pod even online, so this host was not cut',
    ]);
  });

  test('a trial goes to the first pod that a NetworkPolicy lets through, and is untested if there is none', async () => {
    const host = new FakeHost();
    host.fails = (command) => /\/100\/.*10\.96\.0\.9|getent/.test(command);
    await host.baseline([NAME, SERVICE]);
    expect((await host.step('judge', 'no')).slice(-2)).toEqual([
      'names=untested stock.shop.svc',
      'services=ok shop/stock',
    ]);
  });

  test('a host with no pod to try from tries by itself', async () => {
    const host = new FakeHost();
    await host.baseline([PROBE], { VIEWPOINTS: '' });
    expect(host.ran).toEqual([expect.stringMatching(/^curl .* http:\/\/stock.shop$/)]);
  });

  test("names are looked up with the pod's own files, which are read once and not left behind", async () => {
    const host = new FakeHost();
    const views: string[][] = [];
    host.fails = (command) => {
      const folder = /(\S+) timeout 5 getent/.exec(command)?.[1];
      if (folder) views.push(readdirSync(folder).map((file) => readFileSync(join(folder, file), 'utf8')));
      return false;
    };
    await host.baseline([NAME, 'names kubernetes.default.svc']);
    const view = ['/proc/100/root/etc/hosts\n', 'hosts: files dns\n', '/proc/100/root/etc/resolv.conf\n'];
    expect(views).toEqual([view, view]);
    expect([host.ran.filter((command) => command.includes('head')).length, readdirSync(host.scratch)]).toEqual([2, []]);
  });

  test("a pod whose resolv.conf cannot be read is not tried with the host's", async () => {
    const host = new FakeHost();
    host.fails = (command) => command.endsWith('resolv.conf');
    await host.baseline([NAME]);
    expect(host.ran.filter((command) => command.includes('getent'))).toEqual([]);
  });
});

describe('at the end of the cut', () => {
  test('a site that works gives a line for each thing', async () => {
    const host = new FakeHost();
    expect(await host.baseline([NAME, SERVICE, PROBE], { SERVING: 'shop/stock' })).toEqual([]);
    expect(await host.step('judge', 'no')).toEqual([
      ...['hub=ok yurthub', 'pods=ok shop/till', 'pods=ok shop/stock', 'addresses=ok shop/stock'],
      ...['names=ok stock.shop.svc', 'probes=ok 0', 'services=ok shop/stock'],
    ]);
  });

  test.each([
    ['one lost call', (call: number) => call === 3, 'ok'],
    ['one dead endpoint in four', (call: number) => call % 4 === 0, 'broken'],
  ])('a Service with %s', async (_, isLost, state) => {
    const host = new FakeHost();
    await host.baseline([SERVICE]);
    let calls = 0;
    host.fails = (command) => command.includes('/dev/tcp') && isLost(++calls);
    expect(await host.verdictOn('services')).toEqual([`services=${state} shop/stock`]);
  });

  test('a pod is broken if any container has restarted or stopped, and untested if it never ran', async () => {
    const host = new FakeHost();
    host.start('till', 'side-car', 101);
    await host.baseline([], { PODS: 'shop/till\nshop/stock\nshop/pending' });
    host.stop(101);
    host.start('till', 'side-car', 102);
    host.stop(200);
    expect(await host.verdictOn('pods')).toEqual([
      'pods=broken shop/till',
      'pods=broken shop/stock',
      'pods=untested shop/pending',
    ]);
  });

  test("another address is broken, and a stopped pod's is untested", async () => {
    const host = new FakeHost();
    await host.baseline([], { SERVING: 'shop/till\nshop/stock' });
    host.address = '10.244.1.6/24';
    host.stop(200);
    expect(await host.verdictOn('addresses')).toEqual(['addresses=broken shop/till', 'addresses=untested shop/stock']);
  });

  test.each([
    [false, ':10267/v1/healthz', 'hub=broken yurthub'],
    [true, 'agent/hub', 'hub=broken yurthub'],
    [true, 'agent/', 'hub=broken yurtctl-site'],
    [true, ':10267/', 'hub=ok yurthub'],
    [false, 'agent/', 'hub=ok yurthub'],
  ])('with an agent: %s, and no answer at %s, it says %s', async (hasAgent, silent, line) => {
    const host = new FakeHost();
    host.write('etc/systemd/system/yurthub.service', '[Install]\nX-HealthPath=/v1/healthz\n');
    host.write('var/lib/yurtctl/current', 'hub-1\n1234\n');
    if (hasAgent) host.write('opt/yurtctl/hub-1/site/agent.mjs');
    await host.baseline([]);
    host.fails = (command) => command.includes(silent);
    expect(await host.verdictOn('hub')).toEqual([line]);
  });
});

describe('after the reboot', () => {
  test.each([
    ['a probe', [NAME, SERVICE, PROBE], ['firstAnswer=30']],
    ['a name and a Service', [NAME, SERVICE], ['firstAnswer=20']],
    ['no name alone', [NAME], []],
  ])('the first answer is that of %s', async (_, trials, said) => {
    const host = new FakeHost();
    await host.baseline(trials);
    const worksFrom = { '/dev/tcp': 1010, getent: 1020, curl: 1030 };
    host.fails = (command) =>
      Object.entries(worksFrom).some(([tool, from]) => command.includes(tool) && host.uptime < from);
    expect([await host.step('boot', '1040'), host.uptime]).toEqual([said, 1040]);
  });

  test('a site that never answers is watched no longer', async () => {
    const host = new FakeHost();
    await host.baseline([PROBE]);
    host.fails = () => true;
    expect([await host.step('boot', '1010'), host.uptime]).toEqual([[], 1010]);
  });

  test('a container that was back in time is ok, and one that started later is crashing', async () => {
    const host = new FakeHost();
    await host.baseline([]);
    [100, 200].forEach((pid) => host.stop(pid));
    host.onSleep = () => (host.start('till', 'app', 110), host.start('stock', 'app', 210));
    await host.step('boot', '1040');
    host.stop(210);
    host.start('stock', 'app', 220);
    expect(await host.verdictOn('pods', 'yes')).toEqual(['pods=ok shop/till', 'pods=broken shop/stock']);
  });

  test('a boot that nobody watched gives no verdict', async () => {
    const host = new FakeHost();
    await host.baseline([]);
    await expect(host.step('judge', 'yes')).rejects.toThrow('settled.json');
  });
});

test.each([
  ['the agent', { features: { localDns: 'on' }, programs: hostPrograms(NEWEST_RELEASE) }, false],
  ['no feature', { programs: hostPrograms(NEWEST_RELEASE) }, true],
  [
    'features from before the agent',
    { features: { localDns: 'on' }, programs: { digest: '0', version: '0.5.1' } },
    true,
  ],
])("the Job for a host with %s brings Node.js or uses the host's", (_, record: Json, brings) => {
  expect(nodejsFor({ record }, DEFAULT_SETTINGS) !== undefined).toBe(brings);
});
