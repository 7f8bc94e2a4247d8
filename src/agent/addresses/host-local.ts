import { execFileSync, spawnSync } from 'node:child_process';
import { closeSync, existsSync, openSync, rmSync } from 'node:fs';
import { isIP } from 'node:net';
import { namesIn } from '../processes.js';
import { readText } from '../system.js';

const ADDRESS_LOCK = '/run/yurtctl-addresses.lock';

/** The real host-local, for one request of the CNI. */
export interface AddressStore {
  /** Takes the address lock, which is held until the process ends or until the next call. */
  lock: (kind: 'shared' | 'exclusive') => void;
  /** Returns host-local's result, or undefined if it refuses. */
  allocate: (sandbox: string, addresses?: readonly string[]) => string | undefined;
  release: (sandbox: string) => boolean;
  freeTorn: () => void;
}

interface IpamCall {
  command: string;
  sandbox: string;
  config: string;
  env: Readonly<Record<string, string | undefined>>;
}

/** Runs the real IPAM plugin. Returns its output, or undefined if it fails. */
export function callIpam(plugin: string, { command, sandbox, config, env }: IpamCall): string | undefined {
  const asked = { ...env, CNI_COMMAND: command, CNI_CONTAINERID: sandbox, PATH: env.CNI_PATH };
  const { status, stdout } = spawnSync(plugin, { env: asked, input: config, encoding: 'utf8' });
  return status === 0 ? stdout : undefined;
}

export function hostStore(
  config: string,
  env: Readonly<Record<string, string | undefined>>,
  lockFile = ADDRESS_LOCK,
): AddressStore {
  const parsed = JSON.parse(config) as { name?: string; ipam?: { dataDir?: string } };
  const ask = (command: string, sandbox: string, input: string): string | undefined =>
    callIpam('host-local', { command, sandbox, config: input, env });
  const own = openSync(lockFile, 'a');
  return {
    lock: (kind) => flock(own, kind),
    allocate: (sandbox, ips) =>
      ask('ADD', sandbox, ips ? JSON.stringify({ ...parsed, args: { cni: { ips } } }) : config),
    release: (sandbox) => ask('DEL', sandbox, config) !== undefined,
    freeTorn: () => freeTorn(`${parsed.ipam?.dataDir || '/var/lib/cni/networks'}/${parsed.name ?? ''}`),
  };
}

/** The lock belongs to the open file, and so stays when the program that took it has ended. */
function flock(file: number, kind: 'shared' | 'exclusive'): void {
  execFileSync('flock', [`--${kind}`, '3'], {
    stdio: ['ignore', 'ignore', 'ignore', file],
    env: { PATH: '/usr/bin:/bin' },
  });
}

/**
 * host-local does not fsync its store, so a power cut can leave an address's file empty: allocated, with no owner to
 * release it. host-local's own lock rules out a file that is empty because it is being written.
 */
function freeTorn(network: string): void {
  const torn = (): string[] =>
    namesIn(network).filter((name) => isIP(name) !== 0 && !/\w/.test(readText(`${network}/${name}`) ?? 'gone'));
  if (!existsSync(network) || torn().length === 0) return;
  const lock = openSync(`${network}/lock`, 'a');
  flock(lock, 'exclusive');
  for (const name of torn()) rmSync(`${network}/${name}`);
  closeSync(lock);
}
