import { nodesMatching } from '../../cluster/pods/placement.js';
import { slimPod } from '../../cluster/pods/pods.js';
import { type Check, findingForNodes } from '../../findings/check.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { CronJob } from '../../kube/types.js';
import type { FleetCheckInput } from '../input.js';

export const cronJobsCheck: Check<FleetCheckInput> = {
  name: 'offline-cronjobs',
  title: 'no site depends on a CronJob',
  problem: 'some sites have CronJobs, which do not run offline',
  async test({ reader, allNodes, poolOf, edgeNodes, pods }) {
    const ifActive = (cronJob: CronJob): CronJob | undefined => (cronJob.spec?.suspend ? undefined : cronJob);
    // Before Kubernetes 1.21 there is no such path, and a viewer's role may not allow it.
    const listed = (await unlessStatus(reader.list('/apis/batch/v1/cronjobs', {}, ifActive), 403, 404))?.items;
    const seen = (await pods).cronJobs;
    const byName = new Map(allNodes.map((node) => [node.name, node]));
    const placed = (listed ?? []).map(({ metadata, spec }): [string, ReadonlySet<string>] => {
      const [name, template] = [`${metadata.namespace ?? ''}/${metadata.name}`, spec?.jobTemplate.spec?.template.spec];
      const pod = slimPod({ metadata, spec: template });
      const isPlaced = pod.node !== '' || pod.nodeSelector !== undefined || pod.nodeAffinity !== undefined;
      const candidates = pod.node === '' ? allNodes : [byName.get(pod.node) ?? []].flat();
      const hosts = isPlaced ? nodesMatching(pod, candidates).map((node) => node.name) : [];
      // A CronJob that could also run in the cloud belongs to no site.
      return [name, new Set(hosts.every((host) => poolOf.has(host)) ? hosts : [])];
    });
    const selected = new Set(edgeNodes.map(({ name }) => name));
    return (listed ? placed : [...seen]).map(([name, hosts]) =>
      findingForNodes(
        [...hosts].filter((host) => selected.has(host)).map((host) => ({ name: host })),
        {
          severity: 'warning',
          message: `CronJob ${name} needs the control plane to start, so it does not run offline`,
          remedy: 'If the site needs it in an outage, run it as a DaemonSet or Deployment that keeps its own schedule.',
        },
      ),
    );
  },
};
