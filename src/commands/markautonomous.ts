import { mapConcurrently } from '../async.js';
import type { Command } from '../cli/command.js';
import { showChange } from '../cli/context.js';
import { edgeRecordOf } from '../cluster/nodes/conversion.js';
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
import type { Context } from '../engine/connect.js';
import { type Facts, gatherFacts } from '../engine/facts.js';
import { skipped } from '../engine/nodes/node-rollout.js';
import { apartFromHeld } from '../engine/nodes/on-hubs.js';
import { requireKnownNodes, selectedIn, selectionOf, warnOfHolds } from '../engine/nodes/selection.js';
import { nodeList, NODES_GO_IN_FLAGS, PLAN_FLAGS, SELECTION_FLAGS } from '../engine/options.js';
import { requireSupported } from '../engine/settings.js';
import { Refusal } from '../errors.js';
import type { Values } from '../flags/flag.js';
import type { ServerVersion } from '../kube/version.js';
import { chooseRelease } from '../releases/index.js';
import { EDGE_LABEL } from '../releases/keys.js';
import type { Release } from '../releases/release.js';
import type { NodeResult } from '../results.js';
import { NODE_SETTINGS } from '../settings/nodes.js';
import { shortList } from '../text.js';

const PATCH_WIDTH = 16;

const FLAGS = {
  autonomousNodes: nodeList('autonomous-nodes', 'Nodes to mark', { alias: 'a', shownDefault: 'all edge nodes' }),
  ...SELECTION_FLAGS,
  edgeNodes: { ...SELECTION_FLAGS.edgeNodes, shownDefault: undefined },
  autonomy: {
    ...NODE_SETTINGS.autonomy,
    describe: 'How long their pods survive disconnection: a duration, forever or off',
    shownDefault: 'as recorded, or forever',
  },
  ...PLAN_FLAGS,
};
type AutonomyOptions = Values<typeof FLAGS>;

export const markAutonomousCommand: Command = {
  name: 'markautonomous',
  summary: 'Set how long the pods of edge nodes survive disconnection',
  groups: { Options: FLAGS },
  examples: [
    ['', 'Make every edge node autonomous'],
    ['-a shop-17,shop-18 --autonomy-duration 72h', 'Evict their pods after three days offline'],
    ['-l tier=lab --autonomy-duration off', 'Evict as plain Kubernetes does'],
  ],
  strayHint: NODES_GO_IN_FLAGS,
  run: (call) => showChange(call, (context) => markAutonomous(context, call.args.readAll(FLAGS))),
};

interface AutonomyPlan extends Plan {
  release: Release;
  /** Whether a fleet file has been applied. The change is then recorded, so that the file does not undo it. */
  hasFile: boolean;
  steps: { node: NodeInfo; autonomy: string; result: NodeResult }[];
}

/** Sets the autonomy of the chosen edge nodes, offline ones too, and leaves the others as they are. */
function markAutonomous(context: Context, options: AutonomyOptions): Promise<Conclusion> {
  return changeCluster(context, {
    command: 'markautonomous',
    options,
    observe: async ({ reader, version }) => ({ facts: await gatherFacts(reader, options), version }),
    plan: ({ facts, version }) => planAutonomy(facts, version, options),
    async apply({ steps, release, hasFile }, { client, report, signal }) {
      await mapConcurrently(steps, PATCH_WIDTH, async ({ node, autonomy, result }) => {
        signal.throwIfAborted();
        const record = edgeRecordOf(node);
        const optedOut = autonomy === 'off' || undefined;
        const overruled = hasFile ? { autonomy: autonomyOf(node), ...record?.overruled } : record?.overruled;
        const patch = { annotations: autonomyAnnotations(autonomy, release) };
        const marks = record ? withRecord({ ...record, autonomy, optedOut, overruled }, patch) : patch;
        const isMarked = await unlessGone(patchNode(client, node, marks));
        report.setNode(isMarked ? { ...result, state: 'converted' } : skipped(node.name, NODE_DELETED));
      });
    },
  });
}

function planAutonomy(facts: Facts, version: ServerVersion, options: AutonomyOptions): AutonomyPlan {
  const release = chooseRelease(version.minor, facts.inventory?.settings.release);
  requireSupported(release, { autonomy: options.autonomy });
  requireKnownNodes('--autonomous-nodes', options.autonomousNodes, facts);
  const chosen = selectedIn(facts, options).filter(selectionOf(options.autonomousNodes, facts));
  const named = options.autonomousNodes ?? options.edgeNodes;
  const edge = chosen.filter(({ labels }) => labels[EDGE_LABEL] === 'true');
  const notEdge = chosen.filter(({ labels }) => labels[EDGE_LABEL] !== 'true').map(({ name }) => name);
  if (edge.length === 0 || (named && notEdge.length > 0)) {
    const message = named && notEdge[0] ? `Not edge nodes: ${shortList(notEdge)}` : 'There is no edge node to mark';
    throw new Refusal('NotEdgeNode', message, 'Only edge nodes can be autonomous. Run `yurtctl convert` first.');
  }

  const { free, held } = apartFromHeld(facts, edge, named);
  const steps = free.map((node) => {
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
  const nodes = [...steps.map(({ result }) => result), ...held];
  const warnings = warnOfHolds(
    facts,
    planned.map(({ node }) => node.name),
  );
  return {
    planSummary: { changes: [], nodes, objects: [], warnings, places: facts.places },
    hasWork: planned.length > 0,
    steps: planned,
    hasFile: facts.inventory?.file !== undefined,
    release,
  };
}
