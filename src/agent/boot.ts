import { X509Certificate } from 'node:crypto';
import { rmSync } from 'node:fs';
import { pollUntil } from '../async.js';
import { CNI_RESULTS } from './addresses/memories.js';
import type { AgentContext } from './context.js';
import { answersOk } from './network.js';
import { HUB_SERVING_PEM, LOOPBACK, NAMES_TABLE, PORTS } from './paths.js';
import { flagOf, namesIn, unitPid } from './processes.js';
import { type Log, mustRun, readText } from './system.js';

const LONGEST_REFUSAL_SECONDS = 10;
const HUB_STARTS_WITHIN_MS = 5000;
// On a link that is slower, the hub goes online with its first heartbeat.
const SILENT_AFTER_SECONDS = '2';
const CURL_TIMED_OUT = '28';

/** What the agent does once in a boot. */
export async function prepareBoot(context: AgentContext): Promise<void> {
  removeTornResults(CNI_RESULTS, context.log);
  await Promise.all([advanceClock([HUB_SERVING_PEM, context.config.identity], context), hurryHub(context)]);
}

/** A box with no clock battery boots in the past, where no certificate is valid yet. It cannot be earlier than they are. */
export async function advanceClock(
  paths: readonly string[],
  { run, log }: Pick<AgentContext, 'run' | 'log'>,
): Promise<void> {
  const earliest = Math.max(...paths.map(startOfCertificate));
  if (Date.now() >= earliest) return;
  await mustRun(run, ['date', '-u', '-s', `@${earliest / 1000}`]);
  log("the clock was behind the start of this node's certificates, and has been set to that");
}

function startOfCertificate(path: string): number {
  try {
    return Date.parse(new X509Certificate(readText(path) ?? '').validFrom);
  } catch {
    return 0;
  }
}

/** containerd does not sync these. With one torn it cannot end the old sandbox, and the pod never starts again. */
export function removeTornResults(folder: string, log: Log): void {
  for (const path of namesIn(folder).map((name) => `${folder}/${name}`)) {
    if (readText(path)?.trimEnd().endsWith('}') !== false) continue;
    rmSync(path);
    log(`removed ${path}, which a power cut had torn`);
  }
}

/**
 * Before it serves, a hub that starts tries the API server three times. Where packets just vanish, each try takes its
 * whole time limit, and no pod starts meanwhile. So once one try has met silence, the others are refused at once.
 */
async function hurryHub({ run, log }: AgentContext): Promise<void> {
  const never = new AbortController().signal;
  let hub = 0;
  const hubRuns = async (): Promise<boolean> => (hub = (await unitPid(run, 'yurthub.service')) ?? 0) !== 0;
  if (!(await pollUntil(hubRuns, HUB_STARTS_WITHIN_MS, never))) return;
  const url = flagOf(hub, 'server-addr') ?? '';
  const [, host, port = '443'] = /^https:\/\/([\w.-]+)(?::(\d+))?$/.exec(url) ?? [];
  if (host === undefined) return;

  // The host's own programs resolve the name, since this Node.js brings a C library that may not.
  const curl = ['-q', '--silent', '--show-error', '--noproxy', '*', '--head', '--max-time', SILENT_AFTER_SECONDS, url];
  const hubServes = (): Promise<boolean> => answersOk(`http://${LOOPBACK}:${PORTS.hubHealth}/v1/healthz`, 200);
  if (!(await run(['curl', ...curl])).complaint.includes(`(${CURL_TIMED_OUT})`) || (await hubServes())) return;
  const { stdout } = await run(['timeout', '1', 'getent', 'ahostsv4', host]);
  const addresses = [...new Set(stdout.match(/^[\d.]+(?=\s)/gm))];
  if (addresses.length === 0 || !(await run(['nft', '-f', '-'], refusalRules(addresses, port))).isOk) return;
  log('the API server is silent, so the hub starts from its cache');
  await pollUntil(hubServes, LONGEST_REFUSAL_SECONDS * 1000, never);
  await run(['nft', 'delete', 'table', 'inet', NAMES_TABLE]);
}

/** The kernel ends the refusal by itself, whatever becomes of the agent. Connections that are open go on. */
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
