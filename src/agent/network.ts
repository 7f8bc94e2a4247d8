import { get } from 'node:http';
import { BlockList, connect, isIP, isIPv6 } from 'node:net';

export const familyOf = (address: string): 'ipv4' | 'ipv6' => (address.includes(':') ? 'ipv6' : 'ipv4');

/** The word that nftables has for the family of an address or a range. */
export const nftFamilyOf = (address: string): 'ip' | 'ip6' => (address.includes(':') ? 'ip6' : 'ip');

/** Whether the text is an IP address without an IPv6 zone, and so is safe in an nftables rule. */
export const isAddress = (text: string): boolean => isIP(text) !== 0 && !text.includes('%');

export const withPort = (address: string, port: number): string =>
  isIPv6(address) ? `[${address}]:${port}` : `${address}:${port}`;

export function isRange(text: string): boolean {
  const [, address = '', bits] = /^(.*)\/(\d{1,3})$/.exec(text) ?? [];
  return isAddress(address) && Number(bits) <= (isIPv6(address) ? 128 : 32);
}

export function isInRange(address: string, range: string): boolean {
  const [base = '', bits] = range.split('/');
  const list = new BlockList();
  list.addSubnet(base, Number(bits), familyOf(base));
  return familyOf(base) === familyOf(address) && list.check(address, familyOf(address));
}

/** Returns the CIDR around an address, as large as the one in `alike` of its family, or else as a default podCIDR. */
export function rangeAround(address: string, alike: readonly string[]): string {
  const bits = alike.find((range) => familyOf(range) === familyOf(address))?.split('/')[1];
  return `${address}/${bits ?? (isIPv6(address) ? '64' : '24')}`;
}

/** The timeouts of an HTTP probe. */
export interface ProbeTimeouts {
  answerMs: number;
  /** Defaults to `answerMs`. */
  connectMs?: number;
}

/** Sends a GET. `silent` means that the server accepted the connection, and then hung or was too slow. */
export function probe(
  url: string,
  { answerMs, connectMs = answerMs }: ProbeTimeouts,
  headers: Record<string, string> = {},
): Promise<'ok' | 'failed' | 'silent'> {
  return new Promise((resolve) => {
    const request = get(url, { headers }, (response) => {
      response.on('error', () => undefined).resume();
      if (response.statusCode === 200) resolve('ok');
      else fail();
    });
    // A connection that was kept may lead to a server that has been replaced, as when CoreDNS reloads.
    const fail = (): void => {
      const isKept = request.reusedSocket && !isOver;
      isOver = true;
      request.destroy();
      resolve(isKept ? probe(url, { answerMs, connectMs }, headers) : 'failed');
    };
    let isOver = false;
    let verdict: 'failed' | 'silent' = 'failed';
    const giveUp = (): void => {
      const due = verdict;
      // After a stall of this process, the connection or the answer may be waiting to be noticed.
      setImmediate(() => {
        if (verdict !== due) return;
        isOver = true;
        resolve(verdict);
        request.destroy();
      });
    };
    let timer = setTimeout(giveUp, connectMs);
    request.on('socket', (socket) => {
      const awaitAnswer = (): void => {
        clearTimeout(timer);
        [timer, verdict] = [setTimeout(giveUp, answerMs), 'silent'];
      };
      if (socket.connecting) socket.once('connect', awaitAnswer);
      else awaitAnswer();
    });
    request.on('error', fail).on('close', () => clearTimeout(timer));
  });
}

export async function answersOk(url: string, answerMs: number, headers?: Record<string, string>): Promise<boolean> {
  return (await probe(url, { answerMs }, headers)) === 'ok';
}

/** Tries a TCP connection, and returns the outcome. */
export function probeTcp(host: string, port: number, signal: AbortSignal): Promise<'open' | 'refused' | 'silent'> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, signal });
    socket.on('connect', () => {
      socket.destroy();
      resolve('open');
    });
    socket.on('error', ({ code }: NodeJS.ErrnoException) => resolve(code === 'ECONNREFUSED' ? 'refused' : 'silent'));
  });
}
