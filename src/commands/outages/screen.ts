import { clip } from '../../cli/screen.js';
import { formatDuration } from '../../duration.js';
import { downSecondsOf, type SiteOutage, type SiteOutages } from '../../engine/outages/sites.js';
import { count, shortList } from '../../text.js';

const MOST = { sites: 10, outagesEach: 3, outagesOfOne: 20 };
const [LONGEST_NAME, WIDEST_TIMELINE, NARROWEST_TIMELINE] = [24, 42, 14];

/** `-o json` prints this as it is. */
export interface OutageReport {
  since: string;
  until: string;
  /** The number of selected sites, including those that had no outage. */
  siteCount: number;
  sites: SiteOutages[];
}

const spanText = (seconds: number): string => formatDuration(seconds * 1000);

export function outageLines(report: OutageReport, columns: number, inFull: boolean): string[] {
  const { since, siteCount, sites } = report;
  if (sites.length === 0) return [`No outage since ${since}, at ${count(siteCount, 'site')}.`];
  const shown = inFull ? sites : sites.slice(0, MOST.sites);
  const nameWidth = Math.min(
    shown.reduce((most, { site }) => Math.max(most, site.length), 0),
    LONGEST_NAME,
  );
  const width = Math.max(Math.min(WIDEST_TIMELINE, columns - nameWidth - 40), NARROWEST_TIMELINE);
  const most = inFull ? Infinity : sites.length === 1 ? MOST.outagesOfOne : MOST.outagesEach;
  const failing = sites.filter(({ outages }) => outages.some(({ keptServing }) => keptServing === false)).length;
  return [
    `Since ${since}, ${sites.length} of ${count(siteCount, 'site')} had an outage, and ${failing} did not keep serving.`,
    '█ something was down   ▒ kept serving   ? not known yet',
    ...shown.flatMap(({ site, outages, totals, completeSince }) => {
      const worst = new Set(
        outages.toSorted((a, b) => downSecondsOf(b) - downSecondsOf(a) || b.seconds - a.seconds).slice(0, most),
      );
      const summary = `${count(totals.outages, 'outage')}, offline ${spanText(totals.offlineSeconds)}, down ${spanText(totals.downSeconds)}`;
      return [
        '',
        `${clip(site, nameWidth).padEnd(nameWidth)}  ${timelineOf(outages, report, width)}  ${summary}`,
        ...outages.filter((outage) => worst.has(outage)).flatMap((outage) => linesOfOutage(outage, inFull)),
        ...(worst.size < outages.length ? [`  and ${outages.length - worst.size} more; -v 1 lists all`] : []),
        ...(completeSince ? [`  Its record may lack outages before ${completeSince}.`] : []),
      ];
    }),
    ...(shown.length < sites.length
      ? ['', `and ${count(sites.length - shown.length, 'more site')}; -v 1 lists all`]
      : []),
  ];
}

/** Draws a site's timeline. Each cell shows the worst that happened in its span of time. */
function timelineOf(outages: readonly SiteOutage[], { since, until }: OutageReport, width: number): string {
  const cellOf = (time: string | null): number =>
    Math.min(
      Math.max(
        Math.floor(((Date.parse(time ?? until) - Date.parse(since)) * width) / (Date.parse(until) - Date.parse(since))),
        0,
      ),
      width - 1,
    );
  const cells = Array<string>(width).fill('─');
  const draw = (mark: string, some: readonly Pick<SiteOutage, 'from' | 'to'>[]): void => {
    for (const { from, to } of some) cells.fill(mark, cellOf(from), cellOf(to) + 1);
  };
  draw('▒', outages);
  draw(
    '?',
    outages.filter(({ keptServing }) => keptServing === null),
  );
  for (const { keptServing, services, boxes } of outages)
    if (keptServing === false) draw('█', services.length > 0 ? services : boxes);
  return cells.join('');
}

function linesOfOutage(outage: SiteOutage, inFull: boolean): string[] {
  const { from, to, seconds, offlineSeconds, powerlessSeconds, keptServing, boxes, services } = outage;
  const most = inFull ? Infinity : 3;
  const lost = boxes.map((box) => {
    const length = box.to ? `for ${spanText((Date.parse(box.to) - Date.parse(box.from)) / 1000)}` : `since ${box.from}`;
    return `${box.node} ${box.hasBooted ? 'off' : 'lost'} ${length}`;
  });
  const causes = [
    offlineSeconds > 0 && `offline ${spanText(offlineSeconds)}`,
    powerlessSeconds > 0 && `no box ran for ${spanText(powerlessSeconds)}`,
    shortList(lost, most),
  ].filter(Boolean);
  const down = shortList(
    services.map((one) => `${one.name} for ${spanText(one.seconds)}${one.to ? '' : ' and still'}`),
    most,
  );
  const verdict =
    keptServing === null
      ? 'Whether it serves is not known.'
      : keptServing
        ? 'It kept serving.'
        : `Down: ${down || 'everything'}.`;
  return [
    `  ${from}, ${spanText(seconds)}${to ? '' : ' so far'}: ${causes.join('; ') || 'a box was out of reach'}`,
    `    ${verdict}`,
  ];
}
