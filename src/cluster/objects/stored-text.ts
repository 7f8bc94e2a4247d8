// The inventory and the holds are each one text in a ConfigMap, which takes 1 MiB. A large fleet's text is compressed.
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';
import { Refusal } from '../../errors.js';
import type { ConfigMap, Labels } from '../../kube/types.js';

const LARGEST = { plain: 2 ** 19, compressed: 2 ** 20 - 2 ** 14, expanded: 2 ** 26 };
// A pool's name comes in several lists, far apart, so the window must span the whole text.
const COMPRESSION = { params: { [constants.BROTLI_PARAM_QUALITY]: 5, [constants.BROTLI_PARAM_LGWIN]: 24 } };

export const compressedKey = (key: string): string => `${key}.br`;

/** Returns the text stored under `key`, or undefined if it is missing or damaged. */
export function textIn({ data, binaryData }: ConfigMap, key: string): string | undefined {
  const compressed = Buffer.from(binaryData?.[compressedKey(key)] ?? '', 'base64');
  try {
    return data?.[key] ?? brotliDecompressSync(compressed, { maxOutputLength: LARGEST.expanded }).toString();
  } catch {
    return undefined;
  }
}

/** Returns the ConfigMap fields that store the text. The unused one is null, so that a merge patch removes it. */
export function fieldsFor(what: string, key: string, text: string): Record<'data' | 'binaryData', Labels | null> {
  if (Buffer.byteLength(text) <= LARGEST.plain) return { data: { [key]: text }, binaryData: null };
  const compressed = brotliCompressSync(text, COMPRESSION);
  if (compressed.length <= LARGEST.compressed)
    return { data: null, binaryData: { [compressedKey(key)]: compressed.toString('base64') } };
  throw new Refusal(
    'TooLarge',
    `${what} would need ${Math.ceil(compressed.length / 1024)} KiB even when compressed, and a ConfigMap takes 1 MiB`,
    'Give fewer pools or named nodes. --pool-from-label needs no selectors.',
  );
}
