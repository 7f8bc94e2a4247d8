import { beforeEach, describe, expect, test } from '@jest/globals';
import { readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { staleAddressOf } from '../../src/agent/daemons/flannel.js';
import { AddressFallback } from '../../src/agent/lan/address.js';
import { ResolverFallback } from '../../src/agent/lan/resolver.js';
import { scratchFolders } from '../support/scratch.js';

const folder = scratchFolders();

describe("the kubelet's resolv.conf", () => {
  const GIVEN = '# by DHCP\nsearch shop.example\nnameserver 192.0.2.1\n';
  function booted(text: string | undefined) {
    const [state, etc] = [folder(), folder({ 'run/dhcp/resolv.conf': GIVEN })];
    const path = `${etc}/resolv.conf`;
    symlinkSync('run/dhcp/resolv.conf', path);
    const earlier = new ResolverFallback(state, () => {});
    earlier.follow(path);
    expect([earlier.look(), readFileSync(path, 'utf8')]).toEqual([undefined, GIVEN]);
    if (text === undefined) rmSync(`${etc}/run`, { recursive: true });
    else writeFileSync(path, text);
    return { path, resolver: new ResolverFallback(state, () => {}) };
  }

  test.each(['', '# no lease', 'search .\n', undefined])(
    'gets the last nameservers once, where a boot has left %j',
    (text) => {
      const { path, resolver } = booted(text);
      expect([resolver.look(), resolver.look()]).toEqual(['same', undefined]);
      expect(readFileSync(path, 'utf8').match(/^(nameserver|search shop).*/gm)).toEqual([
        'search shop.example',
        'nameserver 192.0.2.1',
      ]);
    },
  );

  test('loses them when another is added, which counts as a change', () => {
    const { path, resolver } = booted('# no lease\n');
    resolver.look();
    writeFileSync(path, 'nameserver 192.0.2.2\n', { flag: 'a' });
    expect([resolver.look(), readFileSync(path, 'utf8')]).toEqual(['other', '# no lease\nnameserver 192.0.2.2\n']);
  });
});

describe("the host's address", () => {
  const OWN_METRIC = '2147483647';
  let addresses: string[], routes: string[], seconds: number, state: string;
  let hazard: 'NetworkManager' | 'taken' | undefined, fallback: AddressFallback;

  /** Addresses are `LINK CIDR`, and routes `TARGET LINK METRIC`. */
  async function run([, noun, verb, ...words]: readonly string[]) {
    const route = `${words[0]} ${words[1] === 'dev' ? words[2] : 'eth0'} ${words.at(-1)}`;
    const address = `${words[2]} ${words[0]}`;
    if (noun === 'route') routes = [...routes.filter((one) => one !== route), ...(verb === 'delete' ? [] : [route])];
    if (noun === 'address')
      addresses = [...addresses.filter((one) => one !== address), ...(verb === 'delete' ? [] : [address])];
    return {
      isOk: true,
      errorText: '',
      stdout: addresses.map((one) => `2: ${one.replace(' ', '    inet ')} scope global\n`).join(''),
    };
  }
  const start = () =>
    (fallback = new AddressFallback(state, {
      ...{ run, log() {}, now: () => seconds * 1000, cidrs: () => addresses },
      routes: () =>
        routes
          .filter((route) => route.startsWith('default'))
          .map((route) =>
            route.replace(/\S+ (\S+) (\S+)/, '$1\t00000000\t00000000\t0001\t0\t0\t$2\t00000000\t0\t0\t0\n'),
          )
          .join(''),
      hasNetworkManager: () => hazard === 'NetworkManager',
      isAnswered: async () => hazard === 'taken',
    }));
  async function pass(howLong: number) {
    for (const until = seconds + howLong; seconds < until; seconds += 5) await fallback.look();
  }
  async function bootWithoutDhcp() {
    [addresses, routes] = [[], []];
    start();
    await pass(15);
    expect(addresses).toEqual([]);
    await pass(60);
  }

  beforeEach(async () => {
    [addresses, routes] = [['eth0 10.1.2.200/22'], ['default eth0 100']];
    [seconds, state, hazard] = [0, folder(), undefined];
    start();
    await pass(10);
  });

  test.each(['10.1.2.200/22', '10.1.2.7/22'])('is borrowed until DHCP gives %s', async (given) => {
    await bootWithoutDhcp();
    expect([addresses, routes]).toEqual([
      ['eth0 10.1.2.200/32'],
      [`default eth0 ${OWN_METRIC}`, `10.1.0.0/22 eth0 ${OWN_METRIC}`],
    ]);
    addresses.push(`eth0 ${given}`);
    routes.push('default eth0 100');
    await pass(60);
    expect([addresses, routes]).toEqual([[`eth0 ${given}`], ['default eth0 100']]);
  });

  test.each(['NetworkManager', 'taken'] as const)('is not borrowed with the hazard %s', async (given) => {
    hazard = given;
    await bootWithoutDhcp();
    expect(addresses).toEqual([]);
  });

  test('gets no route while a second uplink has the default route', async () => {
    addresses.push('wwan0 100.64.0.2/30');
    routes = ['default wwan0 700'];
    await pass(60);
    expect(routes).toEqual(['default wwan0 700']);
  });
});

test.each([
  ['the host has another', ['10.0.0.9'], {}, '10.0.0.2'],
  ['the host has it still, beside another', ['10.0.0.2', '10.0.0.9'], {}, undefined],
  ['the kubelet has yet to tell the new one', ['10.0.0.7'], {}, undefined],
  ['an operator has fixed it', ['10.0.0.9'], { 'flannel.alpha.coreos.com/public-ip-overwrite': '10.0.0.2' }, undefined],
])("flannel's address is stale, or not, where %s", (_, addresses, more, stale) => {
  const metadata = { name: 'a', annotations: { 'flannel.alpha.coreos.com/public-ip': '10.0.0.2', ...more } };
  const status = { addresses: [{ type: 'InternalIP', address: '10.0.0.9' }] };
  expect(staleAddressOf({ metadata, status }, addresses)).toBe(stale);
});
