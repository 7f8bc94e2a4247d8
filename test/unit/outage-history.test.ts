import { describe, expect, test } from '@jest/globals';
import { History } from '../../src/agent/history/index.js';
import { findUplinkFault } from '../../src/agent/uplink/steps.js';
import { adviceOn } from '../../src/commands/site/status.js';
import type { Json } from '../support/control-plane/api.js';
import { scratchFolders } from '../support/scratch.js';

const folder = scratchFolders();
const START = 1_800_000_000;

/** A box and its surroundings, a second at a time. `now` is the true time. */
function simulatedBox() {
  const stateFolder = folder();
  const world = { now: START, isOnline: true, clockError: 0, peers: new Map<string, boolean>(), ready: 1 };
  const told: Json[] = [];
  let [history, memoryFolder, bootedAt] = [undefined as unknown as History, '', 0];
  const start = (isBoot: boolean) => {
    if (isBoot) [memoryFolder, bootedAt] = [folder(), world.now];
    history = new History(
      { stateFolder, memoryFolder, isBoot },
      {
        uptime: () => world.now - bootedAt,
        wallClock: () => world.now + world.clockError,
        hasBeaten: () => world.isOnline && world.now % 10 === 0,
        isHubReady: async () => true,
        serverTime: async () => (world.isOnline ? world.now : undefined),
        peers: () => world.peers,
        services: () => new Map([['shop/till', { pods: 1, ready: world.ready, isServedElsewhere: false }]]),
        annotate: async (text) => told.push(JSON.parse(text)) > 0,
      },
    );
  };
  async function run(seconds: number, change: Partial<typeof world> = {}) {
    Object.assign(world, change);
    for (const end = world.now + seconds; world.now < end; world.now++) {
      history.lookAtSite();
      await history.look();
      await history.report();
    }
  }
  start(true);
  return { world, told, start, run };
}

const near = (seconds: number) => expect.closeTo(START + seconds, -1.2);

describe("an agent's history", () => {
  test('costs no write online, for a crashing pod or a restart of the agent, and one for an outage', async () => {
    const box = simulatedBox();
    for (const ready of [1, 0, 1]) await box.run(100, { ready });
    box.start(false);
    await box.run(300);
    expect(box.told).toEqual([]);
    await box.run(3600, { isOnline: false });
    await box.run(3600, { isOnline: true });
    expect(box.told.map(({ spans }) => spans)).toEqual([[{ kind: 'uplink', from: near(600), to: near(4200) }]]);
  });

  test('has the true times of a power cut after which the clock was years behind', async () => {
    const box = simulatedBox();
    await box.run(100);
    await box.run(100, { isOnline: false });
    Object.assign(box.world, { now: START + 1000, clockError: -1e9 });
    box.start(true);
    await box.run(30, { ready: 0 });
    await box.run(170, { ready: 1 });
    await box.run(60, { isOnline: true });
    expect(box.told.map(({ spans }) => spans)).toEqual([
      [
        { kind: 'uplink', from: near(100), to: near(1200) },
        { kind: 'host', from: near(200), to: near(1000) },
        { kind: 'service', name: 'shop/till', from: near(1000), to: near(1030) },
      ],
    ]);
  });

  test('stays short through a day with a crashing pod, and keeps the time for which that was down', async () => {
    const box = simulatedBox();
    await box.run(100);
    for (let round = 0; round < 200; round++)
      for (const ready of [1, 0]) await box.run(ready ? 30 : 50, { ready, isOnline: false });
    await box.run(60, { ready: 1, isOnline: true });
    const [{ spans, completeSince }] = box.told;
    const down = spans
      .filter(({ name }: Json) => name)
      .reduce((sum: number, { from, to, pauses = 0 }: Json) => sum + to - from - pauses, 0);
    expect([box.told.length, JSON.stringify(spans).length <= 4096, completeSince, spans[0].kind, down]).toEqual([
      1,
      true,
      undefined,
      'uplink',
      10_000,
    ]);
  });

  test('keeps the latest cuts of a link that flaps as they were, and says that it lacks older ones', async () => {
    const box = simulatedBox();
    for (let round = 0; round < 100; round++) for (const isOnline of [false, true]) await box.run(40, { isOnline });
    const { spans, completeSince } = box.told.at(-1);
    expect([spans.filter(({ from, to }: Json) => to - from > 55), completeSince > START]).toEqual([[], true]);
  });

  test('tells of a box that stays dead once, and once more when it is back', async () => {
    const box = simulatedBox();
    await box.run(3600, { peers: new Map([['b', false]]) });
    await box.run(60, { peers: new Map([['b', true]]) });
    expect(box.told.map(({ spans }) => spans)).toEqual([
      [{ kind: 'peer', name: 'b', from: near(0) }],
      [{ kind: 'peer', name: 'b', from: near(0), to: near(3600) }],
    ]);
  });
});

describe('the step of an uplink that fails', () => {
  const ROUTE = '[{"dev":"eth0","gateway":"10.0.0.1"}]';
  const stepOf = async (
    curl: string,
    { stdout = 'connected 0.000', route = ROUTE, link = 'state UP', isAnswered = true } = {},
  ) => {
    const run = async ([program, option]: readonly string[]) =>
      program === 'curl'
        ? { isOk: !curl, stdout, errorText: curl }
        : { isOk: true, stdout: program === 'getent' ? '' : option === 'link' ? link : route, errorText: '' };
    return (
      await findUplinkFault({
        url: 'https://api.example:6443',
        run,
        isAnswered: async () => isAnswered,
        now: Date.parse('2027-01-04T00:00:00Z'),
      })
    )?.step;
  };
  const NO_NAME = 'curl: (6) Could not resolve host: api.example';

  test.each([
    [undefined, '', { stdout: 'date: Mon, 04 Jan 2027 00:00:20 GMT' }],
    ['link', NO_NAME, { route: '[]' }],
    ['link', NO_NAME, { link: '<NO-CARRIER,UP>' }],
    ['gateway', NO_NAME, { isAnswered: false }],
    ['name', NO_NAME, {}],
    ['name', 'curl: (28) Resolving timed out after 5000 milliseconds', {}],
    ['tcp', 'curl: (28) Failed to connect to api.example port 6443 after 5001 ms: Timeout was reached', {}],
    ['tls', 'curl: (28) SSL connection timeout', {}],
    ['tls', 'curl: (60) SSL certificate problem: self-signed certificate in certificate chain', {}],
    [
      'tls',
      'curl: (28) Operation timed out after 5001 milliseconds with 0 bytes received',
      { stdout: 'connected 0.020' },
    ],
    ['clock', 'curl: (60) SSL certificate problem: certificate is not yet valid', { stdout: 'connected 0.020' }],
    ['clock', '', { stdout: 'date: Tue, 05 Jan 2027 00:00:00 GMT' }],
  ])('is %s where curl says "%s"', async (step, curl, host) => expect(await stepOf(curl, host)).toBe(step));
});

test('a box does not say that all is well while a Service is down at its site', () => {
  const well: Json = {
    uplink: { isUp: true },
    stoppedUnits: [],
    peers: [],
    services: [],
    pods: [],
    disk: { usedPercent: 1 },
    certificates: [],
  };
  expect(adviceOn(well)).toEqual(['Nothing. All is well here.']);
  expect(adviceOn({ ...well, services: [{ name: 'shop/db', pods: 1, ready: 0 }] }).join()).toContain('shop/db');
});
