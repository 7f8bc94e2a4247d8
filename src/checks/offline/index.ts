import { groupBy } from '../../collections.js';
import { missingFeatureOf } from '../../components/site-features.js';
import { type Check, findingForNodes } from '../../findings/check.js';
import { CACHE_FAULT } from '../../releases/keys.js';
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

const pulls: Check<FleetCheckInput> = {
  name: 'offline-pulls',
  title: 'no pod needs its registry to start',
  problem: 'some pods need their registry to start',
  async test({ pods }) {
    const pulling = (await pods).workloads.filter(({ pullsAlways }) => pullsAlways);
    return groupBy(pulling, ({ namespace, name }) => `${namespace}/${name}`).map(([workload, same]) =>
      findingForNodes(
        [...new Set(same.flatMap(({ nodes }) => [...nodes]))].map((name) => ({ name })),
        {
          severity: 'error',
          message: `${workload} has imagePullPolicy Always, so it cannot start without its registry`,
          remedy:
            'Set imagePullPolicy to IfNotPresent. Always is the default for an image tagged latest, or not at all.',
        },
      ),
    );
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

export const OFFLINE_CHECKS = [addresses, servicesCheck, pulls, cache, cronJobsCheck];
