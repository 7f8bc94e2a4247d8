import * as v from 'valibot';
import { formatDuration } from '../../duration.js';
import { parseJson } from '../../stored.js';
import { isoSeconds, withoutSecrets } from '../../text.js';
import { familyOf, isAddress } from '../network.js';
import { CLUSTER_CA } from '../paths.js';
import type { Run } from '../system.js';

export const UPLINK_STEPS = ['link', 'gateway', 'name', 'tcp', 'tls', 'clock'] as const;
const PATIENCE_SECONDS = 5;
// Certificates are dated back by this much.
const CLOCK_TOLERANCE_MS = 300_000;
const CURL = { noProxyName: 5, noName: 6, refused: 7, ofTls: [35, 52, 60] };

/** The first step on the way to the API server that fails, and what to do about it. */
export interface UplinkFault {
  step: (typeof UPLINK_STEPS)[number];
  message: string;
  remedy: string;
}

/** The way to the API server, and the host on which it is tried. Unit tests pass their own. */
export interface UplinkTrial {
  url: string;
  /** The proxy settings, as in the hub's environment. */
  proxy?: { url: string; except: string };
  run: Run;
  isAnswered: (address: string) => Promise<boolean>;
  now: number;
}

const routes = v.array(v.object({ dev: v.string(), gateway: v.optional(v.string()) }));

/** Returns the first step that fails. Uses the host's programs, whose C library resolves names as the hub's does. */
export async function findUplinkFault(trial: UplinkTrial): Promise<UplinkFault | undefined> {
  const { url, proxy, run, now } = trial;
  // A proxy's password stays out of the arguments.
  const config = `proxy = ${JSON.stringify(proxy?.url ?? '')}\nnoproxy = ${JSON.stringify(proxy?.except ?? '*')}\n`;
  const flags = ['-q', '--config', '-', '--silent', '--show-error', '--head', '--max-time', String(PATIENCE_SECONDS)];
  const { isOk, stdout, errorText } = await run(
    ['curl', ...flags, '--cacert', CLUSTER_CA, '--write-out', '\nconnected %{time_connect}', `${url}/livez`],
    config,
  );
  if (isOk) {
    const skewMs = now - Date.parse(/^date: (.*)/im.exec(stdout)?.[1] ?? '');
    const skew = `is ${formatDuration(Math.abs(skewMs))} ${skewMs < 0 ? 'behind' : 'ahead of'} the server's`;
    return Math.abs(skewMs) > CLOCK_TOLERANCE_MS ? clockFault(skew) : undefined;
  }
  const code = Number(/^curl: \((\d+)\)/.exec(errorText)?.[1]);
  const said = withoutSecrets(errorText.replace(/^curl: \(\d+\) /, ''));
  if (/certificate (is not yet valid|has expired)/.test(errorText))
    return clockFault(`says ${isoSeconds(now)}, by which the server's ${said.replace(/^.*problem: /, '')}`);
  // Some versions of curl time the connection only once its handshake is through.
  if (
    CURL.ofTls.includes(code) ||
    /\b(SSL|TLS)\b/.test(errorText) ||
    Number(/^connected ([\d.]+)/m.exec(stdout)?.[1]) > 0
  ) {
    const remedy =
      'Something else answers in its place, such as a login page or a firewall that inspects TLS. Ask whoever runs the network.';
    return {
      step: 'tls',
      message: `${url} takes the connection, but is not this cluster's API server: ${said}`,
      remedy,
    };
  }

  const isNameUnknown = code === CURL.noName || code === CURL.noProxyName || errorText.includes('Resolving timed out');
  // curl names the host that it tried, which may be the proxy.
  const host = /(?:connect to|resolve (?:host|proxy):) ([\w.:-]+)/.exec(errorText)?.[1] ?? new URL(url).hostname;
  return (
    (await findLocalFault(trial, isNameUnknown ? undefined : host)) ??
    (isNameUnknown
      ? {
          step: 'name',
          message: `no nameserver resolves ${host}`,
          remedy: "Check the router's internet connection, and the nameservers in /etc/resolv.conf.",
        }
      : {
          step: 'tcp',
          message: `${host} ${code === CURL.refused ? 'cannot be connected to' : 'does not answer'}: ${said}`,
          remedy:
            "This box and its LAN work. Check the router's internet connection and any firewall, then ask whether the API server runs.",
        })
  );
}

function clockFault(how: string): UplinkFault {
  return {
    step: 'clock',
    message: `this box's clock ${how}`,
    remedy: 'If the clock is wrong, set it with `date -s`, and replace its battery.',
  };
}

/** Checks the route, link and gateway towards `host`, or the default route if its address is unknown. */
async function findLocalFault(
  { run, isAnswered }: UplinkTrial,
  host: string | undefined,
): Promise<UplinkFault | undefined> {
  const found = host === undefined ? '' : (await run(['getent', 'ahosts', host.replace(/^\[|\]$/g, '')])).stdout;
  const address = /^\S+/.exec(found)?.[0] ?? (host !== undefined && isAddress(host) ? host : undefined);
  const { stdout } = await run(['ip', '-json', 'route', ...(address ? ['get', address] : ['show', 'default'])]);
  const listed = parseJson(stdout);
  const [route] = v.is(routes, listed) ? listed : [];
  const cable = "Check this box's network cable, and that the switch and the router have power.";
  if (!route)
    return {
      step: 'link',
      message: 'this box has no route to the API server, so it may lack its cable or its address',
      remedy: cable,
    };
  if (/NO-CARRIER|state DOWN/.test((await run(['ip', 'link', 'show', 'dev', route.dev])).stdout))
    return { step: 'link', message: `${route.dev} has no carrier`, remedy: cable };
  // An IPv6 gateway is not checked, since `isAnswered` reads the ARP table.
  if (route.gateway === undefined || familyOf(route.gateway) === 'ipv6' || (await isAnswered(route.gateway)))
    return undefined;
  return {
    step: 'gateway',
    message: `the router at ${route.gateway} does not answer`,
    remedy: 'Check that the router has power and its cable, then restart it.',
  };
}
