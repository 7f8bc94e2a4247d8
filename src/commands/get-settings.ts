import { dump } from 'js-yaml';
import type { Command } from '../cli/command.js';
import { withContext } from '../cli/context.js';
import { EXIT } from '../cli/exit.js';
import { edgeRecordOf } from '../cluster/nodes/conversion.js';
import { covers, type Hold, HOLDS_UNREAD } from '../cluster/nodes/holds.js';
import { autonomyOf, type NodeInfo, recordOf } from '../cluster/nodes/nodes.js';
import { groupBy, mapValues } from '../collections.js';
import { FILE_HEADER } from '../conversion/file/format.js';
import { reading } from '../engine/connect.js';
import { defaultsNotDeclined } from '../engine/convergence.js';
import { type Facts, gatherFacts, poolsListedIn, requireInventory } from '../engine/facts.js';
import type { Inventory } from '../engine/inventory.js';
import { isInPilot } from '../engine/pilot.js';
import { requireKnownSettings, settingEntries } from '../engine/settings.js';
import { Refusal } from '../errors.js';
import { releaseNamed } from '../releases/index.js';
import type { ImageName, Release } from '../releases/release.js';
import type { Settings } from '../settings/core.js';
import { IMAGE_FLAGS } from '../settings/images.js';
import { NODE_SETTINGS, poolFor } from '../settings/nodes.js';
import { splitSelector } from '../settings/pool-selectors.js';
import { shortList } from '../text.js';

export const getSettingsCommand: Command = {
  name: 'get settings',
  summary: "Print the cluster's settings, pace, pools, pilot and holds as a fleet file",
  note: 'Giving it to `yurtctl convert -f FILE` keeps every setting that you chose.',
  examples: [['> fleet.yaml', 'Begin to keep the fleet in git']],
  async run(call) {
    const facts = await withContext(call, (context) => reading(context, ({ reader }) => gatherFacts(reader, {})), {
      isQuiet: true,
    });
    const inventory = requireInventory(facts);
    if (facts.areHoldsUnread)
      throw new Refusal(
        'Forbidden',
        `The file would lack the holds, since ${HOLDS_UNREAD}`,
        'See `yurtctl manifests --role viewer`.',
      );
    requireKnownSettings(inventory.settings);
    const ownAutonomy = facts.nodes.items
      .filter((node) => hasOwnAutonomy(node, inventory.settings))
      .map(({ name }) => name);
    if (ownAutonomy.length > 0)
      call.log(`note: autonomy-duration is left out, since it would overrule that of ${shortList(ownAutonomy)}.`);
    const waiting = unselected(facts, inventory);
    if (waiting.length > 0)
      call.log(`note: the file holds the workers that no convert has selected yet: ${shortList(waiting)}.`);
    const document = fleetFileOf(facts, inventory, ownAutonomy.length === 0);
    if (call.format !== 'text') return call.show(document, []);
    call.io.stdout.write(dump(JSON.parse(JSON.stringify(document)), { noRefs: true, lineWidth: -1 }));
    return EXIT.ok;
  },
};

function hasOwnAutonomy(node: NodeInfo, { autonomy }: Settings): boolean {
  const record = edgeRecordOf(node);
  return record !== undefined && autonomyOf(node) !== autonomy && !(record.optedOut && autonomyOf(node) === 'off');
}

/** Returns the workers that no convert has selected yet. A run with the file has no selection, and would take them. */
function unselected({ nodes, places }: Facts, { isWhole, pilot }: Inventory): string[] {
  const isPlain = ({ name, os }: NodeInfo): boolean =>
    os === 'linux' && !places.get(name)?.role && !places.get(name)?.hold;
  return isWhole || pilot?.isFirst
    ? []
    : nodes.items.filter((node) => isPlain(node) && !isInPilot(pilot, node.name)).map(({ name }) => name);
}

const asInFile = (typed: readonly string[] | undefined): string | readonly string[] | undefined =>
  typed?.length === 1 ? typed[0] : typed;

const unlessEmpty = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);

function fleetFileOf(facts: Facts, inventory: Inventory, withAutonomy: boolean): object {
  const { settings, pilot, pace } = inventory;
  const [nodes, waiting] = [facts.nodes.items, unlessEmpty(unselected(facts, inventory))];
  // A revert's automatic hold is left out: in a file it would outlast the convert that is meant to end it.
  const holds = facts.holds.filter(({ isUntilSelected }) => !isUntilSelected);
  const release = releaseNamed(settings.release);
  const { nodePool, poolFromLabel, autonomy, poolSelectors } = NODE_SETTINGS;
  const leftOut = [
    poolSelectors,
    settings.poolFromLabel ? nodePool : poolFromLabel,
    ...(withAutonomy ? [] : [autonomy]),
    // Defaults that nobody chose are left out, since in the file they would become explicit choices.
    ...settingEntries(defaultsNotDeclined(inventory)).map(([record]) => record),
  ];
  const present = nodes
    .filter((node) => recordOf(node)?.role === 'cloud' && !node.controlPlane)
    .map(({ name }) => name);
  const cloudNodes = [...new Set([...present, ...(inventory.cloudNodes ?? [])])];
  const scopeOf = (hold: Hold): object => {
    const beyondPools = hold.nodes.filter(([name, pool]) => !covers({ ...hold, nodes: [] }, name, pool));
    return hold.fleet
      ? { fleet: true }
      : { pools: unlessEmpty(hold.pools), nodes: unlessEmpty(beyondPools.map(([name]) => name)) };
  };
  return {
    ...FILE_HEADER,
    settings: { ...byFlag(settings, release, leftOut), 'cloud-nodes': unlessEmpty(cloudNodes) },
    rollout: pace && Object.keys(pace.flags).length > 0 ? mapValues(pace.flags, asInFile) : undefined,
    pools: unlessEmpty(poolsOf(nodes, inventory)),
    pilot: pilot && {
      nodes: pilot.nodes,
      first: pilot.isFirst || undefined,
      settings: byFlag(pilot.settings, release, []),
    },
    holds: unlessEmpty([
      ...holds.map((hold) => ({ reason: hold.reason, ...scopeOf(hold) })),
      ...(waiting ? [{ reason: 'not converted yet', nodes: waiting }] : []),
    ]),
  };
}

function byFlag(settings: Partial<Settings>, release: Release, leftOut: readonly object[]): Record<string, unknown> {
  const records = settingEntries(settings).filter(
    ([record, chosen]) =>
      !leftOut.includes(record) && record.isIn?.(release) !== false && !record.refusalIn?.(release, chosen),
  );
  return Object.fromEntries([
    ...records.map(([{ name }, chosen]) => [name, chosen] as const),
    ...Object.entries(settings.images ?? {}).map(
      ([name, image]) => [IMAGE_FLAGS[name as ImageName].name, image] as const,
    ),
  ]);
}

/** Returns the file's pools. A node that was put in its pool by name is listed there, or the file would move it. */
function poolsOf(nodes: readonly NodeInfo[], inventory: Inventory): object[] {
  const { settings } = inventory;
  const poolOf = (node: NodeInfo): string => edgeRecordOf(node)?.pool ?? '';
  const strays = nodes.filter((node) => poolOf(node) && poolOf(node) !== poolFor(node, settings));
  const windows = new Map(Object.entries(inventory.pace?.poolWindows ?? {}));
  const named = new Map(groupBy(strays, poolOf));
  const selectors = new Map(settings.poolSelectors.map(splitSelector).map(({ pool, terms }) => [pool, terms]));
  return [...new Set([...selectors.keys(), ...poolsListedIn(inventory), ...named.keys()])].map((name) => ({
    name,
    selector: selectors.has(name)
      ? (Object.fromEntries(selectors.get(name)?.map((term) => term.split('=')) ?? []) as object)
      : undefined,
    nodes: named.get(name)?.map((node) => node.name),
    window: asInFile(windows.get(name)),
  }));
}
