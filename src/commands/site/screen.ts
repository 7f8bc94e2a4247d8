import { UPLINK_STEPS } from '../../agent/uplink/steps.js';
import type { Screen } from '../../cli/screen.js';
import { formatDuration } from '../../duration.js';
import { count } from '../../text.js';
import type { SiteStatus } from './status.js';

const LABEL_WIDTH = 14;
const MOST_LISTED = 8;

/** Renders one screen that can be read out over the phone. Unless `inFull`, long lists drop healthy items. */
export function siteStatusLines(status: SiteStatus, screen: Screen, inFull: boolean): string[] {
  const { node, pool, time, uplink, stoppedUnits, peers, services, pods, disk, certificates, advice } = status;
  const listed = <T>(
    items: readonly T[] | null | undefined,
    isWell: (item: T) => boolean,
    describe: (item: T) => string,
  ): string[] => {
    if (!items) return ['unknown, since the site agent does not say'];
    const [troubled, well] = [items.filter((item) => !isWell(item)), items.filter(isWell)];
    const shown = inFull ? well : well.slice(0, Math.max(MOST_LISTED - troubled.length, 0));
    const rest = well.length - shown.length;
    return items.length === 0
      ? ['none']
      : [
          ...[...troubled, ...shown].map(describe),
          ...(rest > 0 ? [`and ${rest} more that are well; -v 1 lists all`] : []),
        ];
  };
  const passed = UPLINK_STEPS.slice(0, UPLINK_STEPS.indexOf(uplink.fault?.step ?? 'link'));
  const since =
    uplink.downSince &&
    ` since ${uplink.downSince}, for ${formatDuration(Math.max(Date.parse(time) - Date.parse(uplink.downSince), 0))}`;
  const fields: [string, string[]][] = [
    ['Box', [`${node}${pool ? `, pool ${pool}` : ''}, at ${time}`]],
    [
      'Uplink',
      uplink.isUp
        ? [`up, to ${uplink.server}`]
        : [
            `DOWN${since ?? ''}`,
            ...(uplink.fault
              ? [[...passed.map((step) => `${step} ok`), `${uplink.fault.step} FAILS`].join(', '), uplink.fault.message]
              : []),
          ],
    ],
    ['Stopped', stoppedUnits.length > 0 ? [stoppedUnits.join(', ')] : []],
    [
      'Other boxes',
      listed(
        peers,
        ({ state }) => state === 'answers',
        ({ name, address, state }) =>
          `${name} at ${address} ${{ answers: 'answers', silent: 'runs, but its agent is SILENT', dead: 'DOES NOT ANSWER' }[state]}`,
      ),
    ],
    [
      'Pods',
      listed(
        pods,
        ({ state }) => !state.startsWith('not'),
        ({ name, state }) => `${name} ${state.startsWith('not') ? state.toUpperCase() : state}`,
      ),
    ],
    [
      'Services',
      listed(
        services,
        ({ ready, pods }) => ready === pods,
        ({ name, ready, pods }) => `${name} ${ready === 0 ? 'DOWN, ' : ''}${ready} of ${pods} ready here`,
      ),
    ],
    ['Disk', [`${disk.usedPercent}% used, ${(disk.freeBytes / 2 ** 30).toFixed(1)} GiB free`]],
    [
      'Certificates',
      [certificates.map(({ name, days }) => `${name} ${days < 0 ? 'ENDED' : count(days, 'day')}`).join(', ')],
    ],
    ['What to do', advice],
  ];
  return fields.flatMap(([label, values]) =>
    values.flatMap((value, index) => screen.wrap((index === 0 ? label : '').padEnd(LABEL_WIDTH), value)),
  );
}
