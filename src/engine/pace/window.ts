import { ANY_TEXT, badValue, mapped } from '../../flags/forms.js';
import { quoted } from '../../text.js';

// A maintenance window follows the wall clock in its time zone. So on the night that the clocks change it is an hour
// shorter or longer, and is never open at a time that it does not name.

const MINUTE_MS = 60_000;
const DAY = 24 * 60;
const WEEK = 7 * DAY;
const DAYS = ['monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday', 'sunday'];
// Every zone's offset, and every change of one, is on a quarter of an hour.
const QUARTER = 15;
const LONGEST = 200;
const FORM = /^(?:([a-z][a-z ,-]*?) +)?(\d\d?):([0-5]\d) *- *(\d\d?):([0-5]\d) +(\S+)$/i;
const EXAMPLE =
  "Give days, times and a time zone, as 'Mon-Fri 01:00-05:00 Europe/Berlin'. Leave the days out for daily.";

export interface Window {
  text: string;
  zone: string;
  /** When the window opens, in minutes from Monday 00:00, for each of its days. */
  starts: number[];
  minutes: number;
}

export const WINDOW = mapped(ANY_TEXT, (text, flag): Window => {
  const refuse = (hint: string): never => {
    throw badValue(flag, text, hint);
  };
  const plain = text
    .trim()
    .replace(/\p{Pd}/gu, '-')
    .replace(/\s+/g, ' ');
  if (plain.length > LONGEST) refuse(EXAMPLE);
  const [, days = 'Mon-Sun', ...parts] =
    FORM.exec(['always', 'off'].includes(plain) ? '00:00-24:00 UTC' : plain) ?? refuse(EXAMPLE);
  const [fromHour, fromMinute, toHour, toMinute, zone = ''] = parts;
  const [from, to] = [Number(fromHour) * 60 + Number(fromMinute), Number(toHour) * 60 + Number(toMinute)];
  if (from >= DAY || to > DAY) refuse('Give times from 00:00 to 24:00.');
  if (from === to) refuse('It ends when it begins. For a whole day, give 00:00-24:00.');
  // EST or BST would be taken for one fixed offset, or for another continent's zone.
  if (!/^utc$|\//i.test(zone) || !clockIn(zone))
    refuse(`${quoted(zone)} is no time zone. Give one such as Europe/Berlin, or UTC.`);

  const dayOf = (name: string): number => {
    const day = DAYS.findIndex((one) => name.length >= 3 && one.startsWith(name.toLowerCase()));
    return day < 0 ? refuse(`${quoted(name)} is no day. Give days such as Mon-Fri or Sat,Sun.`) : day;
  };
  const starts = days.split(/ *, */).flatMap((range) => {
    const [first = 0, last = first, more] = range.split(/ *- */).map(dayOf);
    if (more !== undefined) refuse(EXAMPLE);
    return Array.from({ length: ((last - first + 7) % 7) + 1 }, (_, index) => ((first + index) % 7) * DAY + from);
  });
  return { text: plain, zone, starts, minutes: to > from ? to - from : to + DAY - from };
});

/** Whether the windows stay open from `at` for `forMs`. Windows that touch or overlap count as one. */
export function staysOpen(windows: readonly Window[], at: number, forMs: number): boolean {
  for (let minute = Math.floor(at / MINUTE_MS); minute * MINUTE_MS < at + forMs; minute++)
    if (!isOpen(windows, minute)) return false;
  return true;
}

/** The first full minute after `after` from which the windows stay open for `forMs`. */
export function nextOpening(windows: readonly Window[], after: number, forMs: number): number | undefined {
  const first = Math.floor(after / MINUTE_MS) + 1;
  // A change of the clocks can swallow one week's window.
  for (let minute = first, openSince = first; minute < first + 2 * WEEK + DAY; minute++) {
    if (!isOpen(windows, minute)) openSince = minute + 1;
    else if ((minute + 1 - openSince) * MINUTE_MS >= forMs) return openSince * MINUTE_MS;
  }
  return undefined;
}

function isOpen(windows: readonly Window[], minute: number): boolean {
  return windows.some(({ zone, starts, minutes }) => {
    const ofWeek = minuteOfWeek(zone, minute);
    return starts.some((start) => (ofWeek - start + WEEK) % WEEK < minutes);
  });
}

interface Clock {
  format: Intl.DateTimeFormat;
  /** The last result, cached since formatting is slow and the next call is usually for the same quarter of an hour. */
  last?: { quarter: number; ofWeek: number };
}
const clocks = new Map<string, Clock>();

function clockIn(timeZone: string): Clock | undefined {
  const fields = { weekday: 'long', hour: 'numeric', minute: 'numeric', hourCycle: 'h23' } as const;
  try {
    if (!clocks.has(timeZone)) clocks.set(timeZone, { format: new Intl.DateTimeFormat('en', { ...fields, timeZone }) });
    return clocks.get(timeZone);
  } catch {
    return undefined;
  }
}

function minuteOfWeek(zone: string, minute: number): number {
  const [clock, quarter] = [clockIn(zone), minute - (minute % QUARTER)];
  if (!clock) throw new Error(`Time zone ${zone} has gone`);
  if (clock.last?.quarter !== quarter) {
    const parts = clock.format.formatToParts(quarter * MINUTE_MS);
    const part = (name: string): string => parts.find(({ type }) => type === name)?.value.toLowerCase() ?? '';
    clock.last = {
      quarter,
      ofWeek: DAYS.indexOf(part('weekday')) * DAY + Number(part('hour')) * 60 + Number(part('minute')),
    };
  }
  return clock.last.ofWeek + minute - quarter;
}
