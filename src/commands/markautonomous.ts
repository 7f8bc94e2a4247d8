import { mapInWindow } from '../async.js';
import {
  autonomyAnnotations,
  autonomyOf,
  NODE_DELETED,
  type NodeInfo,
  patchNode,
  unlessGone,
  withRecord,
} from '../cluster/nodes/nodes.js';
import { changeCluster, type Conclusion, type Plan } from '../engine/change-cluster.js';
import type { Cluster, Context } from '../engine/connect.js';
import { gatherFacts } from '../engine/facts.js';
import { requireKnownNodes, selectionOf } from '../engine/nodes/selection.js';
import { Refusal } from '../errors.js';
import type { AutonomyOptions } from '../plan/options.js';
import { chooseRelease } from '../releases/index.js';
import { EDGE_LABEL } from '../releases/keys.js';
import type { Release } from '../releases/release.js';
import { requireSupported } from '../releases/settings.js';
import type { NodeResult } from '../results.js';
import { sample } from '../text.js';
import { edgeRecordOf } from './convert/edge-targets.js';
import { skipped } from './convert/plan-node.js';

const PATCH_WIDTH = 16;

interface AutonomyPlan extends Plan {
  release: Release;
  steps: { node: NodeInfo; autonomy: string; result: NodeResult }[];
}

/** Sets the autonomy of the chosen edge nodes, offline ones too, and leaves the others as they are. */
export function markAutonomous(context: Context, options: AutonomyOptions): Promise<Conclusion> {
  return changeCluster(context, {
    command: 'markautonomous',
    options,
    plan: (cluster) => planAutonomy(cluster, options),
    async execute({ steps, release }, { client, report, signal }) {
      await mapInWindow(steps, PATCH_WIDTH, async ({ node, autonomy, result }) => {
        signal.throwIfAborted();
        const record = edgeRecordOf(node);
        const optedOut = autonomy === 'off' || undefined;
        const patch = { annotations: autonomyAnnotations(autonomy, release) };
        const marks = record ? withRecord({ ...record, autonomy, optedOut }, patch) : patch;
        const isMarked = await unlessGone(patchNode(client, node, marks));
        report.setNode(isMarked ? { ...result, state: 'converted' } : skipped(node.name, NODE_DELETED));
      });
    },
  });
}

async function planAutonomy({ reader, version }: Cluster, options: AutonomyOptions): Promise<AutonomyPlan> {
  const facts = await gatherFacts(reader, options.selector);
  const release = chooseRelease(version.minor, facts.inventory?.settings.release);
  requireSupported(release, { autonomy: options.autonomy });
  requireKnownNodes('--autonomous-nodes', options.autonomousNodes, facts);
  const chosen = facts.nodes.items.filter(selectionOf(options.autonomousNodes, facts));
  const edge = chosen.filter(({ labels }) => labels[EDGE_LABEL] === 'true');
  const notEdge = chosen.filter(({ labels }) => labels[EDGE_LABEL] !== 'true').map(({ name }) => name);
  if (edge.length === 0 || (options.autonomousNodes && notEdge.length > 0)) {
    const message = options.autonomousNodes ? `Not edge nodes: ${sample(notEdge)}` : 'There is no edge node to mark';
    throw new Refusal('NotEdgeNode', message, 'Only edge nodes can be autonomous. Run `yurtctl convert` first.');
  }

  const steps = edge.map((node) => {
    const from = autonomyOf(node);
    const autonomy =
      options.autonomy ?? [from, facts.inventory?.settings.autonomy].find((it) => it && it !== 'off') ?? 'forever';
    const change =
      from === autonomy && (edgeRecordOf(node)?.autonomy ?? autonomy) === autonomy
        ? ({ state: 'unchanged' } as const)
        : { state: 'planned' as const, changes: [{ setting: 'autonomy', from, to: autonomy }] };
    return { node, autonomy, result: { name: node.name, role: 'edge', autonomy, ...change } satisfies NodeResult };
  });
  const planned = steps.filter(({ result }) => result.state === 'planned');
  return {
    forecast: { changes: [], nodes: steps.map(({ result }) => result), objects: [], warnings: [] },
    hasWork: planned.length > 0,
    steps: planned,
    release,
  };
}
