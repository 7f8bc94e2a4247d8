// Before it serves, a hub that starts tries the API server four times. Where packets just vanish, each try takes its
// whole time limit, and no pod starts meanwhile. So once the agent's own probe times out, a firewall rule rejects the
// hub's tries at once.
import { pause, pollUntil } from '../../async.js';
import type { AgentContext } from '../context.js';
import { answersOk, probeTcp } from '../network.js';
import { LOOPBACK, NAMES_TABLE, PORTS } from '../paths.js';
import { flagOf, unitPid } from '../processes.js';

const LONGEST_REFUSAL_SECONDS = 10;
const HUB_STARTS_WITHIN_MS = 5000;
// A link that answers within a second still lifts the rule before the hub's last try.
const CONNECTS_WITHIN_MS = 400;
// On a link that is slower, the hub goes online with its first heartbeat.
const ANSWERS_WITHIN_SECONDS = '2';
const CURL_TIMED_OUT = '28';
const NEVER = new AbortController().signal;

type Host = Pick<AgentContext, 'run' | 'log'>;

const PROBES = {
  knock: probeTcp,
  hubServes: (): Promise<boolean> => answersOk(`http://${LOOPBACK}:${PORTS.hubHealth}/v1/healthz`, 200),
};

export async function promptHubToReconnect(host: Host): Promise<void> {
  let hub = 0;
  const hubRuns = async (): Promise<boolean> => (hub = (await unitPid(host.run, 'yurthub.service')) ?? 0) !== 0;
  if (await pollUntil(hubRuns, HUB_STARTS_WITHIN_MS, NEVER))
    await refuseWhileSilent(flagOf(hub, 'server-addr') ?? '', host);
}

export async function refuseWhileSilent(url: string, { run, log }: Host, probes = PROBES): Promise<void> {
  const [, name, port = '443'] = /^https:\/\/([\w.-]+)(?::(\d+))?$/.exec(url) ?? [];
  if (name === undefined) return;
  // The host's own programs resolve the name, since this Node.js brings a C library that may not.
  const { stdout } = await run(['timeout', '1', 'getent', 'ahostsv4', name]);
  const addresses = [...new Set(stdout.match(/^[\d.]+(?=\s)/gm))];
  if (addresses.length === 0) return;

  const patience = AbortSignal.timeout(LONGEST_REFUSAL_SECONDS * 1000);
  const knockAtAll = (): ReturnType<typeof probeTcp>[] =>
    addresses.map((address) => probes.knock(address, Number(port), patience));
  const isPrompt = (await Promise.race([...knockAtAll(), pause(CONNECTS_WITHIN_MS)])) !== undefined;
  // A proxy or a modem may take the connection, and then say nothing.
  const curl = ['-q', '--silent', '--show-error', '--noproxy', '*', '--head', '--max-time', ANSWERS_WITHIN_SECONDS];
  if (isPrompt && !(await run(['curl', ...curl, url])).errorText.includes(`(${CURL_TIMED_OUT})`)) return;
  if (await probes.hubServes()) return;

  // Kill the hub's pending connection, which would hit the rule only on a retransmit. Not every kernel can do so.
  await Promise.all(
    addresses.map((address) => run(['ss', '--kill', '-t', 'state', 'syn-sent', 'dst', `${address}:${port}`])),
  );
  const knocks = isPrompt ? [] : knockAtAll();
  if (!(await run(['nft', '-f', '-'], refusalRules(addresses, port))).isOk) return;
  const isOpen = knocks.map(async (one) => (await one) === 'open' || Promise.reject(new Error()));
  const serves = pollUntil(probes.hubServes, LONGEST_REFUSAL_SECONDS * 1000, NEVER).then(() => false);
  const isMerelySlow = await Promise.any([serves, ...isOpen]);
  await run(['nft', 'delete', 'table', 'inet', NAMES_TABLE]);
  if (!isMerelySlow) log('the API server is silent, so the hub starts from its cache');
}

/** The rule times out in the kernel, even if the agent dies. Established connections are not affected. */
function refusalRules(addresses: readonly string[], port: string): string {
  const elements = addresses.map((address) => `${address} timeout ${LONGEST_REFUSAL_SECONDS}s`).join(', ');
  return `table inet ${NAMES_TABLE} {
    set silent { type ipv4_addr; flags timeout; elements = { ${elements} }; }
    chain output {
      type filter hook output priority 0;
      ip daddr @silent tcp dport ${port} tcp flags == syn reject with tcp reset
    }
  }\n`;
}
