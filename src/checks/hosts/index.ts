import { anySignal, mapConcurrently } from '../../async.js';
import { isAnotherMachine, readRecord } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { reconvert, type Repairable, repairable } from '../../cluster/nodes/repairs.js';
import { containersOf, fullName } from '../../cluster/pods/images.js';
import { lastSeenOn, PODS_PATH } from '../../cluster/pods/pods.js';
import type { Context } from '../../engine/connect.js';
import { byProblem, type CheckResult, type Heading, resultOf } from '../../findings/check.js';
import type { KubeClient, Listing } from '../../kube/client.js';
import { objectPath } from '../../kube/paths.js';
import type { Pod } from '../../kube/types.js';
import { convertTask } from '../../servant/actions.js';
import { parseVerdict } from '../../servant/diagnosis.js';
import { hintFor } from '../../servant/hints.js';
import { withRunConfigMap } from '../../servant/inspection.js';
import { type Inspection, jobName } from '../../servant/job.js';
import { JOBS } from '../../servant/observed.js';
import { Servants } from '../../servant/servants.js';
import type { Settings } from '../../settings/core.js';

/** Which hosts `checkHosts` examines, and how. */
export interface HostInspection {
  nodes: Listing<NodeInfo>;
  targets: readonly NodeInfo[];
  settings: Settings;
  serverMinor: number;
  timeoutMs: number;
  concurrency: number;
}

export const HOSTS = {
  name: 'hosts',
  title: 'the hosts are fit for the hub',
  problem: 'some hosts may not be fit for the hub',
};
const OFFLINE_HOSTS = {
  name: 'offline-hosts',
  title: 'the converted hosts have what a power cut needs',
  problem: 'some hosts may lack what a power cut needs',
};

const OFFLINE_RISKS = ['SiteGap', 'ImagesUnknown', 'ImagesAtRisk', 'NoClockBattery', 'AddressNeedsDhcp'];
const OFFLINE_PROBLEMS = ['SiteServiceDown', 'HubRulesMissing', 'StreamingWatch', 'ImageMissing', ...OFFLINE_RISKS];
const RISKS = ['HostBusy', ...OFFLINE_RISKS];

/** Runs the servant's host checks as Jobs, and removes all that it made. It changes no host, so it needs no lock. */
export function checkHosts(client: KubeClient, context: Context, hosts: HostInspection): Promise<CheckResult[]> {
  const { nodes, targets, serverMinor, timeoutMs } = hosts;
  const options = { serverMinor, timeoutMs, signal: anySignal(context.signal), emit: context.emit };
  context.emit({ type: 'step', message: `Checking ${targets.length} hosts` });
  return withRunConfigMap(client, serverMinor, 'check', (inspection) =>
    Servants.during(client, nodes, { ...options, inspection }, (servants) =>
      examineHosts(client, hosts, { servants, inspection, signal: context.signal }),
    ),
  );
}

async function examineHosts(
  client: KubeClient,
  { targets, settings, concurrency }: HostInspection,
  { servants, inspection, signal }: { servants: Servants; inspection: Inspection; signal: AbortSignal },
): Promise<CheckResult[]> {
  const examine = async (node: NodeInfo): Promise<(Repairable & { name: string })[]> => {
    signal.throwIfAborted();
    const { name } = node;
    const { record } = readRecord(node);
    // A replaced machine is reported by other checks. Here it is examined as an unconverted host.
    const converted = record?.role === 'edge' && !isAnotherMachine(node, record) ? record : undefined;
    const task = convertTask(settings, name, '');
    const env = converted ? { ...task.env, POD_IMAGES: await imagesOn(client, name) } : task.env;
    try {
      const outcome = await servants.run({ ...task, env, action: 'check', image: converted?.image ?? task.image });
      if (outcome.kind === 'succeeded')
        return problemsIn(name, outcome.verdict, converted?.state === 'converted').map((found) => ({ name, ...found }));
      const { reason, message } = outcome.problem;
      return [{ name, reason, message: `the host could not be checked: ${message}`, hint: hintFor(reason, name) }];
    } finally {
      const job = { ...JOBS, name: jobName('check', name, inspection) };
      if (servants.visited.has(name)) await client.delete(objectPath(job), {});
    }
  };

  const problems = (await mapConcurrently(targets, concurrency, examine)).flat();
  signal.throwIfAborted();
  await servants.waitForPodsToGo();
  const resultFor = (heading: Heading, isOffline: boolean): CheckResult => {
    const own = problems.filter(({ reason }) => OFFLINE_PROBLEMS.includes(reason) === isOffline);
    return resultOf(
      'Hosts',
      heading,
      byProblem(own, (reason) => (RISKS.includes(reason) ? 'warning' : 'error')),
    );
  };
  const amount = `(${targets.length} checked)`;
  const hasConverted = targets.some((node) => readRecord(node).record?.role === 'edge');
  return [
    resultFor({ name: 'hosts', title: `${HOSTS.title} ${amount}`, problem: `${HOSTS.problem} ${amount}` }, false),
    ...(hasConverted ? [resultFor(OFFLINE_HOSTS, true)] : []),
  ];
}

/** Returns the running pods' images as the runtime names them, one per line. Other pods may still be pulling. */
async function imagesOn(client: KubeClient, node: string): Promise<string> {
  const ofPod = (pod: Pod): string[] =>
    pod.status?.phase === 'Running' ? containersOf(pod).map(({ image = '' }) => fullName(image)) : [];
  const { items } = await client.list(PODS_PATH, lastSeenOn(node), ofPod);
  return [...new Set(items.flat())].join('\n');
}

function problemsIn(node: string, verdict: string, shouldBeOnHub: boolean): Repairable[] {
  const toConvertAgain = (reason: string, message: string): Repairable =>
    repairable(node, { reason, message }, 'Convert it again:', reconvert);
  const problems = [...verdict.matchAll(/^problem=(\w+) (.*)$/gm)].map(([, reason = '', message = '']) =>
    ['DropInDrifted', 'SiteServiceDown'].includes(reason)
      ? toConvertAgain(reason, message)
      : { reason, message, hint: hintFor(reason, node) },
  );
  const path = parseVerdict(verdict).get('path');
  if (path === undefined)
    return [{ reason: 'NoVerdict', message: 'its Job ended with no report', hint: hintFor('NoVerdict', node) }];
  if (!shouldBeOnHub || path !== 'direct') return problems;
  return [
    toConvertAgain('OffHub', 'the kubelet has left its hub, or the host was reverted on site or replaced'),
    ...problems,
  ];
}
