import type { WatchEvent } from './client.js';
import { decoder, MAGIC } from './protobuf-list.js';

// Each event comes after its length. Its object has the magic number and the envelope that a list has.
const LENGTH_BYTES = 4;
const decodeEvent = decoder(
  'Event',
  'message Event { string type = 1; Embedded object = 2; } message Embedded { bytes raw = 1; }',
);
const decodeEnvelope = decoder('Envelope', 'message Envelope { bytes content = 2; }');

/** Decodes a protobuf watch. An event that the stream's end cuts short is dropped, and comes with the next watch. */
export async function* readProtobufWatch<T>(
  chunks: AsyncIterable<Buffer>,
  decode: (object: Buffer) => T,
): AsyncGenerator<WatchEvent<T>> {
  let unread: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= LENGTH_BYTES) {
      const end = LENGTH_BYTES + unread.readUInt32BE();
      if (end > unread.length) break;
      yield eventOf(unread.subarray(LENGTH_BYTES, end), decode);
      unread = unread.subarray(end);
    }
  }
}

function eventOf<T>(bytes: Buffer, decode: (object: Buffer) => T): WatchEvent<T> {
  const { type, object } = decodeEvent(bytes) as { type: WatchEvent<T>['type']; object: { raw: Buffer } };
  if (type === 'ERROR') return { type, object: {} };
  const { content } = decodeEnvelope(object.raw.subarray(MAGIC.length)) as { content: Buffer };
  return { type, object: decode(content) };
}
