import type { CommandRun } from '../../cli/call.js';
import { flagsOf } from '../../cli/command-spec.js';
import { setOf } from '../../collections.js';
import { paceFlagsIn } from '../../engine/pace/recorded.js';
import { readSettings } from '../../engine/settings.js';
import { Refusal } from '../../errors.js';
import { Arguments } from '../../flags/arguments.js';
import { causeOf, LocalFiles, readText } from '../../kube/config/local-files.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { CLOUD_NODES } from '../options.js';
import type { FleetFile, Scope } from './fleet-file.js';
import { FILENAME, SECTIONS } from './format.js';
import { type Fault, type FleetDocument, parseFleetDocument, refuseFaults } from './parse.js';

const { nodePool, poolFromLabel, poolSelectors } = NODE_SETTINGS;

/** Reads the fleet file, if -f is given, and merges it into this command's flags. The command line wins. */
export async function withFleetFile({ args, command, io }: CommandRun): Promise<{ args: Arguments; file?: FleetFile }> {
  const path = args.read(FILENAME);
  if (path === undefined) return { args };
  const name = path === '-' ? 'stdin' : path;
  const source = await (path === '-' ? readText(io.stdin) : new LocalFiles().read(path)).catch((error: unknown) => {
    throw new Refusal('Config', `Cannot read ${name}: ${causeOf(error)}`, 'Check the path given to -f.');
  });
  const document = parseFleetDocument(name, source);
  refuseFaults(name, source, faultsIn(document));

  const pools = (document.pools ?? []).map((pool) => {
    const { name = '', nodes = [], ...rest } = pool.readAll(SECTIONS.pools);
    return { name, nodes, ...rest };
  });
  const selectors = pools.flatMap(({ name, selector }) => (selector ? [`${name}:${selector.join()}`] : []));
  const assignsPool = args.given(nodePool.name) !== undefined;
  const overruled = assignsPool
    ? [poolFromLabel.name, poolSelectors.name]
    : args.given(poolFromLabel.name)
      ? [nodePool.name]
      : [];
  const known = flagsOf(command).map((flag) => flag.name);
  const stated = new Map([
    ...document.settings,
    ...document.rollout,
    ...(document.pools ? [[poolSelectors.name, selectors] as const] : []),
  ]);
  const own = new Arguments(stated);
  // The file's pace is kept apart, and applied once the run has read the cluster's recorded pace.
  const { 'pre-pull': prePull, ...pace } = paceFlagsIn(own);
  if (prePull && prePull[0] !== 'only') pace['pre-pull'] = prePull;
  const values = new Map(
    [...stated].filter(([flag]) => known.includes(flag) && !args.given(flag) && !overruled.includes(flag)),
  );
  // A node that a pool lists by name may not have joined that pool yet, so it is added by name.
  const withMembers = ({ pools: named = [], nodes = [] }: Partial<Scope>): Scope => ({
    pools: named,
    nodes: [...new Set([...nodes, ...pools.flatMap((pool) => (setOf(named).has(pool.name) ? pool.nodes : []))])],
  });
  const { pilot } = document;
  const file: FleetFile = {
    flags: new Set(values.keys()),
    settings: readSettings(own),
    cloudNodes: own.read(CLOUD_NODES) ?? [],
    pace: {
      flags: pace,
      poolWindows:
        document.pools &&
        Object.fromEntries(
          pools.flatMap(({ name, windows }) => (windows ? [[name, windows.map(({ text }) => text)]] : [])),
        ),
    },
    pools: pools.map((pool) => pool.name),
    poolOf: new Map(assignsPool ? [] : pools.flatMap((pool) => pool.nodes.map((node) => [node, pool.name] as const))),
    pilot: pilot && {
      ...withMembers(pilot.scope.readAll(SECTIONS.pilot)),
      isFirst: pilot.scope.read(SECTIONS.pilot.isFirst),
      settings: readSettings(pilot.settings),
    },
    holds: document.holds.map((hold) => {
      const { reason = '', fleet, ...scope } = hold.readAll(SECTIONS.holds);
      return { ...withMembers(scope), reason, fleet };
    }),
  };
  return { args: args.over(values), file };
}

/** Finds the faults that validating each value alone cannot, such as a duplicate pool name. */
function faultsIn({ settings, pools = [], pilot, holds }: FleetDocument): Fault[] {
  const faults: Fault[] = [];
  const need = (isSo: unknown, path: string, message: string): void => {
    if (!isSo) faults.push({ path, message });
  };
  const hasScope = (section: Arguments): boolean => ['pools', 'nodes'].some((key) => section.given(key)?.some(Boolean));
  need(
    !settings.has(nodePool.name) || !settings.has(poolFromLabel.name),
    `settings.${nodePool.name}`,
    `and ${poolFromLabel.name} exclude each other`,
  );
  const [names, poolOf] = [new Set<string | undefined>(), new Map<string, string | undefined>()];
  for (const [index, pool] of pools.entries()) {
    const { name, nodes = [] } = pool.readAll(SECTIONS.pools);
    need(name, `pools.${index}`, 'needs a name');
    need(!name || !names.has(name), `pools.${index}.name`, 'is that of an earlier pool');
    names.add(name);
    for (const node of nodes) {
      need(!poolOf.has(node), `pools.${index}.nodes`, `has ${node}, as pool ${poolOf.get(node) ?? ''} does`);
      poolOf.set(node, name);
    }
  }
  need(!pilot || hasScope(pilot.scope), 'pilot', 'needs pools or nodes');
  const hasTrial = ({ scope, settings: tried }: NonNullable<typeof pilot>): boolean =>
    scope.read(SECTIONS.pilot.isFirst) || Object.keys(tried.readGiven(SECTIONS.pilotSettings)).length > 0;
  need(!pilot || hasTrial(pilot), 'pilot', 'needs settings to try, or first: true');
  for (const [index, hold] of holds.entries()) {
    need(hold.given('reason'), `holds.${index}`, 'needs a reason');
    need(
      hasScope(hold) !== hold.read(SECTIONS.holds.fleet),
      `holds.${index}`,
      'needs pools or nodes, or else fleet: true',
    );
  }
  return faults;
}
