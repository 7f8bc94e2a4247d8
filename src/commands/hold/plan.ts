import { isDeepStrictEqual } from 'node:util';
import {
  covers,
  describeHold,
  describeScope,
  type Hold,
  holdOn,
  type HoldScope,
  lifted,
  type NewHold,
} from '../../cluster/nodes/holds.js';
import { MOST_NAMES_IN_A_COMMAND } from '../../cluster/nodes/repairs.js';
import { groupBy, setOf } from '../../collections.js';
import type { Plan } from '../../engine/change-cluster.js';
import type { Facts } from '../../engine/facts.js';
import { holdChanges, reasonFlag, scopeOf, unlessPlaced } from '../../engine/nodes/holding.js';
import { placeOf } from '../../engine/nodes/sites.js';
import { HELD } from '../../engine/nodes/skip-reasons.js';
import { PLAN_FLAGS, type Selection } from '../../engine/options.js';
import { Refusal } from '../../errors.js';
import type { Values } from '../../flags/flag.js';
import type { NodeResult } from '../../results.js';
import { didYouMean, quoted, shellLine, shortList } from '../../text.js';

export type HoldOptions = Selection & Values<typeof PLAN_FLAGS> & { fleet: boolean; reason?: string };

export function planHold(facts: Facts, options: HoldOptions, reason: string): Plan & { hold?: NewHold } {
  const scope = scopeOf(facts, options);
  const cloud = options.edgeNodes?.filter((name) => facts.places.get(name)?.role === 'cloud') ?? [];
  if (cloud.length > 0 || (scope.nodes.length + scope.pools.length === 0 && !scope.fleet)) {
    const message =
      cloud.length > 0 ? `Cloud nodes cannot be held: ${shortList(cloud)}` : 'No selected node is a worker';
    throw new Refusal('NotEdgeNode', message, 'No run changes the host of a cloud node. Leave those out.');
  }
  const hold = unlessPlaced(facts.holds, { ...scope, reason, reverts: false });
  const nodes = scope.nodes.map(([name]): NodeResult => {
    return { name, role: 'edge', ...(hold ? { state: 'planned' } : { state: 'unchanged' }) };
  });
  const changes = hold ? [{ setting: 'hold', to: describeScope(hold) }] : [];
  const planSummary = { changes, nodes, objects: [], warnings: [], places: facts.places };
  return { planSummary, hasWork: hold !== undefined, hold };
}

export function planUnhold(facts: Facts, options: HoldOptions): Plan & { before: readonly Hold[]; holds: Hold[] } {
  const scope = scopeWithDeleted(facts, options);
  // Releasing one site does not lift a hold on the whole fleet, unless --reason names that hold.
  const isMeant = ({ reason, fleet }: Hold): boolean =>
    options.reason === undefined ? fleet === options.fleet : options.reason === reason && (fleet || !options.fleet);
  const fates = facts.holds.map((hold) => ({ hold, rest: isMeant(hold) ? lifted(hold, scope) : [hold] }));
  const touched = fates.filter(({ hold, rest }) => !isDeepStrictEqual(rest, [hold]));
  const holds = fates.flatMap(({ rest }) => rest);

  const freed = scope.nodes.filter(([name, pool]) => touched.some(({ hold }) => covers(hold, name, pool)));
  const nodes = freed.map(([name, pool]): NodeResult => {
    const lasting = holdOn(holds, name, pool);
    if (!lasting) return { name, role: 'edge', state: 'planned' };
    const hint = `To end that too, give ${shellLine(...reasonFlag(lasting.reason))}.`;
    return {
      name,
      role: 'edge',
      state: 'skipped',
      reason: HELD,
      message: `it is also held: ${describeHold(lasting)}`,
      hint,
    };
  });
  const changes = holdChanges(fates);
  const warnings = touched.length > 0 ? warnOfOtherPools(facts, nodes, holds) : [warnOfNoHold(facts, options)];
  return {
    planSummary: { changes, nodes, objects: [], warnings, places: facts.places },
    hasWork: touched.length > 0,
    before: facts.holds,
    holds,
  };
}

/** Returns the selection's scope with deleted Nodes included, since a hold outlasts its Node and must be removable. */
function scopeWithDeleted(facts: Facts, options: HoldOptions): HoldScope {
  const { edgeNodes, inPools, selector } = options;
  const isChosen = ([name, pool]: HoldScope['nodes'][number]): boolean =>
    (!edgeNodes || setOf(edgeNodes).has(name)) && (!inPools || setOf(inPools).has(pool)) && selector === undefined;
  const deleted = facts.holds
    .flatMap(({ nodes }) => nodes)
    .filter((node) => !facts.places.has(node[0]) && isChosen(node));
  const gone = new Map(deleted);
  const rest = edgeNodes?.filter((name) => !gone.has(name));
  const scope = scopeOf(rest?.length === 0 ? { ...facts, selected: undefined } : facts, {
    ...options,
    edgeNodes: rest,
  });
  return { ...scope, nodes: [...scope.nodes, ...gone] };
}

function warnOfNoHold({ holds }: Facts, { reason }: HoldOptions): string {
  const reasons = holds.map((hold) => hold.reason);
  const ofFleet = reason === undefined && holds.find(({ fleet }) => fleet);
  if (ofFleet)
    return `Only the fleet's hold is on them. To take them out of it, add ${shellLine(...reasonFlag(ofFleet.reason))}.`;
  if (reason === undefined || reasons.includes(reason))
    return 'There is no such hold. `yurtctl status` lists the holds.';
  return `No hold has the reason ${quoted(reason)}. ${didYouMean(reason, reasons)}\`yurtctl status\` lists the holds.`;
}

/** Warns that a released node would change pools: once reverted, only its hold records a pool given by name. */
function warnOfOtherPools(facts: Facts, results: readonly NodeResult[], holds: readonly Hold[]): string[] {
  const freed = new Set(results.filter(({ state }) => state === 'planned').map(({ name }) => name));
  const moving = facts.nodes.items.flatMap((node) => {
    const had = freed.has(node.name) && facts.places.get(node.name)?.pool;
    return had && placeOf(node, facts.inventory?.settings, holds).pool !== had ? [{ name: node.name, had }] : [];
  });
  return (facts.inventory ? groupBy(moving, ({ had }) => had) : []).map(([pool, same]) => {
    const names = same.slice(0, MOST_NAMES_IN_A_COMMAND).map(({ name }) => name);
    const command = shellLine('yurtctl', 'convert', '--node-pool', pool, '--edge-nodes', names.join());
    const part = same.length > names.length ? `, for the first ${names.length} of ${same.length}` : '';
    return `A plain convert would not put these back in pool ${pool}. This does${part}: \`${command}\``;
  });
}
