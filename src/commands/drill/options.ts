import { HUB_SELECTION_FLAGS } from '../../engine/nodes/on-hubs.js';
import { isNarrowed, PLAN_FLAGS, ROLLOUT_FLAGS } from '../../engine/options.js';
import { usageError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import { list, notEmpty, repeated, toggle, value, type Values, type ValueType, withDefault } from '../../flags/flag.js';
import { badValue, duration, textThat, wholeNumber } from '../../flags/forms.js';
import { shortHash } from '../../hash.js';
import { isRange } from './site.js';

const MOST_PROBES = 20;
const LONGEST_URL = 2000;

const PROBE_URL: ValueType<string> = {
  parse(text, flag) {
    // Credentials in the URL would be visible in the Job, and in curl's arguments on the host.
    if (/^[^/]*\/\/[^/?#]*@/.test(text))
      throw usageError(`--${flag} has a user name or password`, 'Give a URL that needs none, such as a health check.');
    if (!/^https?:\/\/[^\s\p{C}]+$/iu.test(text) || !URL.canParse(text) || text.length > LONGEST_URL)
      throw badValue(
        flag,
        text,
        `Give an http:// or https:// URL with no spaces, of ${LONGEST_URL} characters at most.`,
      );
    return new URL(text).href;
  },
};

export const DRILL_FLAGS = {
  durationMs: withDefault(
    '3m',
    value('duration', 'How long the cut lasts; with --reboot, from the boot', duration(15_000)),
  ),
  reboot: toggle('reboot', 'Reboot each host during the cut'),
  withholdDhcp: toggle('withhold-dhcp', 'With --reboot: boot with no default route and no nameserver'),
  probes: notEmpty(
    repeated('probe', 'A URL that must answer a pod during the cut; repeatable', PROBE_URL),
    'Give a URL.',
  ),
  siteRanges: withDefault(
    '',
    list(
      'site-cidr',
      'Networks that belong to the site, though a router stands between',
      textThat(isRange, 'Give a network such as 192.168.20.0/24.'),
    ),
  ),
};

export const PACE_FLAGS = {
  ...PLAN_FLAGS,
  yes: { ...PLAN_FLAGS.yes, describe: 'Do not ask for confirmation; needed without a terminal' },
  canary: withDefault('1', value('canary', 'Sites that go first, with --reboot', wholeNumber(0))),
  sitesAtOnce: withDefault('10', value('concurrency', 'Sites cut at once', wholeNumber(1))),
  jobTimeoutMs: {
    ...ROLLOUT_FLAGS.jobTimeoutMs,
    describe: 'Time limit to arm a node, and for its return',
  },
};

export type DrillOptions = Values<typeof HUB_SELECTION_FLAGS & typeof DRILL_FLAGS & typeof PACE_FLAGS>;

export function drillOptions(args: Arguments): DrillOptions {
  const options = args.readAll({ ...HUB_SELECTION_FLAGS, ...DRILL_FLAGS, ...PACE_FLAGS });
  if (!isNarrowed(options))
    throw usageError('A drill needs a selection', 'Name the nodes to cut off with --in-pool, --edge-nodes or -l.');
  if (options.withholdDhcp && !options.reboot)
    throw usageError('--withhold-dhcp needs --reboot', 'A host that runs keeps what DHCP gave it. Give both flags.');
  if ((options.probes?.length ?? 0) > MOST_PROBES)
    throw usageError(`--probe is given more than ${MOST_PROBES} times`, 'Keep those that matter most.');
  return options;
}

export function digestOf({ durationMs, reboot, withholdDhcp, probes = [], siteRanges }: DrillOptions): string {
  return shortHash([durationMs, withholdDhcp ? 'without DHCP' : reboot, probes, siteRanges]);
}
