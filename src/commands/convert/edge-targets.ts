import { edgeRecordOf, isOnHub } from '../../cluster/nodes/conversion.js';
import { autonomyOf, type NodeInfo } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { MOST_NAMES_IN_A_COMMAND } from '../../cluster/nodes/repairs.js';
import { type Lag, lagOf } from '../../engine/convergence.js';
import { isInPilot, type Pilot } from '../../engine/pilot.js';
import { mergeSettings } from '../../engine/settings.js';
import { usageError } from '../../errors.js';
import { isPoolName, POOL_NAME_RULE } from '../../names.js';
import { VERSION } from '../../package.js';
import { releaseNamed } from '../../releases/index.js';
import { EDGE_LABEL, POOL_LABEL } from '../../releases/keys.js';
import type { Change } from '../../results.js';
import { hasFeature } from '../../servant/features.js';
import type { Settings } from '../../settings/core.js';
import { hubConfigHash } from '../../settings/hub.js';
import { imageOf } from '../../settings/images.js';
import { poolFor } from '../../settings/nodes.js';
import { selectedPool } from '../../settings/pool-selectors.js';
import { quoted, sample, shellLine } from '../../text.js';
import type { ConvertOptions } from './options.js';

/** What an edge node should become, and how far it is from that. */
export interface EdgeTarget {
  node: NodeInfo;
  record?: EdgeRecord;
  /** The fleet's, or those of its pilot. */
  settings: Settings;
  hash: string;
  lacks: Lag[];
  isPilot: boolean;
  pool: string;
  autonomy: string;
  optedOut?: true;
  needsServant: boolean;
  /** Where the servant is to change whether pods can reach a hub that is there already. */
  hubTurns?: 'open' | 'private';
  needsPatch: boolean;
  changes: Change[];
}

export function edgeTargets(
  nodes: readonly NodeInfo[],
  options: Pick<ConvertOptions, 'settings'> & Partial<ConvertOptions>,
  settings: Settings,
  pilot?: Pilot,
): EdgeTarget[] {
  const hubOf = (own: Settings): Pick<EdgeTarget, 'settings' | 'hash'> => ({ settings: own, hash: hubConfigHash(own) });
  const [fleetHub, pilotHub] = [hubOf(settings), hubOf(mergeSettings(settings, pilot?.settings ?? {}))];
  const hasPools = releaseNamed(settings.release).nodePoolApi !== undefined;
  const autonomous = options.autonomousNodes && new Set(options.autonomousNodes);
  const asked = options.settings.autonomy;
  const poolWasAsked = options.settings.nodePool !== undefined || options.settings.poolFromLabel !== undefined;

  const askedFor = new Set(asked === undefined ? [] : options.edgeNodes);

  const autonomyFor = (
    name: string,
    present: string | undefined,
    record?: EdgeRecord,
  ): Pick<EdgeTarget, 'autonomy' | 'optedOut'> => {
    const staysOut = record?.optedOut && present === 'off' && !askedFor.has(name);
    if (autonomous ? !autonomous.has(name) : staysOut) return { autonomy: 'off', optedOut: true };
    const known = [present, settings.autonomy].filter(
      (value) => value !== undefined && !(autonomous && value === 'off'),
    );
    return { autonomy: asked ?? known[0] ?? 'forever' };
  };

  const targets = nodes.map((node): EdgeTarget => {
    const record = edgeRecordOf(node);
    const isPilot = isInPilot(pilot, node.name);
    const hub = isPilot ? pilotHub : fleetHub;
    const labelled = node.labels[EDGE_LABEL] === 'true';
    // Once a node is labelled, its annotations are the truth: an operator may have edited them.
    const present = record && (labelled ? autonomyOf(node) : record.autonomy);
    const { autonomy, optedOut } = autonomyFor(node.name, present, record);
    // A node that lacks the pools' label keeps a pool that it was given by name.
    const byRule =
      record && !poolWasAsked
        ? selectedPool(node.labels, options.settings.poolSelectors ?? [])
        : poolFor(node, settings);
    const pool = options.file?.poolOf.get(node.name) ?? (byRule || (record?.pool ?? ''));
    const lacks = record ? lagOf(record, hub.settings) : [];
    const changes = [
      { setting: 'pool', from: record?.pool, to: pool },
      { setting: 'autonomy', from: present, to: autonomy },
      { setting: 'hub image', from: record?.image, to: imageOf(hub.settings, 'yurthub') },
      ...(lacks.includes('programs')
        ? [{ setting: 'host programs', from: record?.programs?.version ?? 'older', to: VERSION }]
        : []),
      { setting: 'machine', from: record?.machine, to: node.machine ?? record?.machine },
    ].filter(({ from, to }) => from !== undefined && from !== to);
    const needsServant = !isOnHub(node, record) || lacks.length > 0 || record?.pool !== pool;
    const needsPatch =
      changes.length > 0 ||
      record?.state !== 'converted' ||
      !labelled ||
      (hasPools && node.labels[POOL_LABEL] !== pool);
    const hubTurns = needsServant ? turnOfHub(node, hub.settings.privateHub, hub.settings) : undefined;
    return {
      ...hub,
      node,
      record,
      lacks,
      isPilot,
      pool,
      autonomy,
      optedOut,
      needsServant,
      hubTurns,
      needsPatch,
      changes,
    };
  });
  // A node that joins during --follow may get its label a little later.
  const due = options.course ? targets.filter(({ pool }) => pool !== '') : targets;
  if (hasPools) requireValidPools(due, settings.poolFromLabel);
  return targets;
}

/** The pool whose window and limit it keeps to. A node that is to move is still where it was. */
export function siteOf({ record, pool }: EdgeTarget): string {
  return record?.pool || pool;
}

/** The label says that a conversion has been through, and the record has what the hub was until the next one is. */
export function turnOfHub(node: NodeInfo, isToBePrivate: boolean, { privateHub }: Settings): EdgeTarget['hubTurns'] {
  const record = node.labels[EDGE_LABEL] === 'true' ? edgeRecordOf(node) : undefined;
  if (!record) return undefined;
  const wasPrivate = hasFeature(record, 'privateHub');
  // A hub that has to stay open is lost to its pods all the same, when it gets a certificate that they do not trust.
  if (!wasPrivate && privateHub && record.certifiedAt === undefined) return 'private';
  if (wasPrivate === isToBePrivate) return undefined;
  return isToBePrivate ? 'private' : 'open';
}

function requireValidPools(targets: readonly EdgeTarget[], label: string): void {
  const unlabelled = targets.filter(({ pool }) => pool === '').map(({ node }) => node.name);
  if (unlabelled.length > 0) {
    const flags = ['--edge-nodes', unlabelled.slice(0, MOST_NAMES_IN_A_COMMAND).join(), '--node-pool', 'unassigned'];
    // A first conversion needs the other flags of this one, which nothing has recorded yet.
    const forThemAlone = targets.some(({ record }) => record)
      ? `\`${shellLine('yurtctl', 'convert', ...flags)}\``
      : `the same command with ${shellLine(...flags)} in place of --pool-from-label`;
    throw usageError(
      `Pools come from the label ${label}, which these nodes lack: ${sample(unlabelled)}`,
      `Label them, leave them out with --selector ${label}, or first give them alone a pool, by running ${forThemAlone}.`,
    );
  }
  const invalid = targets.find(({ pool }) => !isPoolName(pool));
  if (invalid) throw usageError(`Node ${invalid.node.name} would join pool ${quoted(invalid.pool)}`, POOL_NAME_RULE);
}
