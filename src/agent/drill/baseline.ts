import { mapConcurrently } from '../../async.js';
import type { Container } from './containers.js';
import type { DrilledHost } from './host.js';
import { parseTrial, passes, type Trial, TRIALS_AT_ONCE } from './trials.js';
import { AS_HOST, Viewpoints } from './viewpoints.js';

/** A trial and the pod to run it from. Without `viewpoint` it failed even online, and says nothing of an outage. */
export type PlacedTrial = Trial & { viewpoint?: string };

/** What ran and what worked before the cut. */
export interface Baseline {
  /** The pods that must keep running through the drill. */
  pods: string[];
  containers: readonly Container[];
  /** The addresses of each pod that backs a Service. */
  addresses: Record<string, string>;
  trials: PlacedTrial[];
}

/** `env` is the drill Job's: PODS, SERVING, VIEWPOINTS and TRIALS, each with one item to a line. */
export function takeBaseline(host: DrilledHost, env: Readonly<Record<string, string | undefined>>): Promise<Baseline> {
  const lines = (name: string): string[] => (env[name] ?? '').split('\n').filter(Boolean);
  const candidates = lines('VIEWPOINTS').length > 0 ? lines('VIEWPOINTS') : [AS_HOST];
  return Viewpoints.during(host, async (viewpoints) => {
    const addresses: Baseline['addresses'] = {};
    for (const pod of lines('SERVING')) {
      const found = await viewpoints.addressesOf(pod);
      if (found) addresses[pod] = found;
    }
    // A NetworkPolicy may stop some pods, so each trial gets the first pod from which it passes.
    const place = async (trial: Trial): Promise<PlacedTrial> => {
      for (const viewpoint of candidates)
        if (await passes(trial, viewpoint, viewpoints)) return { ...trial, viewpoint };
      return trial;
    };
    const trials = await mapConcurrently(lines('TRIALS').map(parseTrial), TRIALS_AT_ONCE, place);
    return { pods: lines('PODS'), containers: viewpoints.containers, addresses, trials };
  });
}

/** Why a cut would prove nothing, as the servant's reason and message. */
export function whyNotToCut({ containers, trials }: Baseline): string | undefined {
  if (containers.length === 0) return 'PodsUnseen no running container has a link in /var/log/containers';
  const dead = trials.filter((trial) => trial.link === 'probes').find(({ viewpoint }) => !viewpoint);
  return dead && `ProbeFails ${dead.url} does not answer a pod even online, so this host was not cut`;
}
