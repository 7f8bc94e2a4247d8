import { expect, test } from '@jest/globals';
import { Readable } from 'node:stream';
import protobuf from 'protobufjs';
import { readProtobufList } from '../../src/kube/protobuf-list.js';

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
