import { BlockList, isIP } from 'node:net';
import { kubeconfigError } from './kubeconfig-file.js';

type Env = Readonly<Record<string, string | undefined>>;

const LOOPBACK = ['127.0.0.0/8', '::1'];

/** Follows Go's rules, which differ from curl's and from npm's packages: NO_PROXY takes CIDRs, and loopback is direct. */
export function proxyFor(server: URL, cluster: { 'proxy-url'?: string; file: string }, env: Env): URL | undefined {
  if (cluster['proxy-url']) return parseProxy(cluster['proxy-url'], `The proxy-url in ${cluster.file}`);
  const variable = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const name = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = variable(name);
  const rules = [...LOOPBACK, ...variable('NO_PROXY').split(',')].map((rule) => rule.trim().toLowerCase());
  if (!proxy || hostOf(server) === 'localhost' || rules.some((rule) => exempts(rule, server))) return undefined;
  return parseProxy(proxy.includes('://') ? proxy : `http://${proxy}`, name);
}

/** Returns the URL's host, with no brackets round an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

function parseProxy(text: string, origin: string): URL {
  if (/^(https?|socks(4a?|5h?)?):\/\/./i.test(text) && URL.canParse(text)) return new URL(text);
  // The error does not quote the URL, since it may hold a password.
  throw kubeconfigError(`${origin} is not a proxy's URL`, 'Write it as http://, https:// or socks5://HOST:PORT.');
}

function exempts(rule: string, server: URL): boolean {
  if (rule === '*') return true;
  const host = hostOf(server);
  const [, network, bits] = /^(.+)\/(\d+)$/.exec(rule) ?? [];
  if (network !== undefined) return isWithin(host, network, Number(bits));

  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]+)):(\d*)$/.exec(rule) ?? [];
  const pattern = bracketed ?? plain ?? rule;
  if (pattern === '' || (port && port !== (server.port || (server.protocol === 'https:' ? '443' : '80')))) return false;
  if (isIP(pattern) || isIP(host)) return isWithin(host, pattern);
  const domain = pattern.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function isWithin(host: string, network: string, bits?: number): boolean {
  const family = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4');
  const allBits = isIP(network) === 6 ? 128 : 32;
  if (!isIP(host) || isIP(host) !== isIP(network) || (bits ?? 0) > allBits) return false;
  const addresses = new BlockList();
  addresses.addSubnet(network, bits ?? allBits, family(network));
  return addresses.check(host, family(host));
}
