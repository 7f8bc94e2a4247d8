import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Schedule } from '../../src/engine/pace/schedule.js';
import { nextOpening, staysOpen, WINDOW } from '../../src/engine/pace/window.js';

const MINUTE = 60_000;
const windowsOf = (text: string) => text.split(' or ').map((one) => WINDOW.parse(one, 'window'));

/** From when to when, in UTC, it is next open. */
function nextSpan(text: string, after: string): string {
  const windows = windowsOf(text);
  const from = nextOpening(windows, Date.parse(after), MINUTE)!;
  let to = from;
  while (staysOpen(windows, to, MINUTE)) to += MINUTE;
  return [from, to].map((at) => new Date(at).toISOString().slice(5, 16)).join(' ');
}

test.each([
  ['in winter', 'Mon-Fri 01:00-05:00 Europe/Berlin', '2027-01-08T12:00Z', '01-11T00:00 01-11T04:00'],
  ['in summer', 'Mon-Fri 01:00-05:00 Europe/Berlin', '2027-07-09T12:00Z', '07-11T23:00 07-12T03:00'],
  ['across midnight', 'Fri 22:00-02:00 UTC', '2027-01-04T00:00Z', '01-08T22:00 01-09T02:00'],
  ["across the week's end", 'Sun 23:00-01:00 Asia/Tokyo', '2027-01-04T00:00Z', '01-10T14:00 01-10T16:00'],
  ['on days that wrap', 'Sat-Mon 00:00-24:00 UTC', '2027-01-06T00:00Z', '01-09T00:00 01-12T00:00'],
  ['at an odd offset', '02:00-03:00 Asia/Kathmandu', '2027-01-06T00:00Z', '01-06T20:15 01-06T21:15'],
  ['when the clocks go forward', 'Sun 01:00-05:00 Europe/Berlin', '2027-03-27T12:00Z', '03-28T00:00 03-28T03:00'],
  ['when the clocks go back', 'Sun 01:00-05:00 Europe/Berlin', '2027-10-30T12:00Z', '10-30T23:00 10-31T04:00'],
  ['across midnight and a change', 'Sat 22:00-04:00 America/New_York', '2027-03-13T12:00Z', '03-14T03:00 03-14T08:00'],
  ['when it ends in the lost hour', 'Sun 01:00-02:30 Europe/Berlin', '2027-03-27T12:00Z', '03-28T00:00 03-28T01:00'],
  ['when it lies in the lost hour', 'Sun 02:10-02:50 Europe/Berlin', '2027-03-21T12:00Z', '04-04T00:10 04-04T00:50'],
  ['in the hour that comes twice', 'Sun 02:00-02:30 Europe/Berlin', '2027-10-31T00:40Z', '10-31T01:00 10-31T01:30'],
  [
    'in a change of half an hour',
    'Sun 01:00-03:00 Australia/Lord_Howe',
    '2027-10-02T00:00Z',
    '10-02T14:30 10-02T16:00',
  ],
  [
    'with another that it touches',
    'Mon 22:00-24:00 UTC or Tue 00:00-01:00 UTC',
    '2027-01-04T00:00Z',
    '01-04T22:00 01-05T01:00',
  ],
  ['as it is pasted', ' monday, Wed – thurs 1:00–5:00 europe/berlin', '2027-01-04T12:00Z', '01-06T00:00 01-06T04:00'],
])('a window is open %s', (_, text, after, span) => expect(nextSpan(text, after)).toBe(span));

test('a window is open just when the local clock is within it', () => {
  const zones = fc.constantFrom('Europe/Berlin', 'America/Santiago', 'Africa/Casablanca', 'Pacific/Chatham');
  const [minute, at] = [fc.nat(1439), fc.integer({ min: Date.UTC(2026, 0), max: Date.UTC(2029, 0) })];
  const clock = (minutes: number) => new Date(minutes * MINUTE).toISOString().slice(11, 16);
  const property = fc.property(zones, minute, minute, at, (timeZone, opens, closes, now) => {
    fc.pre(opens !== closes);
    const [from, to, local] = [
      clock(opens),
      clock(closes),
      new Date(now).toLocaleTimeString('en-GB', { timeZone }).slice(0, 5),
    ];
    const expected = from < to ? local >= from && local < to : local >= from || local < to;
    expect(staysOpen(windowsOf(`${from}-${to} ${timeZone}`), now, 1)).toBe(expected);
  });
  fc.assert(property, { seed: 18, numRuns: 500 });
});

test("a node starts only with twice its time limit left, in its own pool's window", () => {
  const schedule = new Schedule(
    5 * MINUTE,
    windowsOf('01:00-03:00 Europe/Berlin'),
    new Map([
      ['any', []],
      ['tokyo', windowsOf('01:00-03:00 Asia/Tokyo')],
    ]),
  );
  const allowed = (at: string) => ['berlin', 'tokyo', 'any'].filter((pool) => schedule.allows(pool, Date.parse(at)));
  expect(['2027-01-05T01:50:00Z', '2027-01-05T01:50:01Z', '2027-01-05T16:00Z'].map(allowed)).toEqual([
    ['berlin', 'any'],
    ['any'],
    ['tokyo', 'any'],
  ]);
  // The clocks go from 02:00 to 03:00.
  expect(['2027-03-28T00:50Z', '2027-03-28T00:55Z'].map(allowed)).toEqual([['berlin', 'any'], ['any']]);
  expect(schedule.whyNot('berlin', Date.parse('2027-03-28T00:55Z'))?.message).toContain('2027-03-28T23:00:00Z');
  expect(() => new Schedule(5 * MINUTE, windowsOf('01:00-01:09 UTC')).requireLongEnough(0)).toThrow(
    'shorter than the 10m',
  );
});

test.each([
  ['Mon-Fri 01:00-05:00', 'Give days, times and a time zone'],
  ['01:00-05:00 EST', '"EST" is no time zone'],
  ['01:00-05:00 Europe/Berlim', '"Europe/Berlim" is no time zone'],
  ['Mo-Fr 01:00-05:00 UTC', '"Mo" is no day'],
  ['01:00-25:00 UTC', 'from 00:00 to 24:00'],
  ['01:00-01:00 UTC', 'It ends when it begins'],
])('%s is refused', (text, hint) => {
  expect(() => windowsOf(text)).toThrow(expect.objectContaining({ hint: expect.stringContaining(hint) }));
});
