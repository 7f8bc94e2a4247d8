import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readKubelet } from '../daemons/kubelet.js';
import { writeFileAtomic } from '../system.js';
import { type Baseline, takeBaseline, whyNotToCut } from './baseline.js';
import { watchBoot } from './boot.js';
import type { Container } from './containers.js';
import type { DrilledHost } from './host.js';
import { judge } from './judge.js';
import { withhold } from './withhold.js';

/**
 * One step of a drill, as action-drill.sh and drill.sh ask for it. Returns the lines to print.
 *
 *     baseline            before the cut; prints only why the host is not to be cut
 *     withhold SECONDS    early in the drill's reboot, with --withhold-dhcp
 *     boot STEADY-FROM    after the drill's reboot, until that uptime
 *     judge REBOOT        at the end of the cut; REBOOT is yes or no
 *
 * `folder` has the drill's files, and outlasts the reboot.
 */
export async function runStep(
  host: DrilledHost,
  folder: string,
  [step, argument]: readonly string[],
  env: Readonly<Record<string, string | undefined>>,
): Promise<string[]> {
  const [baselineFile, settledFile] = [join(folder, 'baseline.json'), join(host.scratch, 'settled.json')];
  const resolverFile = join(folder, 'resolver.json');
  if (step === 'baseline') {
    const baseline = await takeBaseline(host, env);
    const refusal = whyNotToCut(baseline);
    if (refusal) return [refusal];
    writeFileAtomic(baselineFile, JSON.stringify(baseline), 0o600);
    if (env.WITHHOLD_DHCP)
      writeFileAtomic(resolverFile, JSON.stringify((await readKubelet(host.run))?.resolvConf ?? ''));
    return [];
  }
  if (step === 'withhold') {
    await withhold(host, readJson(resolverFile) as string, Number(argument));
    return [];
  }

  const baseline = readJson(baselineFile) as Baseline;
  if (step === 'boot') {
    const { firstAnswer, settled } = await watchBoot(host, baseline, Number(argument));
    writeFileSync(settledFile, JSON.stringify(settled));
    return firstAnswer === undefined ? [] : [`firstAnswer=${firstAnswer}`];
  }
  if (step !== 'judge') throw new Error(`Not a step of a drill: ${String(step)}`);
  return judge(host, baseline, argument === 'yes' ? (readJson(settledFile) as Container[]) : baseline.containers);
}

function readJson(path: string): unknown {
  return JSON.parse(readFileSync(path, 'utf8'));
}
