import type { Command } from '../cli/command.js';
import { showChange } from '../cli/context.js';
import { nodesBehindHubs } from '../cluster/nodes/conversion.js';
import { horizonIn, horizonOf } from '../cluster/nodes/horizon.js';
import { changeCluster, type Plan, type Session } from '../engine/change-cluster.js';
import { type Facts, gatherFacts } from '../engine/facts.js';
import { requireNoNewerVersion } from '../engine/inventory.js';
import {
  currentSkipReason,
  discardJob,
  failed,
  type NodeSession,
  rollOutNodes,
  skipped,
  whyNotReadyAgain,
} from '../engine/nodes/node-rollout.js';
import {
  apartFromHeld,
  HUB_SELECTION_FLAGS,
  type HubNode,
  requireOnHubs,
  requireSiteInventory,
} from '../engine/nodes/on-hubs.js';
import { selectedIn, warnOfHolds } from '../engine/nodes/selection.js';
import { NOT_READY } from '../engine/nodes/skip-reasons.js';
import {
  NODES_GO_IN_FLAGS,
  PACE_FLAGS,
  PLAN_FLAGS,
  ROLLOUT_FLAGS,
  type RunOptions,
  runOptions,
  withPace,
} from '../engine/options.js';
import { settingsOn } from '../engine/pilot.js';
import type { NodeResult, Problem } from '../results.js';
import { taskOf } from '../servant/actions.js';
import { parseVerdict } from '../servant/diagnosis.js';
import { withRunConfigMap } from '../servant/inspection.js';
import { PodCache } from '../servant/pod-cache.js';
import type { Settings } from '../settings/core.js';

const { canary, concurrency, maxFailures, jobTimeoutMs, skipUnready } = ROLLOUT_FLAGS;
const { windows, maxPerPool, canaryWaitMs } = PACE_FLAGS;

export const renewCommand: Command = {
  name: 'renew',
  summary: 'Renew the certificates that limit how long a node can stay offline',
  note: 'It restarts each kubelet, and no workload. Without a selection it takes every edge node.',
  groups: {
    Nodes: HUB_SELECTION_FLAGS,
    Rollout: { ...PLAN_FLAGS, canary, concurrency, maxFailures, jobTimeoutMs, skipUnready },
    Pace: { windows, maxPerPool, canaryWaitMs },
  },
  examples: [
    ['--in-pool ship-7', 'Before a long time offline'],
    ['--dry-run', 'Show which nodes it would take'],
  ],
  strayHint: NODES_GO_IN_FLAGS,
  run(call) {
    const options = runOptions(call.args);
    return showChange(call, (context) =>
      changeCluster(context, {
        command: 'renew',
        options,
        isHeldAFailure: true,
        observe: async ({ reader }) => ({ facts: await gatherFacts(reader, options), now: reader.serverNow() }),
        plan: ({ facts, now }) => planRenewal(facts, withPace(options, facts.inventory?.pace), now),
        apply: applyRenewal,
      }),
    );
  },
};

interface RenewalPlan extends Plan {
  facts: Facts;
  settings: Settings;
  options: RunOptions;
  steps: { node: HubNode; site: string; canaryGroup: string }[];
}

function planRenewal(facts: Facts, options: RunOptions, now: number): RenewalPlan {
  const inventory = requireSiteInventory('renew', facts);
  // Renew's servant installs this yurtctl's guard on each host, which must not replace a newer one.
  requireNoNewerVersion(inventory);
  const { settings } = inventory;
  const selected = selectedIn(facts, options);
  const converted = requireOnHubs(options.edgeNodes ? selected : nodesBehindHubs(selected));
  const { free: chosen, held } = apartFromHeld(facts, converted, options.edgeNodes);
  const whyNot = ({ ready, record }: HubNode): Problem | undefined =>
    ready ? options.schedule?.whyNot(record.pool, now) : NOT_READY;
  const resultOf = (node: HubNode): NodeResult => {
    const why = whyNot(node);
    return why ? skipped(node.name, why) : { name: node.name, role: 'edge', state: 'planned' };
  };
  const steps = chosen
    .filter((node) => !whyNot(node))
    .map((node) => ({ node, site: node.record.pool, canaryGroup: node.platform }));
  const nodes = [...chosen.map(resultOf), ...held];
  const warnings = warnOfHolds(
    facts,
    steps.map(({ node }) => node.name),
  );
  const planSummary = { changes: [], nodes, objects: [], warnings, places: facts.places };
  return { planSummary, hasWork: steps.length > 0, facts, settings, options, steps };
}

async function applyRenewal({ facts, settings, options, steps }: RenewalPlan, session: Session): Promise<void> {
  const { client, cluster } = session;
  await PodCache.during(async (podCache) => {
    await podCache.forPlan(
      client,
      steps.map(({ node }) => node.name),
      facts.nodes.items.length,
    );
    await withRunConfigMap(client, cluster.version.minor, 'renew', (inspection) =>
      rollOutNodes(session, options, {
        ...{ command: 'renew', facts, steps, staleJobs: [], podCache, inspection },
        work: ({ node }, nodeSession) =>
          renewNode(node, settingsOn(node.name, { ...facts.inventory, settings }), nodeSession),
      }),
    );
  });
}

async function renewNode(node: HubNode, settings: Settings, session: NodeSession): Promise<NodeResult> {
  const { client, report, servants } = session;
  const { name, record } = node;
  const skipReason = await currentSkipReason(session, node);
  if (skipReason) return skipped(name, skipReason);

  const task = taskOf('renew', name, settings, { SERVER_ADDR: settings.serverAddr.join(',') });
  const outcome = await servants.run({ ...task, image: record.image });
  if (outcome.kind === 'running') return { name, role: 'edge', state: 'running', ...outcome.problem };
  if (outcome.kind === 'failed') return failed(name, outcome.problem);
  await discardJob(session, outcome.job);
  const notReady = await whyNotReadyAgain(session, node);
  if (notReady) return failed(name, notReady);

  const from = horizonOf(node, client.serverNow());
  const to = horizonIn(parseVerdict(outcome.verdict).get('certificates'), client.serverNow());
  if (from && to && to.until <= from.until)
    report.warn(
      "Some new certificates end no later than the old. The controller manager's --cluster-signing-duration, or the end of the cluster's CA, limits them.",
    );
  const changes = [{ setting: 'offline-until', from: from?.until, to: to?.until }];
  return { name, role: 'edge', state: 'renewed', changes };
}
