import type { Command } from '../cli/command.js';
import { withContext } from '../cli/context.js';
import { type Context, reading } from '../engine/connect.js';
import { readSelectedNodes } from '../engine/nodes/selection.js';
import { type Selection, VIEW_SELECTION_FLAGS } from '../engine/options.js';
import { EDGE_LABEL } from '../releases/keys.js';

export const clusterInfoCommand: Command = {
  name: 'cluster-info',
  summary: 'List the cloud nodes, the edge nodes and the others',
  groups: { Options: VIEW_SELECTION_FLAGS },
  examples: [['-o json', 'For scripts']],
  async run(call) {
    const selection = call.args.readAll(VIEW_SELECTION_FLAGS);
    const lists = await withContext(call, (context) => clusterInfo(context, selection));
    // Scripts parse these four lines, which are the Go yurtctl's.
    const lines = (['cluster', 'cloud', 'edge', 'other'] as const).map(
      (title) => `${title === 'other' ? '' : 'openyurt '}${title} nodes list [${lists[title].join(' ')}]`,
    );
    return call.report(lists, lines);
  },
};

/** Node names, grouped by OpenYurt's edge label, whichever tool set it. */
type NodeLists = Record<'cluster' | 'cloud' | 'edge' | 'other', string[]>;

function clusterInfo(context: Context, selection: Selection): Promise<NodeLists> {
  return reading(context, async ({ reader }) => {
    const { nodes, selected } = await readSelectedNodes(reader, selection);
    const names = (test: (label?: string) => boolean): string[] =>
      nodes.items
        .filter(({ name, labels }) => test(labels[EDGE_LABEL]) && (selected?.has(name) ?? true))
        .map(({ name }) => name);
    return {
      cluster: names(() => true),
      cloud: names((label) => label === 'false'),
      edge: names((label) => label === 'true'),
      other: names((label) => label !== 'false' && label !== 'true'),
    };
  });
}
