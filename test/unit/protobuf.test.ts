import { expect, test } from '@jest/globals';
import { Readable } from 'node:stream';
import protobuf from 'protobufjs';
import { readProtobufList } from '../../src/kube/protobuf-list.js';
import { readProtobufWatch } from '../../src/kube/protobuf-watch.js';

const message = (...fields: [number, string | Uint8Array][]) =>
  fields
    .reduce(
      (writer, [field, value]) => writer.uint32((field << 3) | 2).bytes(Buffer.from(value)),
      protobuf.Writer.create(),
    )
    .finish();

const ITEMS = ['a', '', 'b'.repeat(300), 'c'];
function answer(...metadata: [number, string][]): Buffer {
  const list = message([1, message([2, '77'], ...metadata)], ...ITEMS.map((item): [number, string] => [2, item]));
  return Buffer.concat([
    Buffer.from('k8s\0'),
    message([1, message([1, 'v1'], [2, 'PodList'])], [2, list], [3, ''], [4, '']),
  ]);
}
const read = (...chunks: Buffer[]) => readProtobufList(Readable.from(chunks), String);

test('a list is the same wherever the link cuts it', async () => {
  const whole = answer();
  for (let at = 0; at < whole.length; at++)
    expect(await read(whole.subarray(0, at), whole.subarray(at))).toEqual({ items: ITEMS, resourceVersion: '77' });
});

test('a part of a list, a first page and JSON are refused', async () => {
  const whole = answer();
  // The last four bytes are the envelope's.
  for (let at = 0; at < whole.length - 4; at++) await expect(read(whole.subarray(0, at))).rejects.toThrow();
  await expect(read(answer([3, 'next']))).rejects.toThrow('not whole');
  await expect(read(Buffer.from('{"items":[]}'))).rejects.toThrow('not in protobuf');
});

function frame(type: string, object: string): Buffer {
  const raw = Buffer.concat([Buffer.from('k8s\0'), message([1, message([1, 'v1'], [2, 'Node'])], [2, object])]);
  const event = message([1, type], [2, message([1, raw])]);
  const length = Buffer.alloc(4);
  length.writeUInt32BE(event.length);
  return Buffer.concat([length, event]);
}
const EVENTS = [
  { type: 'ADDED', object: 'a' },
  { type: 'MODIFIED', object: 'b'.repeat(300) },
  { type: 'DELETED', object: 'c' },
];
const FRAMES = EVENTS.map(({ type, object }) => frame(type, object));
const watch = (...chunks: Buffer[]) => Readable.from(readProtobufWatch(Readable.from(chunks), String)).toArray();

test('a watch is the same wherever the link cuts it, and where it ends gives only whole events', async () => {
  const whole = Buffer.concat(FRAMES);
  for (let at = 0; at < whole.length; at++) {
    expect(await watch(whole.subarray(0, at), whole.subarray(at))).toEqual(EVENTS);
    const arrived = EVENTS.filter((_, index) => Buffer.concat(FRAMES.slice(0, index + 1)).length <= at);
    expect(await watch(whole.subarray(0, at))).toEqual(arrived);
  }
});

test("a watch's error is not read as the watched kind", async () => {
  expect(await watch(frame('ERROR', 'a Status'))).toEqual([{ type: 'ERROR', object: {} }]);
});
