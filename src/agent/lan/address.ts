import * as v from 'valibot';
import { isRange } from '../network.js';
import { ROUTE_PROTOCOL } from '../paths.js';
import { StateFile } from '../state-file.js';
import { mustRun } from '../system.js';
import type { Lan } from './host.js';

// The fallback route's metric, which loses to any other route. /proc/net/route prints a higher one as negative.
const LAST_METRIC = '2147483647';
const AWAIT_DHCP_MS = 20_000;
// The kernel takes the address away by itself once no agent renews it.
const LIFETIME_SECONDS = 300;
const RENEW_EVERY_MS = 30_000;

const stored = v.object({
  link: v.pipe(v.string(), v.regex(/^\w[\w.@-]*$/)),
  cidr: v.pipe(v.string(), v.check(isRange)),
});

type Lease = v.InferOutput<typeof stored>;

export const addressOf = (cidr: string): string => cidr.replace(/\/.*/, '');

/**
 * Stands in for a DHCP server that is down, with the address and the link that the host last had. flannel finds its
 * link by the default route, and no pod has a network without it. That route names no gateway, so it leads nowhere.
 */
export class AddressFallback {
  private readonly stateFile: StateFile<Lease>;
  private known?: Lease;
  private lackingSince?: number;
  private renewedAt = -Infinity;
  private lastSeen = '';

  constructor(
    stateFolder: string,
    private readonly lan: Lan,
  ) {
    this.stateFile = new StateFile(`${stateFolder}/lan.json`, stored);
    this.known = this.stateFile.read();
  }

  async look(): Promise<void> {
    const { lan } = this;
    const defaults = [...lan.routes().matchAll(/^(\S+)\t0{8}\t(?:\S+\t){4}(\S+)\t0{8}\t/gm)];
    const real = defaults.filter(([, , metric]) => metric !== LAST_METRIC).map(([, link = '']) => link);
    const link = real.find((one) => one === this.known?.link) ?? real[0] ?? this.known?.link;
    const seen = JSON.stringify([defaults, lan.cidrs()]);
    if (link === undefined || (seen === this.lastSeen && this.lackingSince === undefined)) return;

    const listed = await mustRun(lan.run, ['ip', '-o', '-4', 'address', 'show', 'scope', 'global']);
    const all = [...listed.matchAll(/^\d+: (\S+) +inet ([\d.]+)(\/\d+)?/gm)].map(
      ([, on, address = '', bits = '/32']) => ({ on, cidr: address + bits }),
    );
    const borrowed = all.find(
      ({ on, cidr }) => on === this.known?.link && cidr !== this.known?.cidr && cidr === this.fallbackCidr(),
    );
    const onLink = all.filter((one) => one.on === link && one !== borrowed).map(({ cidr }) => cidr);
    const own = onLink.find((cidr) => cidr === this.known?.cidr) ?? onLink[0];

    const hasFallback = defaults.length > real.length;
    if (hasFallback && real.length > 0) await this.route('delete', 'default');
    if (!hasFallback && real.length === 0 && (await this.route('add', 'default', 'dev', link)))
      lan.log(`this host has no default route, so it gets one on ${link} that leads nowhere`);
    if (own && borrowed) await this.giveBack();
    if (own && real.length > 0) this.stateFile.write((this.known = { link, cidr: own }));
    this.lackingSince = own ? undefined : (this.lackingSince ?? lan.now());
    if (!own) await this.borrow(borrowed !== undefined);
    this.lastSeen = seen;
  }

  /** Returns the last address as a /32, which tells it from the same address when DHCP assigns that again. */
  private fallbackCidr(): string {
    return `${addressOf(this.known?.cidr ?? '')}/32`;
  }

  private async borrow(isBorrowed: boolean): Promise<void> {
    const { known, lan } = this;
    if (!known || known.cidr === this.fallbackCidr() || lan.now() - this.renewedAt < RENEW_EVERY_MS) return;
    // NetworkManager stops asking DHCP on a link to which someone else has given an address.
    if (!isBorrowed && (lan.now() - (this.lackingSince ?? 0) < AWAIT_DHCP_MS || lan.hasNetworkManager())) return;
    this.renewedAt = lan.now();
    if (!isBorrowed && (await lan.isAnswered(addressOf(known.cidr)))) {
      lan.log(`this host has no address, and another has taken ${addressOf(known.cidr)}`);
      return;
    }
    const lifetimes = ['valid_lft', 'preferred_lft'].flatMap((key) => [key, String(LIFETIME_SECONDS)]);
    await mustRun(lan.run, ['ip', 'address', 'replace', this.fallbackCidr(), 'dev', known.link, ...lifetimes]);
    await this.route('replace', networkOf(known.cidr), 'dev', known.link);
    if (!isBorrowed) lan.log(`this host has no address, so it keeps ${addressOf(known.cidr)} until it is given one`);
  }

  private async giveBack(): Promise<void> {
    const { link = '', cidr = '' } = this.known ?? {};
    await this.route('delete', networkOf(cidr), 'dev', link);
    await this.lan.run(['ip', 'address', 'delete', this.fallbackCidr(), 'dev', link]);
  }

  private async route(verb: string, ...words: string[]): Promise<boolean> {
    return (await this.lan.run(['ip', 'route', verb, ...words, 'proto', ROUTE_PROTOCOL, 'metric', LAST_METRIC])).isOk;
  }
}

function networkOf(cidr: string): string {
  const bits = Number(cidr.split('/')[1]);
  const bytes = addressOf(cidr)
    .split('.')
    .map((byte, index) => Number(byte) & (0xff00 >> Math.min(Math.max(bits - 8 * index, 0), 8)));
  return `${bytes.join('.')}/${bits}`;
}
