import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { mapConcurrently } from '../../async.js';
import { AGENT_HEALTH, LOOPBACK, PORTS, PROGRAMS, STATE } from '../paths.js';
import type { Baseline, PlacedTrial } from './baseline.js';
import type { Container } from './containers.js';
import { type DrilledHost, readOn } from './host.js';
import { passes, TRIALS_AT_ONCE } from './trials.js';
import { Viewpoints } from './viewpoints.js';

const HUB_UNIT = '/etc/systemd/system/yurthub.service';

/** Formats a report line for src/commands/drill/verdict.ts. An undefined `holds` means that it was not tested. */
function line(link: string, subject: string, holds: boolean | undefined): string {
  return `${link}=${holds === undefined ? 'untested' : holds ? 'ok' : 'broken'} ${subject}`;
}

/** Returns the report's lines at the end of the cut. The containers in `settled` must not have restarted. */
export function judge(host: DrilledHost, baseline: Baseline, settled: readonly Container[]): Promise<string[]> {
  return Viewpoints.during(host, async (viewpoints) => {
    const lines = [await judgeHub(host), ...judgePods(baseline, settled, viewpoints.containers)];
    for (const [pod, before] of Object.entries(baseline.addresses)) {
      const now = await viewpoints.addressesOf(pod);
      lines.push(line('addresses', pod, now === undefined ? undefined : now === before));
    }
    const tried = await mapConcurrently(baseline.trials, TRIALS_AT_ONCE, (trial) => judgeTrial(trial, viewpoints));
    return [...lines, ...tried.sort()];
  });
}

/** Checks the hub through the site agent if the host has one, since nobody else may then call the hub. */
async function judgeHub(host: DrilledHost): Promise<string> {
  const answers = async (...target: string[]): Promise<boolean> =>
    (await host.run(['curl', '-q', '--silent', '--fail', '--noproxy', '*', '--max-time', '5', ...target])).isOk;
  const [generation = ''] = readOn(host, `${STATE}/current`).split('\n');
  if (!existsSync(join(host.root, PROGRAMS, generation, 'site/agent.mjs'))) {
    const healthPath = /^X-HealthPath=(.+)$/m.exec(readOn(host, HUB_UNIT))?.[1] ?? '/v1/readyz';
    return line('hub', 'yurthub', await answers(`http://${LOOPBACK}:${PORTS.hubHealth}${healthPath}`));
  }
  if (!(await answers('--unix-socket', AGENT_HEALTH, 'http://agent/healthz')))
    return line('hub', 'yurtctl-site', false);
  return line('hub', 'yurthub', await answers('--unix-socket', AGENT_HEALTH, 'http://agent/hub'));
}

/** Each container that ran before the cut must run now, with an id that is in `settled`. */
function judgePods({ pods, containers }: Baseline, settled: readonly Container[], now: readonly Container[]): string[] {
  const settledIds = new Set(settled.map(({ id }) => id));
  const isSteady = ({ pod, name }: Container): boolean =>
    now.some((running) => running.pod === pod && running.name === name && settledIds.has(running.id));
  return pods.map((pod) => {
    const before = containers.filter((container) => container.pod === pod);
    return line('pods', pod, before.length === 0 ? undefined : before.every(isSteady));
  });
}

async function judgeTrial(trial: PlacedTrial, viewpoints: Viewpoints): Promise<string> {
  const { link, subject, viewpoint } = trial;
  if (!viewpoint) return line(link, subject, undefined);
  // One lost packet is no outage.
  return line(
    link,
    subject,
    (await passes(trial, viewpoint, viewpoints)) || (await passes(trial, viewpoint, viewpoints)),
  );
}
