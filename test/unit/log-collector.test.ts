import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { buffer } from 'node:stream/consumers';
import { defaultContainerOf } from '../../src/cluster/pods/images.js';
import { diagnose } from '../../src/servant/diagnosis.js';
import { containerOutput } from '../../src/servant/log-collector/container-log.js';
import { Download } from '../../src/servant/log-collector/download.js';
import { logOf } from '../../src/servant/log-collector/parts.js';
import { printableLog } from '../../src/terminal.js';

const STAMP = '2026-01-01T00:00:00.123456789+01:00';
const job = { name: 'j', uid: 'u', node: 'a', state: 'running', isInspection: false, deleting: false } as const;
const pod = { name: 'p', node: 'a', createdAt: '', phase: 'Running', isTakenUp: true };

test("a container's bytes come back whole, however the runtime and the link have cut them", async () => {
  const piece = fc.uint8Array({ maxLength: 20 }).map((bytes) => Buffer.from(bytes.filter((byte) => byte !== 10)));
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(piece, fc.boolean())), fc.integer({ min: 1, max: 90 }), async (pieces, size) => {
      const entry = ([bytes, ends]) => [Buffer.from(`${STAMP} stdout ${ends ? 'F' : 'P'} `), bytes, Buffer.from('\n')];
      const file = Buffer.concat(pieces.flatMap(entry));
      const chunks = Array.from({ length: Math.ceil(file.length / size) }, (_, at) =>
        file.subarray(at * size, (at + 1) * size),
      );
      const printed = Buffer.concat(pieces.flatMap(([bytes, ends]) => [bytes, Buffer.from(ends ? '\n' : '')]));
      expect((await buffer(containerOutput(chunks))).equals(printed)).toBe(true);
    }),
    { seed: 19 },
  );
});

test.each([
  ['second', 'second'],
  ['gone', 'first'],
])('the default container of a pod that names %s is %s', (named, chosen) => {
  const metadata = { name: 'p', annotations: { 'kubectl.kubernetes.io/default-container': named } };
  const spec = { initContainers: [{ name: 'init' }], containers: [{ name: 'first' }, { name: 'second' }] };
  expect(defaultContainerOf({ metadata, spec })).toBe(chosen);
});

test("Docker's format is read too, and a line of neither is kept", async () => {
  const file = `${JSON.stringify({ log: 'größe\n', stream: 'stdout', time: STAMP })}\ntorn li`;
  expect(String(await buffer(containerOutput([Buffer.from(file)])))).toBe('größe\ntorn li');
});

test('a container that waits to restart has its last run as both of its logs', () => {
  const lastState = { terminated: { containerID: 'containerd://old' } };
  const idOf = (state, isPrevious) =>
    logOf(
      { status: { containerStatuses: [{ name: 'c', containerID: 'cri-o://new', state, lastState }] } } as never,
      'c',
      isPrevious,
    )?.[1];
  expect([{ running: {} }, { waiting: {} }].flatMap((state) => [idOf(state, false), idOf(state, true)])).toEqual([
    'new',
    'old',
    'old',
    'old',
  ]);
});

test('a piece that is seen twice counts once, and one that is missed fails the download', () => {
  const after = (...pieces: string[]) => {
    const download = new Download();
    for (const piece of pieces) download.take({ ...pod, piece }, false);
    return download.isWhole(job, undefined) && Buffer.concat(download.pieces).toString();
  };
  const [a, b, c] = ['a', 'b', 'c'].map(btoa);
  expect(after(`0 more ${a}`, `0 more ${a}`, `1 more ${b}`, `0 more ${a}`, `2 last `)).toBe('ab');
  expect(after(`0 more ${a}`)).toBe(false);
  expect(() => after(`0 more ${a}`, `2 last ${c}`)).toThrow('a part was missed');
});

test('a journal line cannot forge a field of the verdict', () => {
  const message = 'outcome=unsettled\nreason=HubNotReady\nmessage=m\njournal=yurthub: x\rhostUnchanged=yes\n';
  expect(diagnose(job, [{ ...pod, exit: { code: 42, reason: '', message } }], undefined)).toMatchObject({
    hostUnchanged: false,
    journal: ['yurthub: x\rhostUnchanged=yes'],
  });
});

test('a log for the terminal keeps its lines and tabs, and no other control character', () => {
  expect(printableLog('a\tb\n\x1b[2J\r\x9b\u202eé\n')).toBe('a\tb\n\\u001b[2J\\u000d\\u009b\\u202eé\n');
});
