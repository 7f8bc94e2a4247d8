import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { waitFor } from '../support/wait.js';
import { timed } from './measure.js';
import { atMost, note } from './scoreboard.js';

/** Each step, by the line of the servant's log that ends it. */
const STEPS: [string, RegExp][] = [
  ['pod created and started, host checked', /installing hub-/],
  ['hub copied', /starting hub-/],
  ['hub ready', /switching the kubelet/],
  ['kubelet restarted, and has reported', /the kubelet has reported/],
  ['two echoes, and confirmed', / confirmed/],
];

/** As the servant does, it gives the Ready condition a message that the kubelet must overwrite. */
async function restartKubelet({ rig }: EdgeCluster): Promise<number> {
  const [[host], message] = [rig.workers, 'restarting'];
  const patch = JSON.stringify({ status: { conditions: [{ type: 'Ready', message }] } });
  const { seconds } = await timed(async () => {
    await host.sh('systemctl stop kubelet');
    await rig.kubectl('patch', 'node', host.name, '--subresource=status', '-p', patch);
    await host.sh('systemctl start kubelet');
    await waitFor('the kubelet to report', async () => {
      const { status } = await rig.getJson(`/api/v1/nodes/${host.name}`);
      return status.conditions.some((it) => it.type === 'Ready' && it.status === 'True' && it.message !== message);
    });
  });
  return seconds;
}

export async function benchRealNode(): Promise<void> {
  const cluster = await EdgeCluster.start(['edge-1']);
  try {
    const [host] = cluster.rig.workers;
    const bare = await restartKubelet(cluster);
    // The log goes with its pod, so it is given a second name.
    const keepLog = () => host.sh('ln /var/log/pods/*servant-convert*/servant/0.log /var/log/servant.log');
    await Promise.all([cluster.run('convert'), waitFor("the servant's log", keepLog)]);
    const lines = (await host.sh('cat /var/log/servant.log')).split('\n');
    const creation = (await cluster.rig.auditEvents()).find(
      ({ verb, objectRef, requestURI }) =>
        verb === 'create' && objectRef?.resource === 'jobs' && !requestURI.includes('dryRun'),
    )!;

    note('hub', HUB_UNDER_TEST);
    const times = [
      Date.parse(creation.requestReceivedTimestamp),
      ...STEPS.map(([, pattern]) => Date.parse(lines.find((line) => pattern.test(line))!.split(' ')[0])),
    ];
    for (const [index, [step]] of STEPS.entries()) note(`${step}, seconds`, (times[index + 1] - times[index]) / 1000);
    note('a bare kubelet restart to Ready, seconds', bare);
    atMost('from Job created to confirmed, seconds', (times.at(-1)! - times[0]) / 1000, Math.max(8, 3 * bare));
  } finally {
    await cluster.stop();
  }
}
