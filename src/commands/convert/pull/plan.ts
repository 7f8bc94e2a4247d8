import type { NodeInfo } from '../../../cluster/nodes/nodes.js';
import { isWrite } from '../../../cluster/objects/steps.js';
import { WORKLOADS } from '../../../components/index.js';
import { OUTSIDE_WINDOW } from '../../../engine/nodes/obstacles.js';
import type { RolloutItem } from '../../../engine/nodes/rollout.js';
import type { DaemonSet, Deployment } from '../../../kube/types.js';
import type { NodeResult } from '../../../results.js';
import { type Task, taskOf } from '../../../servant/actions.js';
import { siteOf } from '../edge-targets.js';
import type { ConvertObservation } from '../observe.js';
import type { ConvertOptions } from '../options.js';
import type { ConvertPlan } from '../plan.js';

const DO_NOTHING = ['/bin/sh', '-c', ':'];

export interface PullingPlan extends ConvertPlan {
  pulls: (RolloutItem & { task: Task })[];
  /** The images of the components that are to be made or changed in the cloud. */
  cloudPull?: Task;
}

/** A download disturbs no workload, so it keeps to no window: the images are then there when that opens. */
export function withPulls(
  plan: ConvertPlan,
  { targets, cloud }: ConvertObservation,
  { prePull = 'off', course }: ConvertOptions,
): PullingPlan {
  if (prePull === 'off') return { ...plan, pulls: [] };
  const isDue = ({ state, reason }: NodeResult): boolean => state === 'planned' || reason === OUTSIDE_WINDOW;
  const due = new Set(plan.forecast.nodes.filter(isDue).map(({ name }) => name));
  const pull = imagesOfAgents(plan, plan.inventory.settings.imagePullSecret);
  const pulls = targets
    .filter(({ node, needsServant }) => needsServant && due.has(node.name) && !course?.pulled.has(node.name))
    .map((target) => ({
      node: target.node,
      site: siteOf(target),
      task: { ...taskOf('pull', target.node.name, target.settings), pull },
    }));
  const cloudPull = pullOfDeployments(plan, cloud);
  if (prePull === 'first') return { ...plan, pulls, cloudPull, hasWork: plan.hasWork || pulls.length > 0 };

  const pulling = new Set(pulls.map(({ node }) => node.name));
  const nodes = plan.forecast.nodes.map((result): NodeResult => {
    const { name, role, pool } = result;
    if (pulling.has(name)) return { name, role, pool, state: 'planned', message: 'pull the images' };
    return isDue(result) ? { name, role, pool, state: 'unchanged' } : result;
  });
  return {
    ...plan,
    pulls,
    cloudPull,
    hasWork: pulls.length > 0,
    forecast: { ...plan.forecast, changes: [], objects: [], nodes },
  };
}

function pullOfDeployments(
  { applies, inventory: { settings } }: ConvertPlan,
  cloud: readonly NodeInfo[],
): Task | undefined {
  const node = cloud.find(({ ready, os }) => ready && os === 'linux');
  const containers = applies
    .filter((step) => step.ref.kind === 'Deployment' && isWrite(step))
    .flatMap(({ desired }) => (desired as Deployment | undefined)?.spec?.template.spec?.containers ?? []);
  const [image, ...others] = new Set(containers.flatMap((container) => container.image ?? []));
  if (!node || image === undefined) return undefined;
  const secrets = settings.imagePullSecret ? [{ name: settings.imagePullSecret }] : [];
  const pull = { others: others.map((other) => ({ image: other, command: DO_NOTHING })), secrets };
  return { ...taskOf('pull', node.name, settings), image, pull };
}

function imagesOfAgents({ applies }: ConvertPlan, ownSecret: string): Task['pull'] {
  const agents = applies.flatMap(({ ref, desired }) => {
    const workload = WORKLOADS.find(({ name, on }) => on === 'edge' && name === ref.name && ref.kind === 'DaemonSet');
    const pod = workload && (desired as DaemonSet | undefined)?.spec?.template.spec;
    return workload && pod ? [{ ...pod, args: workload.idleArgs }] : [];
  });
  const secrets = [
    ownSecret,
    ...agents.flatMap(({ imagePullSecrets = [] }) => imagePullSecrets.map(({ name }) => name)),
  ];
  return {
    others: agents.flatMap(({ containers, args }) =>
      containers.map(({ image = '' }) => ({ image, ...(args ? { args } : { command: DO_NOTHING }) })),
    ),
    secrets: [...new Set(secrets)].flatMap((name) => (name ? [{ name }] : [])),
  };
}
