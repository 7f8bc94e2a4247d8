import type { Command } from '../../cli/command.js';
import { showChange } from '../../cli/context.js';
import { tableLines } from '../../cli/screen.js';
import { resultLines } from '../../cli/summary.js';
import { changeCluster } from '../../engine/change-cluster.js';
import { HUB_SELECTION_FLAGS } from '../../engine/nodes/on-hubs.js';
import { NODES_GO_IN_FLAGS } from '../../engine/options.js';
import type { DrillResult, NodeResult, RunResult } from '../../results.js';
import { applyDrill } from './apply.js';
import { LINKS } from './causes.js';
import { DRILL_FLAGS, drillOptions, PACE_FLAGS } from './options.js';
import { observeForDrill, planDrill } from './plan.js';

export const drillCommand: Command = {
  name: 'drill',
  summary: 'Cut a site off for a few minutes, and see whether it goes on working',
  note: 'The cut is real, and ends by itself on each host. After an interruption, the same command collects the results.',
  groups: { Nodes: HUB_SELECTION_FLAGS, Drill: DRILL_FLAGS, Run: PACE_FLAGS },
  examples: [
    ['--in-pool berlin --dry-run', 'Show what would be cut'],
    ['--in-pool berlin --reboot --probe http://stock.shop/health', 'An outage with a power cut in it'],
  ],
  moreFormats: ['junit'],
  strayHint: NODES_GO_IN_FLAGS,
  run(call) {
    const options = drillOptions(call.args);
    return showChange(
      call,
      (context) =>
        changeCluster(context, {
          command: 'drill',
          options,
          observe: (cluster) => observeForDrill(cluster, options),
          plan: (observed) => planDrill(observed, options),
          apply: (plan, session) => applyDrill(plan, session, options),
        }),
      verdictLines,
    );
  },
};

/** Returns a table row for each node, and then the remedies for the nodes that did not pass. */
function verdictLines(result: RunResult, inFull: boolean): string[] {
  const rowOf = ({ name, state, drill }: NodeResult): string[] => [
    name,
    state,
    ...LINKS.map((link) => cellOf(drill?.links[link])),
    drill?.firstAnswerSeconds === undefined ? '-' : `${drill.firstAnswerSeconds}s`,
  ];
  const heading = ['NODE', 'VERDICT', ...LINKS.map((link) => link.toUpperCase()), 'FIRST-ANSWER'];
  const hasUntested = result.nodes.some(({ drill }) => Object.values(drill?.links ?? {}).some((link) => link.untested));
  const others = result.nodes.filter(({ state }) => state !== 'passed');
  return [
    ...tableLines([heading, ...result.nodes.map(rowOf)]),
    ...(hasUntested
      ? ['+N?: so many could not be tried, as they did not work or could not be seen before the cut.']
      : []),
    ...(others.length > 0 ? resultLines({ ...result, nodes: others }, inFull) : []),
  ];
}

function cellOf({ ok, broken, untested }: DrillResult['links'][string] = { ok: 0, broken: 0, untested: 0 }): string {
  return `${ok + broken > 0 ? `${ok}/${ok + broken}` : ''}${untested > 0 ? `+${untested}?` : ''}` || '-';
}
