import type { Baseline, PlacedTrial } from './baseline.js';
import { type Container, runningContainers } from './containers.js';
import { type DrilledHost, secondsSinceBoot, uptimeSeconds } from './host.js';
import { passes, type Trial } from './trials.js';
import { Viewpoints } from './viewpoints.js';

// The host is busy starting its pods, so few trials are tried, and briefly.
const TRIALS_PER_KIND = 4;
const PATIENCE_SECONDS = 1;
const PAUSE_MS = 250;

/** What a drill observed while the host booted offline. */
export interface Boot {
  /** Seconds from the boot until the site first answered. */
  firstAnswer?: number;
  /** The containers that ran when the boot should have been over. One that starts later is crashing. */
  settled: Container[];
}

/** Observes the offline boot until the host's uptime reaches `steadyFrom`. */
export async function watchBoot(host: DrilledHost, { trials }: Baseline, steadyFrom: number): Promise<Boot> {
  const of = (link: Trial['link']): PlacedTrial[] =>
    trials.filter((trial) => trial.link === link && trial.viewpoint).slice(0, TRIALS_PER_KIND);
  // The site counts as answering when a probe passes or, without probes, when a name resolves and a Service connects.
  const groups = of('probes').length > 0 ? [of('probes')] : [of('names'), of('services')];
  const hasAnswer = async (viewpoints: Viewpoints): Promise<boolean> => {
    for (const group of groups.filter(({ length }) => length > 0)) {
      const tried = group.map((trial) => passes(trial, trial.viewpoint ?? '', viewpoints, PATIENCE_SECONDS));
      if (!(await Promise.all(tried)).includes(true)) return false;
    }
    return true;
  };

  let firstAnswer: number | undefined;
  const canAnswer = of('probes').length + of('services').length > 0;
  while (canAnswer && firstAnswer === undefined && uptimeSeconds(host) < steadyFrom) {
    if (await Viewpoints.during(host, hasAnswer)) firstAnswer = secondsSinceBoot(host);
    else await host.sleep(PAUSE_MS);
  }
  await host.sleep(Math.max(0, steadyFrom - uptimeSeconds(host)) * 1000);
  return { firstAnswer, settled: runningContainers(host) };
}
