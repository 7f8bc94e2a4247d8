import { covers, type Hold, HOLDS_UNREAD } from '../../cluster/nodes/holds.js';
import { commandForNodes, MOST_NAMES_IN_A_COMMAND } from '../../cluster/nodes/repairs.js';
import type { ClusterSnapshot, NodeStatus } from '../../engine/nodes/node-status.js';
import { describeRejection, type Rejection } from '../../engine/pace/trials.js';
import { describeTrial, hashOfPilot, pilotChanges } from '../../engine/pilot.js';
import type { Change } from '../../results.js';
import { hubConfigHash } from '../../settings/hub-hash.js';
import { count, quoted, shortList } from '../../text.js';

interface Scope {
  nodes: string[];
  pools: string[];
}

/** The pilot, holds, trials and unfinished revert that every run respects. `-o json` prints this as it is. */
export interface Decisions {
  pilot: (Scope & { changes: Change[]; isFirst: boolean; by: string; at: string; reached: string[] }) | null;
  holds: (Scope & Pick<Hold, 'reason' | 'by' | 'at' | 'reverts' | 'fleet' | 'except'>)[];
  holdsChecked: boolean;
  /** The hub configurations whose canaries have yet to pass, or have failed. */
  trials: { state: 'open' | 'rejected'; platform: string; rejection?: Rejection }[];
  /** The nodes that a revert has yet to finish, and those of them that are offline. */
  revert: (Scope & { offline: string[]; command: string }) | null;
}

export function decisionsIn(
  { inventory, holds, areHoldsUnread }: ClusterSnapshot,
  nodeStatuses: readonly NodeStatus[],
  isNarrowed: boolean,
): Decisions {
  const workers = nodeStatuses.filter(({ conversion }) => conversion !== null);
  const leaving = workers.filter(({ conversion }) => conversion === 'reverting');
  const pilot = inventory?.pilot;
  const inUse = inventory ? [hubConfigHash(inventory.settings), hashOfPilot(inventory.settings, pilot)] : [];
  const shownHolds = holds.map((hold) => {
    const { reason, by, at, reverts, fleet, except } = hold;
    const { nodes, pools } = scopeOf(workers.filter(({ name, pool }) => covers(hold, name, pool ?? '')));
    // A hold outlasts its Nodes, so the pools that it recorded are shown too.
    const recorded = isNarrowed ? [] : [...hold.pools, ...hold.nodes.map(([, pool]) => pool).filter(Boolean)];
    return { reason, by, at, reverts, fleet, except, nodes, pools: [...new Set([...pools, ...recorded])].sort() };
  });
  return {
    pilot: pilot
      ? {
          ...{ changes: pilotChanges(inventory.settings, pilot), isFirst: pilot.isFirst, by: pilot.by, at: pilot.at },
          ...scopeOf(workers.filter((node) => node.pilot)),
          reached: scopeOf(workers.filter((node) => node.pilot && node.conversion === 'current')).nodes,
        }
      : null,
    holds: shownHolds.filter(({ nodes }) => !isNarrowed || nodes.length > 0),
    holdsChecked: !areHoldsUnread,
    trials: (inventory?.trials ?? [])
      .filter(({ hash, passed, rejection }) => inUse.includes(hash) && (rejection ?? passed === 0))
      .map(({ platform, rejection }) => ({ state: rejection ? 'rejected' : 'open', platform, rejection })),
    revert: leaving[0]
      ? {
          ...scopeOf(leaving),
          command: finishing(scopeOf(leaving).nodes, inventory?.isLeaving),
          offline: scopeOf(leaving.filter(({ state }) => state === 'offline')).nodes,
        }
      : null,
  };
}

function finishing(nodes: readonly string[], isOfFleet = false): string {
  return isOfFleet ? 'yurtctl revert' : commandForNodes('revert')(nodes.slice(0, MOST_NAMES_IN_A_COMMAND));
}

function scopeOf(members: readonly NodeStatus[]): Scope {
  return {
    nodes: members.map(({ name }) => name),
    pools: [...new Set(members.flatMap(({ pool }) => pool ?? []))].sort(),
  };
}

function describe({ nodes, pools }: Scope): string {
  return `${count(nodes.length, 'node')}${pools.length > 0 ? ` of ${shortList(pools, 3)}` : ''}`;
}

/** Returns the status screen's lines for the decisions, by field name. */
export function describeDecisions({ pilot, trials, holds, holdsChecked, revert }: Decisions): [string, string[]][] {
  const heldBy = (hold: Decisions['holds'][number]): string =>
    `${quoted(hold.reason)} on ${hold.fleet ? 'the fleet' : describe(hold)}${hold.except.length > 0 ? ` but for ${shortList(hold.except, 3)}` : ''}${hold.reverts ? ', to be plain' : ''}, since ${hold.at}, by ${hold.by}`;
  const isAllOffline = revert?.offline.length === revert?.nodes.length;
  return [
    [
      'Pilot',
      pilot
        ? [
            `on ${describe(pilot)}, of which ${pilot.reached.length} run it: ${describeTrial(pilot.changes, pilot.isFirst)}, since ${pilot.at}, by ${pilot.by}`,
          ]
        : [],
    ],
    [
      'Trial',
      trials.map(({ platform, rejection }) =>
        rejection
          ? `the hub is rejected on ${platform}, since ${describeRejection(rejection)}`
          : `the hub's canaries have yet to pass on ${platform}`,
      ),
    ],
    ['Holds', holdsChecked ? holds.map(heldBy) : [`not checked, since ${HOLDS_UNREAD}`]],
    [
      'Revert',
      revert
        ? [
            `${isAllOffline ? 'waits for' : 'is unfinished on'} ${describe(revert)}${isAllOffline ? ', offline' : ''}; ${isAllOffline ? 'when they are back, ' : ''}run \`${revert.command}\``,
          ]
        : [],
    ],
  ];
}
