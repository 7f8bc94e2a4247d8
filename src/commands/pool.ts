import type { Command } from '../cli/command.js';
import { showChange } from '../cli/context.js';
import { changeHolds, type Hold, lifted } from '../cluster/nodes/holds.js';
import type { LiveObjects } from '../cluster/objects/objects.js';
import {
  isAmong,
  isWrite,
  mergeRefs,
  objectResult,
  type ObjectStep,
  planApply,
  planDelete,
} from '../cluster/objects/steps.js';
import { pools as poolComponent } from '../components/pools/index.js';
import { renderComponents } from '../components/render.js';
import { changeCluster, type Plan, type Session } from '../engine/change-cluster.js';
import type { Cluster } from '../engine/connect.js';
import { type Facts, gatherFacts, poolsKnownTo } from '../engine/facts.js';
import { type Inventory, writeInventory } from '../engine/inventory.js';
import { holdChanges, reasonFlag } from '../engine/nodes/holding.js';
import { requireSiteInventory } from '../engine/nodes/on-hubs.js';
import { deleteComponents, installComponents, readComponents } from '../engine/objects/install.js';
import { PLAN_FLAGS, ROLLOUT_FLAGS } from '../engine/options.js';
import { Refusal, usageError } from '../errors.js';
import { describeRef, refOf } from '../kube/paths.js';
import type { Manifest } from '../kube/types.js';
import { isPoolName, POOL_NAME_RULE } from '../names.js';
import { releaseNamed } from '../releases/index.js';
import { POOL_LABEL } from '../releases/keys.js';
import { didYouMean, quoted, shellLine, shortList } from '../text.js';

const ACTIONS = ['create', 'delete'] as const;
const FLAGS = {
  ...PLAN_FLAGS,
  readyTimeoutMs: { ...ROLLOUT_FLAGS.readyTimeoutMs, describe: 'Time limit for a pool to go' },
};

export const poolCommand: Command = {
  name: 'pool',
  operands: { usage: 'create NAME... | delete NAME...', most: Number.MAX_SAFE_INTEGER, offers: ACTIONS },
  summary: "Make a site's pool before its first node, or retire it after its last",
  groups: { Options: FLAGS },
  examples: [
    ['create store-41', 'So that hosts can join it'],
    ['delete store-12', 'Once its nodes are reverted and held, or deleted'],
  ],
  run(call) {
    const [action, options] = [call.action(ACTIONS), call.args.readAll(FLAGS)];
    const names = [...new Set(call.args.words.slice(1).flatMap((word) => word.split(',')))];
    const invalid = names.find((name) => !isPoolName(name));
    if (names.length === 0) throw usageError(`pool ${action} needs a name`, 'Give one or more.');
    if (invalid !== undefined) throw usageError(`${quoted(invalid)} cannot be a pool`, POOL_NAME_RULE);
    return showChange(call, (context) =>
      changeCluster(context, {
        command: 'pool',
        options,
        observe: (cluster) => observePools(cluster, names),
        plan: action === 'create' ? planCreation : planRetirement,
        apply: (plan, session) => applyPools(plan, session, options.readyTimeoutMs),
      }),
    );
  },
};

interface PoolObservation {
  facts: Facts;
  inventory: Inventory;
  named: Manifest[];
  live: LiveObjects;
}

interface PoolPlan extends Plan {
  inventory: Inventory;
  creates: ObjectStep[];
  deletes: ObjectStep[];
  /** The holds before and after the change. Undefined if they do not change. */
  holds?: Record<'before' | 'after', readonly Hold[]>;
}

async function observePools({ reader }: Cluster, pools: readonly string[]): Promise<PoolObservation> {
  const facts = await gatherFacts(reader, {});
  const inventory = requireSiteInventory('pool', facts);
  const named = renderComponents(inventory.settings, { pools }, [poolComponent]);
  return { facts, inventory, named, live: await readComponents(reader, releaseNamed(inventory.settings.release), []) };
}

function planCreation({ inventory, named, live }: PoolObservation): PoolPlan {
  const creates = planApply(named, live);
  const ours = creates.filter(({ action }) => action !== 'keep').map(({ ref }) => ref);
  const objects = mergeRefs(inventory.objects, ours);
  return {
    planSummary: { changes: [], nodes: [], objects: creates.map((step) => objectResult(step)), warnings: [] },
    hasWork: creates.some(isWrite) || objects.length > inventory.objects.length,
    ...{ inventory: { ...inventory, objects }, creates, deletes: [] },
  };
}

function planRetirement({ facts, inventory, named, live }: PoolObservation): PoolPlan {
  const refs = named.map(refOf);
  const pools = refs.map(({ name }) => name);
  for (const pool of pools) requireEmpty(facts, pool);
  const deletes = planDelete(refs, [], live);
  const objects = inventory.objects.filter((ref) => !isAmong(refs, ref));
  // A Node that is still there keeps its hold, or the next convert would bring the site back.
  const deleted = facts.holds.flatMap(({ nodes }) =>
    nodes.filter(([name, pool]) => pools.includes(pool) && !facts.places.has(name)),
  );
  const inhabited = new Set([...facts.places.values()].map(({ pool }) => pool));
  const gone = { nodes: deleted, pools: pools.filter((pool) => !inhabited.has(pool)), fleet: false };
  const fates = facts.holds.map((hold) => ({ hold, rest: hold.fleet ? [hold] : lifted(hold, gone) }));
  const [holds, changes] = [fates.flatMap(({ rest }) => rest), holdChanges(fates)];
  const endsHolds = changes.length > 0;

  const known = poolsKnownTo(facts);
  const unknown = refs.filter((ref) => !known.includes(ref.name) && !live.has(describeRef(ref)));
  const warnings = [
    ...unknown.map(({ name }) => `There is no pool ${name}. ${didYouMean(name, known)}`.trimEnd()),
    ...deletes
      .filter((step) => !isWrite(step))
      .map(({ ref, message = '' }) => `NodePool ${ref.name} stays: ${message}.`),
  ];
  return {
    planSummary: { changes, nodes: [], objects: deletes.map((step) => objectResult(step)), warnings },
    hasWork: deletes.some(isWrite) || objects.length < inventory.objects.length || endsHolds,
    ...{
      inventory: { ...inventory, objects },
      creates: [],
      deletes,
      holds: endsHolds ? { before: facts.holds, after: holds } : undefined,
    },
  };
}

/** Refuses a pool that has nodes. A worker that the next convert would put there counts too, unless it is held. */
function requireEmpty({ places, nodes }: Facts, pool: string): void {
  const members = nodes.items.filter(({ name, labels }) => {
    const place = places.get(name);
    return place?.pool === pool && (place.role !== undefined || !place.hold || POOL_LABEL in labels);
  });
  if (members.length === 0) return;
  const frozen = members.map(({ name }) => places.get(name)?.hold).find((hold) => hold && !hold.reverts);
  const first = frozen
    ? `First run \`${shellLine('yurtctl', 'unhold', '--in-pool', pool, ...reasonFlag(frozen.reason))}\`, as that hold forbids a revert. `
    : '';
  const plain = members.filter(({ name }) => places.get(name)?.role === undefined && places.get(name)?.hold);
  const unlabel = shellLine('kubectl', 'label', 'node', ...plain.map(({ name }) => name), `${POOL_LABEL}-`);
  throw new Refusal(
    'PoolInUse',
    `Pool ${pool} still has ${shortList(members.map(({ name }) => name))}`,
    plain.length === members.length
      ? `Once no workload needs them there, run \`${unlabel}\`.`
      : `${first}Run \`yurtctl revert --hold --in-pool ${pool}\`, or delete the Nodes that are gone for good.`,
  );
}

/** Deletes before the inventory is written and creates after, so the inventory lists every pool that may exist. */
async function applyPools(
  { inventory, creates, deletes, holds }: PoolPlan,
  session: Session,
  timeoutMs: number,
): Promise<void> {
  await deleteComponents(session, deletes, timeoutMs);
  if (holds) await changeHolds(session.client, holds.before, holds.after);
  await writeInventory(session.client, inventory);
  await installComponents(session, creates, [], timeoutMs);
}
