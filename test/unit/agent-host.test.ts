import { describe, expect, jest, test } from '@jest/globals';
import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer, globalAgent } from 'node:http';
import type { AddressInfo } from 'node:net';
import { whyNotHookable } from '../../src/agent/addresses/cni-config.js';
import { giveAddress } from '../../src/agent/addresses/give.js';
import { CniHook } from '../../src/agent/addresses/hook.js';
import { AddressRecords } from '../../src/agent/addresses/records.js';
import { advanceClock, removeTornResults } from '../../src/agent/boot.js';
import { readConfig } from '../../src/agent/config.js';
import { parseDump } from '../../src/agent/daemons/containerd.js';
import { LocalDns } from '../../src/agent/dns/index.js';
import { FlushRepair } from '../../src/agent/flush.js';
import { probe } from '../../src/agent/network.js';
import { packNodejs } from '../../src/agent/nodejs.js';
import * as paths from '../../src/agent/paths.js';
import { hasApiRoute, redirectRules } from '../../src/agent/proxy/redirect.js';
import { listTables, Ruleset } from '../../src/agent/ruleset.js';
import { run } from '../../src/agent/system.js';
import type { Json } from '../support/control-plane/index.js';
import { createAuthority } from '../support/control-plane/pki.js';
import { scratchFolders } from '../support/scratch.js';
import { waitFor } from '../support/wait.js';
import { ROOT } from '../support/yurtctl.js';

const folder = scratchFolders();
const read = (path: string) => readFileSync(path, 'utf8');

/** Records each command with its input. */
function recorder(answer: (line: string) => Json = () => ({})) {
  const lines: string[] = [];
  const record = async (command: readonly string[], input = '') => {
    lines.push(`${command.join(' ')}\n${input}`);
    return { isOk: true, stdout: '', errorText: '', ...answer(lines.at(-1)!) };
  };
  return { lines, run: record };
}

test("the agent and the servant's scripts name the same places", () => {
  const names = [
    'PROGRAMS',
    'SITE_STATE',
    'AGENT_RUN_DIR',
    'UNSUPPORTED_FEATURES',
    'AGENT_HEARTBEAT',
    'AGENT_HEALTH',
    'BOOT_IS_OVER',
    'HUB_SERVING_PEM',
    'HOST_CA',
    'NAMES_TABLE',
    'HUB_TABLE',
    'FENCE_TABLE',
    'ROUTE_PROTOCOL',
  ] as const;
  const script = `for name in common hub certificates host-ca agent-files; do . ./$name.sh; done; echo $${names.join(' $')} $HUB_URL $AGENT_URL`;
  const urls = [`http://127.0.0.1:${paths.PORTS.hub}`, `https://127.0.0.1:${paths.PORTS.kubelet}`];
  expect(
    execFileSync('sh', ['-c', script], { cwd: `${ROOT}templates/servant`, encoding: 'utf8' })
      .trim()
      .split(' '),
  ).toEqual([...names.map((name) => paths[name]), ...urls]);
});

test('a packed Node.js is started by its own loader, with its own libraries, and the digest follows them', async () => {
  const pack = async (library: string) => {
    const [image, packed] = [
      folder({ node: '', 'ld-musl-x86_64.so.1': '#!/bin/sh\necho "$@"', 'libstdc++.so.6': library }),
      folder(),
    ];
    await packNodejs(
      `${image}/node`,
      ['linux-vdso.so.1', `${image}/libstdc++.so.6`, `${image}/ld-musl-x86_64.so.1`],
      packed,
    );
    return packed;
  };
  const [one, same, other] = [await pack('1'), await pack('1'), await pack('2')];
  expect(execFileSync('sh', [`${one}/node`, 'a.mjs'], { encoding: 'utf8' })).toBe(
    `--library-path ${one}/lib ${one}/lib/node a.mjs\n`,
  );
  expect([same, other].map((packed) => read(`${packed}/digest`) === read(`${one}/digest`))).toEqual([true, false]);
});

test('a clock that is behind the certificates is set to their start, and any other is left alone', async () => {
  const { cert, key } = await createAuthority('node');
  const root = folder({ whole: key + cert, torn: '' });
  const start = Date.parse(new X509Certificate(cert).validFrom);
  const host = recorder();
  const clock = jest.spyOn(Date, 'now');
  for (const now of [start, 0]) {
    clock.mockReturnValue(now);
    await advanceClock([`${root}/torn`, `${root}/whole`], { run: host.run, log() {} });
  }
  clock.mockRestore();
  expect(host.lines).toEqual([`date -u -s @${start / 1000}\n`]);
});

describe('rules', () => {
  test('are written only at a change, after a refusal, and where a firewall has flushed them', async () => {
    let isRefused = true;
    const nft = recorder((line) =>
      line.includes('list') ? { stdout: 'table ip kept\n' } : { isOk: !isRefused, errorText: 'no' },
    );
    const ruleset = new Ruleset(nft.run);
    expect(await ruleset.set({ 'ip kept': 'a' })).toBe('no');
    isRefused = false;
    await ruleset.repair(await listTables(nft.run));
    await ruleset.set({ 'ip kept': 'a', 'ip flushed': 'b', 'ip gone': undefined });
    await ruleset.repair(await listTables(nft.run));
    const written = nft.lines
      .filter((line) => line.startsWith('nft -f'))
      .map((line) => line.match(/(?<=delete table ip )\w+/g)!.join());
    expect(written).toEqual(['kept', 'kept', 'flushed,gone', 'flushed']);
  });

  test('let pods reach the agent only where the hub is open to them', () => {
    const rules = (exposure: Json) =>
      redirectRules({ apiService: '', hubAddress: '', hubPort: '10268', ...exposure })['ip yurtctl-hub'];
    expect(rules({ apiService: '10.96.0.1:443' })).toContain(
      'ip daddr 10.96.0.1 tcp dport 443 dnat to 127.0.0.1:10278',
    );
    expect(
      [{ apiService: '10.96.0.1:443' }, { hubAddress: '127.0.0.1' }, { hubAddress: '169.254.2.1' }].map((one) =>
        rules(one)!.includes('prerouting'),
      ),
    ).toEqual([false, false, true]);
  });
});

test("the route to the API server's Service is found in the kernel's table", () => {
  const exposure = { apiService: '10.96.0.1:443', hubAddress: '', hubPort: '' };
  const tableWith = (link: string) => `Iface\tDestination\n${link}\t0100600A\t00000000\n`;
  expect(['lo', 'eth0'].map((link) => hasApiRoute(exposure, tableWith(link)))).toEqual([true, false]);
});

test('for a while after a flush, unanswered calls to Services that got no NAT are forgotten', async () => {
  const entry = (to: string, server: string) =>
    `tcp 6 65 SYN_SENT src=10.244.1.8 dst=${to} sport=3 dport=80 [UNREPLIED] src=${server} dst=10.244.1.8 sport=80 dport=3\n`;
  const flows =
    entry('10.96.0.5', '10.96.0.5').repeat(2) + entry('192.0.2.1', '192.0.2.1') + entry('10.96.0.6', '10.96.0.60');
  let [tables, time] = ['table ip yurtctl', 0];
  const host = recorder((line) => ({ isOk: true, stdout: line.includes('conntrack -L') ? flows : tables }));
  const ruleset = new Ruleset(host.run);
  await ruleset.set({ 'ip yurtctl': 'chain a {}' });
  const flush = new FlushRepair(
    { ruleset, run: host.run },
    { async look() {} },
    (address) => address.startsWith('10.96.'),
    () => time,
  );
  const deleted = async () => {
    host.lines.length = 0;
    await flush.repair();
    await flush.sweep();
    return host.lines.flatMap((line) => /conntrack -D .* --orig-dst (\S+)/.exec(line)?.[1] ?? []);
  };
  expect(await deleted()).toEqual([]);
  tables = '';
  expect(await deleted()).toEqual(['10.96.0.5']);
  [tables, time] = ['table ip yurtctl', 60_000];
  expect(await deleted()).toEqual(['10.96.0.5']);
  time = 100_000;
  expect(await deleted()).toEqual([]);
});

describe('local names', () => {
  const dnsPod = (uid: string, last: number) => ({
    [`logs/kube-system_yurtctl-local-dns-${uid}_${uid}/0.log`]: '',
    [`pods/${uid}/volumes/kubernetes.io~downward-api/yurtctl-route/route`]: '53 8181 /ready 10.96.0.10 fd00:96::a',
    [`pods/${uid}/etc-hosts`]: `127.0.0.1\tlocalhost\n10.244.1.${last}\tyurtctl-local-dns-${uid}\nfd00:1::${last}\tyurtctl-local-dns-${uid}\n`,
  });
  const FLOWS = ['10.244.0.2', '10.244.1.2']
    .map((server) => `udp 17 src=10.244.1.9 dst=10.96.0.10 src=${server} dst=10.244.1.9\n`)
    .join('');

  function names(
    readyOnes: Set<string>,
    otherwise: 'failed' | 'silent' = 'failed',
    isOnline = true,
    { state = folder(), clusterPods = undefined as string[] | undefined } = {},
  ) {
    const root = folder({ ...dnsPod('old', 2), ...dnsPod('new', 3) });
    utimesSync(`${root}/logs/kube-system_yurtctl-local-dns-old_old`, 1, 1);
    let isRefused = false;
    const host = recorder((line) => ({
      isOk: !isRefused,
      stdout: line.includes('-L') && line.includes('10.96.0.10') ? FLOWS : '',
    }));
    const config = readConfig({ FEATURES: 'local-dns', KUBELET_ROOT: root, POD_LOGS: `${root}/logs` });
    const context = { config, isBoot: false, home: '', ruleset: new Ruleset(host.run), run: host.run, log() {} };
    const local = new LocalDns(
      context,
      state,
      { serveTls() {}, onAddresses() {}, clusterDnsPods: () => clusterPods },
      {
        probe: async (url) => (readyOnes.has(new URL(url).hostname) ? 'ok' : otherwise),
        reachesApiServer: async () => isOnline,
      },
      [{ afterMs: 1, isAnsweredOnly: true }],
    );
    const targets = () => [
      ...new Set(host.lines.findLast((line) => line.startsWith('nft'))!.match(/(?<=dnat to )\S+/g)),
    ];
    return {
      local,
      targets,
      rules: () => host.lines.findLast((line) => line.startsWith('nft')),
      refuse: (is: boolean) => (isRefused = is),
      forgotten: () => host.lines.flatMap((line) => /SEEN_REPLY --reply-src (\S+)/.exec(line)?.[1] ?? []),
    };
  }

  test('lead to the newest pod that is ready, in both families, or else to the cluster', async () => {
    const readyOnes = new Set(['10.244.1.2']);
    const { local, targets } = names(readyOnes);
    await local.look();
    expect(targets()).toEqual(['10.244.1.2:53', '[fd00:1::2]:53']);
    readyOnes.add('10.244.1.3');
    await local.look();
    expect(targets()).toEqual(['10.244.1.3:53', '[fd00:1::3]:53']);
    readyOnes.clear();
    await local.look();
    expect(targets()).toEqual([]);
  });

  test.each([
    ['leave a pod that hangs online', true, 0],
    ['stay with it in an outage', false, 2],
  ])('%s', async (_, isOnline, count) => {
    const readyOnes = new Set(['10.244.1.3']);
    const { local, targets } = names(readyOnes, 'silent', isOnline);
    await local.look();
    readyOnes.clear();
    await local.look();
    expect(targets()).toHaveLength(count);
  });

  test("are shown to policies as CoreDNS's by a restarted agent that has yet to reach the hub", async () => {
    const state = folder();
    for (const clusterPods of [['10.244.0.7'], undefined]) {
      const { local, rules } = names(new Set(['10.244.1.3']), 'failed', true, { state, clusterPods });
      await local.look();
      expect(rules()).toContain('ip daddr set 10.244.0.7');
    }
  });

  test('come back after nft has refused them once', async () => {
    const { local, targets, refuse } = names(new Set(['10.244.1.3']));
    refuse(true);
    await local.look();
    expect([local.whyUnsupported, targets()]).toEqual([expect.stringContaining('nft refuses'), []]);
    refuse(false);
    await local.look();
    expect([local.whyUnsupported, targets().length]).toEqual(['', 2]);
  });

  test("end the flows to other servers, and later those to a pod that has failed, but never the new server's", async () => {
    const readyOnes = new Set(['10.244.1.2']);
    const { local, forgotten } = names(readyOnes);
    await local.look();
    await waitFor('the first flows to go', () => forgotten().length > 0);
    readyOnes.clear();
    await local.look();
    await waitFor('the next to go', () => forgotten().length > 1);
    expect(forgotten()).toEqual(['10.244.0.2', '10.244.1.2']);
  });
});

test('a probe asks again on a new connection, where the kept one leads to a server that has been replaced', async () => {
  const replaced = new Set();
  const server = createServer(({ socket }, response) => {
    response.writeHead(replaced.has(socket) ? 503 : 200).end();
    replaced.add(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const ask = () => probe(`http://127.0.0.1:${port}`, { answerMs: 60_000 });
  const first = await ask();
  await waitFor('the connection to be kept', () => Object.keys(globalAgent.freeSockets).length > 0);
  expect([first, await ask(), replaced.size]).toEqual(['ok', 'ok', 2]);
  server.close().closeAllConnections();
  expect(await ask()).toBe('failed');
});

describe('addresses', () => {
  const result = (uid: string, address: string) =>
    JSON.stringify({ cniArgs: [['K8S_POD_UID', uid]], result: { ips: [{ address: `${address}/24` }] } });

  /** As host-local: it goes round its range. */
  function store(held: Record<string, string> = {}) {
    let last = 0;
    const range = ['a1', 'a2', 'a3'];
    const allocate = (sandbox: string, wanted?: readonly string[]) => {
      const address = (wanted ?? range.map((_, step) => range[(last + step) % 3])).find((one) => !held[one]);
      if (!address) return undefined;
      [held[address], last] = [sandbox, range.indexOf(address) + 1];
      return JSON.stringify({ ips: [{ address: `${address}/24` }] });
    };
    const release = (sandbox: string) => range.every((one) => held[one] !== sandbox || delete held[one]);
    return { held, allocate, release, lock() {}, freeTorn() {} };
  }
  const give = (uid: string, from: Json, files: Json, config = '{}') =>
    giveAddress(
      { config, env: { CNI_ARGS: `K8S_POD_UID=${uid}`, CNI_CONTAINERID: 'now', CNI_IFNAME: 'eth0' } },
      from,
      new AddressRecords(folder(files), 'boot'),
    );

  test.each<[string, Json, Json, Json]>([
    ['gets its own back from a sandbox of an earlier boot', { a2: 'was' }, { f: 'earlier was a2 \n' }, { a2: 'now' }],
    ['leaves it to a sandbox of this boot', { a2: 'was' }, { f: 'boot was a2 \n' }, { a1: 'now', a2: 'was' }],
    ['gets another where its own is taken', { a2: 'other' }, { f: 'earlier was a2 \n' }, { a1: 'now', a2: 'other' }],
    ['passes over those that are awaited', {}, { b: 'earlier x a1 \n', c: 'earlier y a2 \n' }, { a3: 'now' }],
    [
      'takes an awaited one where no other is left',
      { a2: 'x', a3: 'y' },
      { b: 'earlier z a1 \n' },
      { a1: 'now', a2: 'x', a3: 'y' },
    ],
  ])('a pod %s', (_, before, files, after) => {
    const from = store(before);
    expect([typeof give('f', from, files), from.held]).toEqual(['string', after]);
  });

  test('a request that names an address is left to host-local', () => {
    expect(give('f', store(), {}, '{"args":{"cni":{"ips":["a3"]}}}')).toBeUndefined();
  });

  test('those of running pods are remembered, taken from their last owner, and forgotten with the pod', () => {
    const kept = folder({ e: 'earlier old 10.0.0.2 \n', d: 'earlier old 10.0.0.9 \n' });
    const results = folder({
      'net-s1-eth0': result('a', '10.0.0.2'),
      'net-s2-eth0': result('b', '10.0.0.3'),
      'net-s3-eth0': '{"cni',
    });
    const [records, tasks] = [new AddressRecords(kept, 'boot'), folder({ s1: '', s3: '' })];
    records.noteRunning(results, tasks);
    expect([readdirSync(kept), read(`${kept}/a`)]).toEqual([['a', 'd'], 'boot s1 10.0.0.2 \n']);
    writeFileSync(`${results}/net-s3-eth0`, result('c', '10.0.0.4'));
    records.noteRunning(results, tasks);
    records.forgetDeparted(folder({ 'pods/a': '', 'pods/c': '' }));
    expect(readdirSync(kept)).toEqual(['a', 'c']);
  });

  test('results that a power cut has torn are removed', () => {
    const results = folder({ whole: '{"a":1}', empty: '', zeros: '\0\0\0', cut: '{"a"' });
    removeTornResults(results, () => {});
    expect(readdirSync(results)).toEqual(['whole']);
  });

  test.each([
    [
      `state = "/run/c"\n  bin_dir = "/opt/cni/bin"\n  conf_dir = "/etc/n"\n  max_conf_num = 1\ndisabled_plugins = []`,
      ['/opt/cni/bin'],
      undefined,
    ],
    [
      `state = '/run/c'\n bin_dir = ''\n bin_dirs = ['/a', '/b']\n conf_dir = '/etc/n'\n max_conf_num = 2`,
      ['/a', '/b'],
      'containerd attaches pods to several networks',
    ],
    [
      `state = "/run/c"\nconf_dir = "/etc/n"\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]`,
      [],
      'the runtime is not containerd.service',
    ],
  ])("containerd's settings are read from %j", (dump, binDirs, whyUnsupported) => {
    const images = binDirs.length > 1 ? "root = '/d'\n sandbox = 'p:1'" : 'root = "/d"\n sandbox_image = "p:1"';
    expect(parseDump(`${images}\n${dump}`)).toEqual({
      root: '/d',
      sandboxImage: 'p:1',
      confDir: '/etc/n',
      binDirs,
      whyUnsupported,
      tasks: '/run/c/io.containerd.runtime.v2.task/k8s.io',
    });
  });

  test.each([
    ['10-a', ['flannel', 'portmap'], undefined],
    ['10-a', ['calico', 'calico-ipam'], undefined],
    ['10-a', ['bridge', 'other-ipam'], 'do not come from host-local'],
    ['10-a', ['multus', 'flannel'], 'do not come from host-local'],
    ['10-a', ['bridge', 'host-local', 'istio-cni'], 'service mesh'],
    ['0-a', ['bridge', 'host-local'], 'no name sorts before'],
  ])('the configuration %s with %j is kept from the hook by: %s', (name, types, why) => {
    expect(whyNotHookable({ name, text: JSON.stringify(types.map((type) => ({ type }))) })).toEqual(
      why && expect.stringContaining(why),
    );
  });

  test("the hook wraps the CNI's plugin in a copy of its configuration, and leaves nothing when it gives way", async () => {
    const config = (ipam: string) => JSON.stringify({ plugins: [{ type: 'bridge', ipam: { type: ipam } }] });
    const root = folder({ 'net/10-a.conflist': config('host-local'), 'bin/bridge': '#!/bin/sh\necho "$CNI_PATH"' });
    const hook = new CniHook(
      { home: '/home', stateFolder: `${root}/state`, ownPlugins: `${root}/own`, hubCache: '' },
      run,
    );
    const runtime = { pid: 1, confDir: `${root}/net`, binDirs: ['/none', `${root}/bin`], tasks: '' };
    await hook.follow(runtime, false);
    expect(read(`${root}/net/00-00-yurtctl.conflist`)).toBe(config('host-local').replace('bridge', 'yurtctl-bridge'));
    expect(execFileSync(`${root}/bin/yurtctl-bridge`, { env: { CNI_PATH: '/x' }, encoding: 'utf8' })).toBe(
      `${root}/own:/x\n`,
    );

    writeFileSync(`${root}/net/10-a.conflist`, config('dhcp'));
    await hook.follow(runtime, false);
    expect(hook.whyUnsupported).toContain('do not come from host-local');
    expect([
      ...['net', 'bin', 'state'].map((name) => readdirSync(`${root}/${name}`)),
      existsSync(`${root}/own`),
    ]).toEqual([['10-a.conflist'], ['bridge'], [], false]);
  });
});
