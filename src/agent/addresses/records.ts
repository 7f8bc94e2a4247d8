import { existsSync, rmSync } from 'node:fs';
import { parseJson } from '../../stored.js';
import { SITE_STATE } from '../paths.js';
import { namesIn } from '../processes.js';
import { readText, writeFileAtomic } from '../system.js';

export const ADDRESS_RECORDS = `${SITE_STATE}/addresses`;
/** Where the runtime caches what the CNI has answered. */
export const CNI_RESULTS = '/var/lib/cni/results';

/** The addresses that a pod last had, and the sandbox that held them. */
export interface AddressRecord {
  uid: string;
  /** Whether the sandbox has ended, or is of an earlier boot, and so cannot be running. */
  isOld: boolean;
  sandbox: string;
  addresses: string[];
}

interface CniResult {
  ips?: { address: string }[];
  ip4?: { ip: string };
  ip6?: { ip: string };
}

/** Returns the addresses in a CNI result of any spec version. */
export function addressesIn(result: unknown): string[] {
  const { ips = [], ip4, ip6 } = (result ?? {}) as CniResult;
  return [...ips.map(({ address }) => address), ip4?.ip, ip6?.ip].flatMap((range) => range?.split('/', 1) ?? []);
}

/** Stores one file per pod, named by its uid, with one line: the boot id, the sandbox and the addresses. */
export class AddressRecords {
  private noted = new Set<string>();

  constructor(
    private readonly folder: string,
    private readonly boot = readText('/proc/sys/kernel/random/boot_id')?.trim() ?? '',
  ) {}

  of(uid: string): AddressRecord | undefined {
    const [boot, sandbox, ...addresses] = readText(`${this.folder}/${uid}`)?.trim().split(' ') ?? [];
    return sandbox && addresses.length > 0 ? { uid, isOld: boot !== this.boot, sandbox, addresses } : undefined;
  }

  all(): AddressRecord[] {
    return this.uids().flatMap((uid) => this.of(uid) ?? []);
  }

  /** Records addresses from the runtime's CNI cache, which also covers pods that started without the agent. */
  noteRunning(results: string, tasks: string): void {
    const noted = new Set<string>();
    for (const name of namesIn(results)) {
      const sandbox = /-([^-]+)-eth0$/.exec(name)?.[1];
      if (sandbox === undefined) continue;
      const isNoted =
        this.noted.has(name) || (existsSync(`${tasks}/${sandbox}`) && this.note(`${results}/${name}`, sandbox));
      if (isNoted) noted.add(name);
    }
    this.noted = noted;
  }

  forgetDeparted(kubeletRoot: string): void {
    if (!existsSync(`${kubeletRoot}/pods`)) return;
    for (const uid of this.uids()) if (!existsSync(`${kubeletRoot}/pods/${uid}`)) this.forget(uid);
  }

  private uids(): string[] {
    return namesIn(this.folder).filter((name) => !name.startsWith('.'));
  }

  forget(uid: string): void {
    rmSync(`${this.folder}/${uid}`, { force: true });
  }

  /** Marks the pod's sandbox as stopped, so that its next sandbox may reuse the addresses. */
  markEnded({ uid, sandbox, addresses }: AddressRecord): void {
    this.write(uid, 'ended', sandbox, addresses);
  }

  private write(uid: string, boot: string, sandbox: string, addresses: readonly string[]): void {
    writeFileAtomic(`${this.folder}/${uid}`, `${[boot, sandbox, ...addresses].join(' ')} \n`);
  }

  /** Returns false if the runtime is still writing the file. */
  private note(path: string, sandbox: string): boolean {
    const cached = parseJson(readText(path)) as { cniArgs?: string[][]; result?: unknown } | undefined;
    const uid = cached?.cniArgs?.find(([key]) => key === 'K8S_POD_UID')?.[1] ?? '';
    const addresses = addressesIn(cached?.result);
    if (!/^[0-9a-f-]+$/.test(uid) || addresses.length === 0) return cached !== undefined;
    // The addresses now belong to this pod, so older records of them are dropped.
    for (const other of this.all())
      if (other.uid !== uid && other.addresses.some((address) => addresses.includes(address))) this.forget(other.uid);
    this.write(uid, this.boot, sandbox, addresses);
    return true;
  }
}
