import { groupBy } from '../../collections.js';
import { missingFeatureOf } from '../../components/site-features.js';
import { type Check, type Finding, findingForNodes } from '../../findings/check.js';
import { CACHE_FAULT } from '../../releases/keys.js';
import { shortList } from '../../text.js';
import type { EdgeWorkload } from '../edge-workloads.js';
import type { FleetCheckInput } from '../input.js';
import { cronJobsCheck } from './cron-jobs.js';
import { servicesCheck } from './services.js';

const addresses: Check<FleetCheckInput> = {
  name: 'offline-addresses',
  title: 'pods would keep their addresses through a power cut',
  problem: 'pods would get new addresses after a power cut',
  test: (input) =>
    missingFeatureOf(input, 'keepPodIps', {
      harm: 'Services lead to dead addresses after an offline reboot, as pods lose theirs',
    }),
};

/** Returns one finding for each of the workloads, which lists the nodes of all its pods. */
function findingsFor(
  workloads: readonly EdgeWorkload[],
  describe: (name: string, workload: EdgeWorkload) => Parameters<typeof findingForNodes>[1],
): (Finding | undefined)[] {
  return groupBy(workloads, ({ namespace, name }) => `${namespace}/${name}`).map(([workload, same]) =>
    findingForNodes(
      [...new Set(same.flatMap(({ nodes }) => [...nodes]))].map((name) => ({ name })),
      describe(workload, same[0]),
    ),
  );
}

const pulls: Check<FleetCheckInput> = {
  name: 'offline-pulls',
  title: 'no pod needs its registry to start',
  problem: 'some pods need their registry to start',
  async test({ pods }) {
    const pulling = (await pods).workloads.filter(({ pullsAlways }) => pullsAlways);
    return findingsFor(pulling, (name) => ({
      severity: 'error',
      message: `${name} has imagePullPolicy Always, so it cannot start without its registry`,
      remedy: 'Set imagePullPolicy to IfNotPresent. Always is the default for an image tagged latest, or not at all.',
    }));
  },
};

const tokens: Check<FleetCheckInput> = {
  name: 'offline-tokens',
  title: 'no pod asks for a token that another program verifies',
  problem: "some pods' tokens would be refused offline",
  async test({ pods }) {
    const asking = (await pods).workloads.filter(({ audiences }) => audiences.length > 0);
    return findingsFor(asking, (name, { audiences }) => ({
      severity: 'warning',
      message: `${name} has a token for ${shortList(audiences)}, which cannot be renewed offline, and is a placeholder after an offline boot`,
      remedy: 'If a program at the site verifies that token, give the pod a credential in a Secret instead.',
    }));
  },
};

const cache: Check<FleetCheckInput> = {
  name: 'offline-cache',
  title: 'every hub can write its cache',
  problem: 'some hubs cannot write their cache',
  test: ({ edgeNodes }) =>
    findingForNodes(
      edgeNodes.filter(({ hasCacheFault, annotations }) => hasCacheFault || CACHE_FAULT in annotations),
      {
        severity: 'error',
        message: 'the hub cannot keep its cache, so pods may be missing after an offline reboot',
        remedy: `The annotation ${CACHE_FAULT} or the condition Autonomy has the cause, most often a full or read-only disk:`,
      },
      (names) => `kubectl describe node ${names.join(' ')}`,
    ),
};

export const OFFLINE_CHECKS = [addresses, servicesCheck, pulls, tokens, cache, cronJobsCheck];
