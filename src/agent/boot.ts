import { X509Certificate } from 'node:crypto';
import { rmSync } from 'node:fs';
import { CNI_RESULTS } from './addresses/records.js';
import type { AgentContext } from './context.js';
import { promptHubToReconnect } from './hub/reconnect.js';
import { HUB_SERVING_PEM } from './paths.js';
import { namesIn } from './processes.js';
import { type Log, mustRun, readText } from './system.js';

/** Runs the tasks that are needed once per boot. */
export async function prepareBoot(context: AgentContext): Promise<void> {
  removeTornResults(CNI_RESULTS, context.log);
  await Promise.all([advanceClock([HUB_SERVING_PEM, context.config.identity], context), promptHubToReconnect(context)]);
}

/** A host with no clock battery boots in the past. Advances its clock until the node's certificates are valid. */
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

/**
 * Removes CNI results that a power cut truncated. containerd does not fsync them, and with a truncated one it cannot
 * stop the old sandbox, so the pod never starts again.
 */
export function removeTornResults(folder: string, log: Log): void {
  for (const path of namesIn(folder).map((name) => `${folder}/${name}`)) {
    if (readText(path)?.trimEnd().endsWith('}') !== false) continue;
    rmSync(path);
    log(`removed ${path}, which a power cut had torn`);
  }
}
