import { readFileSync } from 'node:fs';
import { isIP, isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { COMMON_FLAGS, integer, list, seconds, text, toggle, type Values } from '../common/flags.js';

export const HUB_FLAGS = {
  ...COMMON_FLAGS,
  'node-name': text(),
  'nodepool-name': text(),
  'node-ip': text(),
  'server-addr': text(),
  namespace: text('kube-system'),
  'working-mode': text('edge'),
  'root-dir': text('/var/lib/yurthub'),
  'disk-cache-path': text('/etc/kubernetes/cache/'),

  'bootstrap-mode': text('token'),
  'bootstrap-file': text(),
  'join-token': text(),
  'hub-cert-organizations': list(),
  'discovery-token-ca-cert-hash': list(),
  'discovery-token-unsafe-skip-ca-verification': toggle(true),

  'bind-address': text('127.0.0.1'),
  'bind-proxy-address': text('127.0.0.1'),
  'serve-port': integer(10267),
  'proxy-port': integer(10261),
  'proxy-secure-port': integer(10268),
  'multiplexer-port': integer(10269),
  'enable-dummy-if': toggle(true),
  'dummy-if-ip': text('169.254.2.1'),
  'dummy-if-name': text('hub-dummy0'),

  'heartbeat-failed-retry': integer(3),
  'heartbeat-healthy-threshold': integer(2),
  'heartbeat-interval-seconds': integer(10),
  'heartbeat-timeout-seconds': integer(2),
  'kubelet-health-grace-period': seconds(40),
  'min-request-timeout': seconds(1800),

  'enable-resource-filter': toggle(true),
  'disabled-resource-filters': list(),
  'enable-node-pool': toggle(true),
  'enable-pool-service-topology': toggle(),

  // Accepted, with no effect here.
  'lb-mode': text('rr'),
  profiling: toggle(true),
  'gc-frequency': integer(120),
  'enable-iptables': toggle(),
  'max-requests-in-flight': integer(250),
  'host-control-plane-address': text(),
  'pool-scope-resources': text(),
};

export type HubOptions = Values<typeof HUB_FLAGS> & { servers: string[] };

/** A path that no flag moves. A test that has no host to itself sets STAND_IN_HOST_ROOT. */
export const fixedPath = (path: string) => (process.env.STAND_IN_HOST_ROOT ?? '') + path;

export function validate(flags: Values<typeof HUB_FLAGS>): HubOptions {
  const demand = (holds: unknown, errorText: string) => {
    if (!holds) throw new Error(errorText);
  };
  for (const name of ['node-name', 'server-addr', 'nodepool-name'] as const) demand(flags[name], `--${name} is empty`);
  const servers = flags['server-addr'].split(',');
  for (const server of servers) {
    demand(server.startsWith('https://') && URL.canParse(server), `--server-addr takes https URLs, not "${server}"`);
  }
  demand(flags['working-mode'] === 'edge', 'the stand-in has only --working-mode=edge');
  demand(flags['bootstrap-mode'] === 'kubeletcertificate' || flags['bootstrap-file'], '--bootstrap-file is empty');
  demand(['rr', 'priority'].includes(flags['lb-mode']), '--lb-mode is rr or priority');
  demand(isDummyAddress(flags['dummy-if-ip']), '--dummy-if-ip is not a free link-local address');
  demand(flags['dummy-if-name'].length <= 15, '--dummy-if-name is longer than 15 characters');
  demand(
    flags['discovery-token-unsafe-skip-ca-verification'] || flags['discovery-token-ca-cert-hash'].length > 0,
    '--discovery-token-ca-cert-hash is empty',
  );
  const nodeAddress = flags['node-ip'] || defaultRouteAddress();
  demand(nodeAddress, '--node-ip is empty and there is no default route');
  return { ...flags, 'node-ip': nodeAddress!, servers: servers.map((server) => new URL(server).origin) };
}

const isDummyAddress = (address: string) =>
  isIPv6(address) || (isIP(address) === 4 && /^169\.254\.(?!31\.|1\.1$)/.test(address));

function defaultRouteAddress(): string | undefined {
  const link = /^(\S+)\t00000000\t/m.exec(readFileSync('/proc/net/route', 'utf8'))?.[1] ?? '';
  return networkInterfaces()[link]?.find(({ family }) => family === 'IPv4')?.address;
}
