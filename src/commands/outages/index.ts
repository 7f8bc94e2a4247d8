import { GLOBAL_FLAGS } from '../../cli/command-spec.js';
import type { Command } from '../../cli/command.js';
import { withContext } from '../../cli/context.js';
import { type Context, reading } from '../../engine/connect.js';
import { gatherFacts, requireInventory } from '../../engine/facts.js';
import { selectedIn } from '../../engine/nodes/selection.js';
import { VIEW_SELECTION_FLAGS } from '../../engine/options.js';
import { outagesBySite, type SiteOutages } from '../../engine/outages/sites.js';
import { value, withDefault } from '../../flags/flag.js';
import { SPAN } from '../../flags/forms.js';
import { isoSeconds } from '../../text.js';
import { outageLines, type OutageReport } from './screen.js';

const FLAGS = {
  ...VIEW_SELECTION_FLAGS,
  sinceMs: withDefault('7d', value('since', 'Only outages that ended within this time, such as 12h or 30d', SPAN)),
};

export const getOutagesCommand: Command = {
  name: 'get outages',
  spellings: ['get outages', 'get outage'],
  summary: "Show each site's outages, and whether it kept serving",
  note: 'A site tells of an outage when it is back. A site is shown whole if any of its nodes is selected.',
  groups: { Options: FLAGS },
  examples: [
    ['--since 12h', 'Last night'],
    ['--in-pool store-7 --since 30d -o json', "One site's month"],
  ],
  async run(call) {
    const options = call.args.readAll(FLAGS);
    const read = (context: Context): Promise<OutageReport> =>
      reading(context, async ({ reader }) => {
        const facts = await gatherFacts(reader, options);
        requireInventory(facts);
        const selected = new Set(selectedIn(facts, options).map(({ name }) => name));
        const now = reader.serverNow();
        const all = outagesBySite(facts.nodes.items, facts, { since: now - options.sinceMs, now }).filter(({ nodes }) =>
          nodes.some((name) => selected.has(name)),
        );
        return {
          since: isoSeconds(now - options.sinceMs),
          until: isoSeconds(now),
          siteCount: all.length,
          sites: worstFirst(all),
        };
      });
    const report = await withContext(call, read, { isQuiet: true });
    return call.report(report, outageLines(report, call.screen.columns, call.args.read(GLOBAL_FLAGS.verbosity) > 0));
  },
};

function worstFirst(sites: readonly SiteOutages[]): OutageReport['sites'] {
  return sites
    .filter(({ outages }) => outages.length > 0)
    .sort(
      (a, b) =>
        b.totals.downSeconds - a.totals.downSeconds ||
        b.totals.offlineSeconds - a.totals.offlineSeconds ||
        a.site.localeCompare(b.site),
    );
}
