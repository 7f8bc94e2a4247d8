import protobuf from 'protobufjs';
import { isoSeconds } from '../text.js';
import { UnreadableList } from './api-error.js';
import type { Listing } from './client.js';

// A list comes as a magic number and an envelope, whose field 2 holds the list: its metadata, and then its items.
export const MAGIC = Buffer.from('k8s\0');
const [METADATA, CONTENT] = [1, 2];
const LONGEST_HEAD = 11;

// Empty fields are left out, as in JSON. With its UTF-8 check, the library would build each string as a rope of pieces.
const DIALECT = 'edition = "2023"; option features.field_presence = IMPLICIT; option features.utf8_validation = NONE;';

/** Returns a decoder of the named message into a plain object. It skips the fields that the schema lacks. */
export function decoder(name: string, schema: string): (bytes: Buffer) => unknown {
  const type = protobuf.parse(DIALECT + schema).root.lookupType(name);
  return (bytes) => type.toObject(type.decode(bytes), { longs: Number });
}

const decodeMetadata = decoder('ListMeta', 'message ListMeta { string resourceVersion = 2; string continue = 3; }');

/** Decodes a list as it streams in, keeping only what `slim` returns for each item. Throws if it is incomplete. */
export async function readProtobufList<S>(
  chunks: AsyncIterable<Buffer>,
  slim: (item: Buffer) => S | undefined,
): Promise<Listing<S>> {
  const items: S[] = [];
  let metadata: { resourceVersion?: string; continue?: string } = {};
  let unread: Buffer = Buffer.alloc(0);
  let hasMagic = false;
  /** The bytes of the list that are still to come. Undefined until the list has begun. */
  let bytesToCome: number | undefined;

  const takeFields = (isAll: boolean): void => {
    while (bytesToCome !== 0 && unread.length >= (isAll ? 1 : LONGEST_HEAD)) {
      const head = protobuf.Reader.create(unread);
      // A field's head is two varints, and each ends in a byte below 0x80.
      if (unread.subarray(0, LONGEST_HEAD).filter((byte) => byte < 0x80).length < 2) return;
      const [field, length] = [head.uint32() >>> 3, head.uint32()];
      if (bytesToCome === undefined && field === CONTENT) {
        [bytesToCome, unread] = [length, unread.subarray(head.pos)];
        continue;
      }
      const end = head.pos + length;
      if (end > unread.length) return;
      const body = unread.subarray(head.pos, end);
      unread = unread.subarray(end);
      if (bytesToCome === undefined) continue;
      bytesToCome -= end;
      if (field === METADATA) metadata = decodeMetadata(body) as typeof metadata;
      const item = field === CONTENT ? slim(body) : undefined;
      if (item !== undefined) items.push(item);
    }
  };

  for await (const chunk of chunks) {
    unread = Buffer.concat([unread, chunk]);
    if (!hasMagic && unread.length >= MAGIC.length) {
      if (!unread.subarray(0, MAGIC.length).equals(MAGIC)) throw new UnreadableList('The list is not in protobuf');
      [hasMagic, unread] = [true, unread.subarray(MAGIC.length)];
    }
    takeFields(false);
  }
  takeFields(true);
  if (bytesToCome !== 0 || !metadata.resourceVersion || metadata.continue)
    throw new UnreadableList('The list is not whole');
  return { items, resourceVersion: metadata.resourceVersion };
}

/** A decoded Time, as JSON has it. */
export function timeAsText(time: unknown): string | undefined {
  const { seconds } = (time ?? {}) as { seconds?: number };
  return seconds ? isoSeconds(seconds * 1000) : undefined;
}
