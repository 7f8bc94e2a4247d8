import { nodesBehindHubs } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { whyNotReady } from '../../cluster/objects/readiness.js';
import { isWrite, type ObjectStep } from '../../cluster/objects/steps.js';
import { WORKLOADS } from '../../components/index.js';
import { OUTSIDE_WINDOW } from '../../engine/nodes/skip-reasons.js';
import type { RolloutItem } from '../../engine/pace/rollout-item.js';
import type { DaemonSet, Deployment, Manifest } from '../../kube/types.js';
import { predatesAgent } from '../../migrations.js';
import type { NodeResult } from '../../results.js';
import { type Task, taskOf } from '../../servant/actions.js';
import { NODEJS_CONTAINER } from '../../servant/observed.js';
import type { Settings } from '../../settings/core.js';
import { agentImageOf } from '../../settings/site.js';
import type { ConvertObservation } from '../observe.js';
import type { ConvertOptions } from '../options.js';
import type { ConvertPlan } from '../plan.js';
import { type EdgeTarget, siteOf } from '../targets/edge-targets.js';

const DO_NOTHING = ['/bin/sh', '-c', ':'];

export interface PullingPlan extends ConvertPlan {
  pulls: (RolloutItem & { task: Task })[];
  /** Test pulls of the components' new images, each on one node, before anything is changed. */
  testPulls: Task[];
}

/** Adds the image pulls to a plan. A pull disturbs no workload, so it ignores windows and is done before one opens. */
export function withPulls(
  plan: ConvertPlan,
  { targets, cloud, found }: ConvertObservation,
  { prePull = 'off', rolloutState }: ConvertOptions,
): PullingPlan {
  if (prePull === 'off')
    return { ...plan, pulls: [], testPulls: found ? trialsOfNewImages(plan, found.settings, cloud, targets) : [] };
  const isDue = ({ state, reason }: NodeResult): boolean => state === 'planned' || reason === OUTSIDE_WINDOW;
  const due = new Set(plan.planSummary.nodes.filter(isDue).map(({ name }) => name));
  const { imagePullSecret } = plan.inventory.settings;
  const pulls = targets
    .filter(({ node, needsServant }) => needsServant && due.has(node.name) && !rolloutState?.pulled.has(node.name))
    .map((target) => ({
      node: target.node,
      site: siteOf(target),
      config: target.hash,
      task: {
        ...taskOf('pull', target.node.name, target.settings),
        pull: imagesOfAgents(plan.applies, imagePullSecret, agentImageOf(target.settings)),
      },
    }));
  const testPulls = pullOfDeployments(plan.applies.filter(isWrite), plan.inventory.settings, cloud);
  if (prePull === 'first') return { ...plan, pulls, testPulls, hasWork: plan.hasWork || pulls.length > 0 };

  const pulling = new Set(pulls.map(({ node }) => node.name));
  const nodes = plan.planSummary.nodes.map((result): NodeResult => {
    const { name, role, pool } = result;
    if (pulling.has(name)) return { name, role, pool, state: 'planned', message: 'pull the images' };
    return isDue(result) ? { name, role, pool, state: 'unchanged' } : result;
  });
  return {
    ...plan,
    pulls,
    testPulls,
    hasWork: pulls.length > 0,
    planSummary: { ...plan.planSummary, changes: [], objects: [], nodes },
  };
}

const imagesOf = (workload: Manifest | undefined): string[] =>
  (workload as Deployment | undefined)?.spec?.template.spec?.containers.flatMap(({ image }) => image ?? []) ?? [];

/** A converted fleet has working components to lose, so an image that none of them runs yet is test-pulled first. */
function trialsOfNewImages(
  { applies, facts, toConvert, inventory: { settings } }: ConvertPlan,
  recorded: Settings,
  cloud: readonly NodeInfo[],
  targets: readonly EdgeTarget[],
): Task[] {
  const withNewImage = (kind: string): ObjectStep[] => {
    const steps = applies.filter(({ ref }) => ref.kind === kind);
    const running = steps.flatMap(({ live }) => (live && whyNotReady(live) === undefined ? imagesOf(live) : []));
    return steps.filter((step) => isWrite(step) && imagesOf(step.desired).some((image) => !running.includes(image)));
  };
  const nodejs = agentImageOf(settings);
  const hasRun =
    nodejs === agentImageOf(recorded) &&
    nodesBehindHubs(facts.nodes.items).some(({ record }) => !predatesAgent(record));
  const isNew = toConvert.length > 0 && !hasRun;
  const pull = imagesOfAgents(withNewImage('DaemonSet'), settings.imagePullSecret, isNew ? nodejs : undefined);
  const [edge] = nodesBehindHubs(targets.map(({ node }) => node)).filter(({ ready }) => ready);
  return [
    ...pullOfDeployments(withNewImage('Deployment'), settings, cloud),
    ...(edge && pull?.others[0] ? [{ ...taskOf('pull', edge.name, settings), image: edge.record.image, pull }] : []),
  ];
}

function pullOfDeployments(steps: readonly ObjectStep[], settings: Settings, cloud: readonly NodeInfo[]): Task[] {
  const node = cloud.find(({ ready, os }) => ready && os === 'linux');
  const deployments = steps.filter(({ ref }) => ref.kind === 'Deployment');
  const [image, ...others] = new Set(deployments.flatMap(({ desired }) => imagesOf(desired)));
  if (!node || image === undefined) return [];
  const secrets = settings.imagePullSecret ? [{ name: settings.imagePullSecret }] : [];
  const pull = { others: others.map((other) => ({ image: other, command: DO_NOTHING })), secrets };
  return [{ ...taskOf('pull', node.name, settings), image, pull }];
}

/** The images of the edge DaemonSets, and the site agent's Node.js image. */
function imagesOfAgents(steps: readonly ObjectStep[], ownSecret: string, nodejs: string | undefined): Task['pull'] {
  const agents = steps.flatMap(({ ref, desired }) => {
    const workload = WORKLOADS.find(({ name, on }) => on === 'edge' && name === ref.name && ref.kind === 'DaemonSet');
    const pod = workload && (desired as DaemonSet | undefined)?.spec?.template.spec;
    return workload && pod ? [{ ...pod, args: workload.idleArgs }] : [];
  });
  const secrets = [
    ownSecret,
    ...agents.flatMap(({ imagePullSecrets = [] }) => imagePullSecrets.map(({ name }) => name)),
  ];
  return {
    others: [
      ...agents.flatMap(({ containers, args }) =>
        containers.map(({ image = '' }) => ({ image, ...(args ? { args } : { command: DO_NOTHING }) })),
      ),
      ...(nodejs === undefined ? [] : [{ name: NODEJS_CONTAINER, image: nodejs, command: ['node', '--version'] }]),
    ],
    secrets: [...new Set(secrets)].flatMap((name) => (name ? [{ name }] : [])),
  };
}
