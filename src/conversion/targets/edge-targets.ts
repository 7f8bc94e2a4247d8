import { edgeRecordOf, isOnHub } from '../../cluster/nodes/conversion.js';
import { siteLabelPatch } from '../../cluster/nodes/isolation.js';
import { autonomyOf, type NodeInfo } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { MOST_NAMES_IN_A_COMMAND } from '../../cluster/nodes/repairs.js';
import { type Lag, lagOf } from '../../engine/convergence.js';
import type { Facts } from '../../engine/facts.js';
import type { Inventory } from '../../engine/inventory.js';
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
import { hubConfigHash } from '../../settings/hub-hash.js';
import { imageOf } from '../../settings/images.js';
import { poolFor } from '../../settings/nodes.js';
import { selectedPool } from '../../settings/pool-selectors.js';
import { quoted, shellLine, shortList } from '../../text.js';
import type { ConvertOptions } from '../options.js';

/** What an edge node should become, and how far it is from that. */
export interface EdgeTarget {
  node: NodeInfo;
  record?: EdgeRecord;
  /** The fleet's settings, or the pilot's if the node is in it. */
  settings: Settings;
  hash: string;
  lacks: Lag[];
  isPilot: boolean;
  pool: string;
  autonomy: string;
  optedOut?: true;
  overruled?: EdgeRecord['overruled'];
  /** The fields in which the node goes on differing from the fleet file, because a later command set them. */
  keeps: ('pool' | 'autonomy')[];
  needsServant: boolean;
  /** Set if the servant is to open an existing hub to pods, or to make it private. */
  hubExposureChange?: 'open' | 'private';
  needsPatch: boolean;
  changes: Change[];
}

export function edgeTargets(
  nodes: readonly NodeInfo[],
  options: Pick<ConvertOptions, 'settings'> & Partial<ConvertOptions>,
  settings: Settings,
  pilot?: Pilot,
  { found, places }: { found?: Inventory; places?: Facts['places'] } = {},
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

  const { file, overwrite, typedSettings: typed = {} } = options;
  const comesFromFile = {
    pool: file !== undefined && typed.nodePool === undefined && typed.poolFromLabel === undefined,
    autonomy: file !== undefined && typed.autonomy === undefined && !autonomous,
  };
  /** Returns the node's value and, if a command overrides the fleet file, the file's value to record. */
  const resolveAgainstFile = (
    what: keyof typeof comesFromFile,
    record: EdgeRecord | undefined,
    had: string,
    wanted: string,
  ): [string, string?] => {
    const ofFile = record?.overruled?.[what];
    if (comesFromFile[what]) return ofFile === wanted && had !== wanted && !overwrite ? [had, ofFile] : [wanted];
    return [wanted, ofFile ?? (found?.file && had !== wanted ? had : undefined)];
  };

  return nodes.map((node): EdgeTarget => {
    const record = edgeRecordOf(node);
    const isPilot = isInPilot(pilot, node.name);
    const hub = isPilot ? pilotHub : fleetHub;
    const labelled = node.labels[EDGE_LABEL] === 'true';
    // Once a node is labelled, its annotations are the truth: an operator may have edited them.
    const present = record && (labelled ? autonomyOf(node) : record.autonomy);
    const wanted = autonomyFor(node.name, present, record);
    const [autonomy, formerAutonomy] = resolveAgainstFile(
      'autonomy',
      record,
      present ?? found?.settings.autonomy ?? '',
      wanted.autonomy,
    );
    // A node that lacks the --pool-from-label label keeps a pool that it was given by name.
    const byRule =
      record && !poolWasAsked
        ? selectedPool(node.labels, options.settings.poolSelectors ?? [])
        : poolFor(node, settings);
    // --in-pool finds a reverted node by the pool that it had.
    const former =
      !record && !poolWasAsked && options.inPools && places?.get(node.name)?.hold?.isUntilSelected
        ? places.get(node.name)?.pool
        : undefined;
    const wantedPool = file?.poolOf.get(node.name) ?? former ?? (byRule || (record?.pool ?? ''));
    const [pool, formerPool] = resolveAgainstFile(
      'pool',
      record,
      record?.pool ?? (found ? poolFor(node, found.settings) : ''),
      wantedPool,
    );
    const overruled =
      (formerPool ?? formerAutonomy) === undefined ? undefined : { pool: formerPool, autonomy: formerAutonomy };
    const keeps = [
      ...(pool === wantedPool ? [] : ['pool' as const]),
      ...(autonomy === wanted.autonomy ? [] : ['autonomy' as const]),
    ];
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
      JSON.stringify(overruled) !== JSON.stringify(record?.overruled) ||
      record?.state !== 'converted' ||
      !labelled ||
      Object.keys(siteLabelPatch(node.labels, pool, hub.settings.isolatedSites)).length > 0 ||
      (hasPools && node.labels[POOL_LABEL] !== pool);
    const hubExposureChange = needsServant
      ? hubExposureChangeOf(node, hub.settings.privateHub, hub.settings)
      : undefined;
    return {
      ...hub,
      node,
      record,
      lacks,
      isPilot,
      pool,
      autonomy,
      optedOut: wanted.optedOut,
      overruled,
      keeps,
      needsServant,
      hubExposureChange,
      needsPatch,
      changes,
    };
  });
}

/** The pool whose window and --max-per-pool apply to the node. A node that is to move still counts in its old pool. */
export function siteOf({ record, pool }: EdgeTarget): string {
  return record?.pool || pool;
}

/** The node's pending change of pool. A skipped node reports it, so that a dry run and `check -f` show it. */
export function moveOf({ changes }: EdgeTarget): Change[] | undefined {
  const move = changes.filter(({ setting }) => setting === 'pool');
  return move.length > 0 ? move : undefined;
}

/** How an existing hub's exposure to pods changes. The record describes the old hub until a conversion finishes. */
export function hubExposureChangeOf(
  node: NodeInfo,
  isToBePrivate: boolean,
  { privateHub }: Settings,
): EdgeTarget['hubExposureChange'] {
  const record = node.labels[EDGE_LABEL] === 'true' ? edgeRecordOf(node) : undefined;
  if (!record) return undefined;
  const wasPrivate = hasFeature(record, 'privateHub');
  // Even a hub that has to stay open is lost to its pods when it gets a certificate that they do not trust.
  if (!wasPrivate && privateHub && record.certifiedAt === undefined) return 'private';
  if (wasPrivate === isToBePrivate) return undefined;
  return isToBePrivate ? 'private' : 'open';
}

export function requireValidPools(targets: readonly EdgeTarget[], label: string): void {
  const unlabelled = targets.filter(({ pool }) => pool === '').map(({ node }) => node.name);
  if (unlabelled.length > 0) {
    const flags = ['--edge-nodes', unlabelled.slice(0, MOST_NAMES_IN_A_COMMAND).join(), '--node-pool', 'unassigned'];
    // Before the first conversion no flags are recorded, so the suggested command must repeat this run's other flags.
    const forThemAlone = targets.some(({ record }) => record)
      ? `\`${shellLine('yurtctl', 'convert', ...flags)}\``
      : `the same command with ${shellLine(...flags)} in place of --pool-from-label`;
    throw usageError(
      `Pools come from the label ${label}, which these nodes lack: ${shortList(unlabelled)}`,
      `Label them, leave them out with --selector ${label}, or first give them alone a pool, by running ${forThemAlone}.`,
    );
  }
  const invalid = targets.find(({ pool }) => !isPoolName(pool));
  if (invalid) throw usageError(`Node ${invalid.node.name} would join pool ${quoted(invalid.pool)}`, POOL_NAME_RULE);
}
