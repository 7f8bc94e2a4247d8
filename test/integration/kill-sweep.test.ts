import { beforeAll, expect, test } from '@jest/globals';
import { withoutPods } from '../support/api-snapshot.js';
import type { Json } from '../support/control-plane/index.js';
import type { ProxiedRequest } from '../support/fault-proxy/index.js';
import { LOCK, useFaultRig } from '../support/fault-proxy/rig.js';
import { JOBS, POOL, RECORD } from '../support/fleet.js';
import type { ServantRun, Verdict } from '../support/simulation/index.js';
import { sampleOf } from '../support/sweep.js';
import { waitFor } from '../support/wait.js';
import { podSpec, workload } from '../support/workloads.js';
import { succeeded } from '../support/yurtctl.js';

// One edge node with a label to restore, a token to make and a pod to restart takes a run through each kind of write.
const COMMANDS = {
  convert: ['convert', '--bootstrap-mode=token', '--no-confine-nodes', '--volume-guard'],
  revert: ['revert'],
};
type Command = keyof typeof COMMANDS;
const ACCOUNT_TOKEN = 'kubernetes.io/service-account-token';
const WEBHOOK = 'yurtctl-volume-guard';
const POINTS_IN_CI = 3;
const WHOLE_SWEEP_MS = 90 * 60_000;

const rig = useFaultRig([
  { name: 'cp', controlPlane: true },
  { name: 'a', labels: { [POOL]: 'before' } },
]);

/** When the simulated host changed sides, in Unix seconds. After an odd number of switches it is on its hub. */
const switches: number[] = [];
const isOnHubAt = (time: number) => switches.filter((at) => at <= time).length % 2 === 1;
let hostLock: Promise<unknown> = Promise.resolve();

function servant({ action }: ServantRun): Promise<Verdict> {
  const verdict = hostLock.then(async () => {
    if (isOnHubAt(Infinity) !== (action === 'convert')) {
      // Pods' start times have whole seconds, so a switch begins one.
      const second = Math.floor(Date.now() / 1000) + 1;
      await waitFor('the next second', () => Date.now() >= second * 1000);
      switches.push(second);
    }
    return { exitCode: 0, message: `switchedAt=${switches.at(-1) ?? 0}\n` };
  });
  hostLock = verdict;
  return verdict;
}

/** The API objects, the host, and whether its pod started on the same side as the host now is. */
async function state() {
  const [pod] = await rig.fleet.readyPods('proxy', 1);
  await waitFor('the pods of deleted Jobs to go', async () => {
    const { items } = await rig.fleet.api.get('/api/v1/pods?labelSelector=job-name');
    return items.length === 0 || (await rig.fleet.jobNames()).length > 0;
  });
  return {
    hostIsOnHub: isOnHubAt(Infinity),
    podIsOnHub: isOnHubAt(Date.parse(pod.status.startTime) / 1000),
    objects: withoutPods(await rig.fleet.snapshot(), ['kube-system/proxy']),
  };
}

/** Leaves out what differs between any two conversions: identities, credentials, addresses and times. */
function comparable({ objects, ...host }: Json): Json {
  const lasting = Object.entries<Json>(objects).filter(
    // Before 1.24 each ServiceAccount is given a Secret with a random name.
    ([key, { type }]) => !/^(pods|endpoints|endpointslices|ipaddresses)\//.test(key) && type !== ACCOUNT_TOKEN,
  );
  const { data = {} } = objects[`secrets/kube-system/${WEBHOOK}`] ?? {};
  const text = JSON.stringify(Object.fromEntries(lasting), function (this: Json, key, value) {
    // A hook that trusted any other certificate than the Secret's would still show.
    if (Object.values(data).includes(value)) return "the webhook's own";
    if (key === 'metadata' && (this.data === data || this.webhooks?.[0].name.includes('volume-guard')))
      return undefined;
    if (['uid', 'clusterIP', 'clusterIPs', 'secrets'].includes(key)) return undefined;
    return key === RECORD
      ? { ...JSON.parse(value), since: undefined, certifiedAt: 'certifiedAt' in JSON.parse(value) }
      : value;
  });
  return { ...host, objects: JSON.parse(text) };
}

// The lock's renewals come by the clock, so they have no place in the order.
const isPoint = ({ isWrite, method, path }: ProxiedRequest) => isWrite && !(method === 'PATCH' && path === LOCK);
// A lock that was expired by hand is taken with a PATCH, so only a run from a clean start is counted.
const points = () => rig.proxy.requests.filter(isPoint);

async function complete(command: Command): Promise<number> {
  rig.proxy.reset();
  succeeded(await rig.launch(...COMMANDS[command]).result());
  return points().length;
}

/** The first `count` writes land and no later one does. The process never hears of the last. */
async function killAfter(count: number, command: Command): Promise<string> {
  rig.proxy.reset();
  rig.proxy.rule = (request) => {
    const place = points().indexOf(request) + 1;
    return place > count ? 'hang' : place === count && 'withhold-reply';
  };
  const run = rig.launch(...COMMANDS[command]);
  const landed = () => points().filter(({ status }) => status !== undefined);
  await run.until(`write ${count} of ${command}`, () => landed().length === count);
  run.child.kill('SIGKILL');
  expect((await run.ended()).code).toBe(137);
  const { method, path } = landed().at(-1)!;
  await rig.expireLock();
  return `${command} killed after write ${count}, ${method} ${path}`;
}

const jobsEnd = () =>
  waitFor('the Jobs to end', async () =>
    (await rig.fleet.api.get(JOBS)).items.every((job: Json) => job.status.succeeded),
  );

beforeAll(async () => {
  // Only a pod on the host's network can use a private hub, and so is restarted by revert.
  const spec = podSpec('example.test/proxy', { hostNetwork: true });
  await rig.fleet.create(workload('DaemonSet', 'proxy', spec, 'kube-system'));
  rig.fleet.sim.onServant(servant);
});

test(
  'after kill -9 at any write, a rerun ends as an undisturbed run does, and revert restores the start',
  async () => {
    const start = await state();
    const convertWrites = await complete('convert');
    const converted = comparable(await state());
    const revertWrites = await complete('revert');
    expect([converted.hostIsOnHub, converted.podIsOnHub]).toEqual([true, true]);
    expect(await state()).toEqual(start);
    process.stderr.write(`convert makes ${convertWrites} writes, and revert ${revertWrites}\n`);

    const counts = Array.from({ length: Math.max(convertWrites, revertWrites) }, (_, index) => index + 1);
    for (const count of sampleOf(counts, POINTS_IN_CI)) {
      let after = await killAfter(Math.min(count, convertWrites), 'convert');
      await jobsEnd();
      await complete('revert');
      expect({ after, ...(await state()) }).toEqual({ after, ...start });

      after = await killAfter(Math.min(count, convertWrites), 'convert');
      await complete('convert');
      expect({ after, ...comparable(await state()) }).toEqual({ after, ...converted });

      after = await killAfter(Math.min(count, revertWrites), 'revert');
      await complete('revert');
      expect({ after, ...(await state()) }).toEqual({ after, ...start });
      if (process.env.YURTCTL_SWEEP) process.stderr.write(`Write ${count} of ${counts.length} holds\n`);
    }
  },
  WHOLE_SWEEP_MS,
);
