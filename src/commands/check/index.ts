import { MIN_OFFLINE } from '../../checks/offline/horizon.js';
import type { CommandRun } from '../../cli/call.js';
import type { Command } from '../../cli/command.js';
import { withContext } from '../../cli/context.js';
import { FILENAME } from '../../conversion/file/format.js';
import { withFleetFile } from '../../conversion/file/read.js';
import { CONVERSION_GROUPS, convertOptions } from '../../conversion/options.js';
import { ROLLOUT_FLAGS, SELECTION_FLAGS } from '../../engine/options.js';
import { asWarning, type CheckResult } from '../../findings/check.js';
import { list, namesOf, toggle, withDefault } from '../../flags/flag.js';
import { ANY_TEXT } from '../../flags/forms.js';
import { didYouMean, quoted } from '../../text.js';
import { checkMetrics } from './metrics.js';
import { check } from './phases.js';
import { showChecks } from './verdict.js';

const MODE_FLAGS = {
  pre: toggle('pre', 'Check whether convert would work, even in a converted cluster'),
  onNodes: toggle('on-nodes', 'Also check each host, with privileged Jobs that are removed afterwards'),
  minOfflineMs: MIN_OFFLINE,
  allowed: withDefault(
    '',
    list('allow', 'Checks whose failure counts only as a warning, such as offline-names', ANY_TEXT),
  ),
};
const INSPECTION_FLAGS = {
  concurrency: { ...ROLLOUT_FLAGS.concurrency, describe: 'Hosts checked at once' },
  jobTimeoutMs: { ...ROLLOUT_FLAGS.jobTimeoutMs, describe: 'Time limit for each host' },
};

export const checkCommand: Command = {
  name: 'check',
  summary: 'Find what would stop a conversion, or spoil an outage',
  note: 'It only reads, except with --on-nodes. Before a conversion, give it the flags that you would give convert. After one, a selection chooses the nodes that must be protected.',
  mainFlags: ['pre', 'on-nodes', 'selector', 'edge-nodes', 'in-pool', 'min-offline', 'allow', 'filename'],
  groups: { Options: { FILENAME, ...MODE_FLAGS, ...INSPECTION_FLAGS }, ...CONVERSION_GROUPS },
  examples: [
    ['--pre -c worker-1', 'Could every worker but one be converted?'],
    ['', 'Would the converted cluster survive an outage?'],
    ['--in-pool ship-7 --min-offline 90d', 'Could that site stay offline for three months?'],
    ['--on-nodes --edge-nodes shop-17', 'Look at one host too'],
  ],
  moreFormats: ['junit', 'prometheus'],
  strayHint: 'Did you mean check rbac? ',
  async run(call) {
    const { args, file } = await withFleetFile(call);
    const options = {
      ...convertOptions(args, file),
      ...args.readAll(MODE_FLAGS),
      dryRun: true,
      ignoresWindows: true,
      typedPace: {},
    };
    const { checks, ...more } = await withContext(call, (context) => check(context, options));
    const planning = Object.values(CONVERSION_GROUPS)
      .flatMap(namesOf)
      .filter((name) => !namesOf(SELECTION_FLAGS).includes(name));
    if (!options.onNodes) call.noEffect(namesOf(INSPECTION_FLAGS), 'without --on-nodes');
    if (more.phase === 'after') call.noEffect(planning, 'on a converted cluster without --pre');
    if (!more.horizons) call.noEffect([MIN_OFFLINE.name], 'before a conversion, or on OpenYurt v0.6.1');
    const report = { ...more, checks: allowing(options.allowed, checks, call) };
    return showChecks(call, report, call.output === 'prometheus' ? checkMetrics(report) : undefined);
  },
};

/** Turns the failures that --allow names into warnings, for deliberate omissions. The sites' verdicts do not change. */
function allowing(allowed: readonly string[], checks: readonly CheckResult[], call: CommandRun): CheckResult[] {
  const names = checks.map(({ name }) => name);
  for (const name of allowed.filter((one) => !names.includes(one)))
    call.log(`warning: --allow names ${quoted(name)}, and no such check ran. ${didYouMean(name, names)}`.trimEnd());
  return checks.map((result) => (allowed.includes(result.name) ? asWarning(result) : result));
}
