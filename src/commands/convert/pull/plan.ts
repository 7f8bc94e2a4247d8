import { WORKLOADS } from '../../../components/index.js';
import { OUTSIDE_WINDOW } from '../../../engine/nodes/obstacles.js';
import type { RolloutItem } from '../../../engine/nodes/rollout.js';
import type { DaemonSet } from '../../../kube/types.js';
import type { NodeResult } from '../../../results.js';
import { type Task, taskOf } from '../../../servant/actions.js';
import { siteOf } from '../edge-targets.js';
import type { ConvertObservation } from '../observe.js';
import type { ConvertOptions } from '../options.js';
import type { ConvertPlan } from '../plan.js';

export interface PullingPlan extends ConvertPlan {
  pulls: (RolloutItem & { task: Task })[];
}

/** A download disturbs no workload, so it keeps to no window: the images are then there when that opens. */
export function withPulls(
  plan: ConvertPlan,
  { targets }: ConvertObservation,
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
  if (prePull === 'first') return { ...plan, pulls, hasWork: plan.hasWork || pulls.length > 0 };

  const pulling = new Set(pulls.map(({ node }) => node.name));
  const nodes = plan.forecast.nodes.map((result): NodeResult => {
    const { name, role, pool } = result;
    if (pulling.has(name)) return { name, role, pool, state: 'planned', message: 'pull the images' };
    return isDue(result) ? { name, role, pool, state: 'unchanged' } : result;
  });
  return { ...plan, pulls, hasWork: pulls.length > 0, forecast: { ...plan.forecast, changes: [], objects: [], nodes } };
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
      containers.map(({ image = '' }) => ({ image, ...(args ? { args } : { command: ['/bin/sh', '-c', ':'] }) })),
    ),
    secrets: [...new Set(secrets)].flatMap((name) => (name ? [{ name }] : [])),
  };
}
