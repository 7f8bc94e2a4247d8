import * as v from 'valibot';
import { parseJson } from '../../stored.js';

const LINE_FEED = 10;
const dockerLine = v.object({ log: v.string() });

/** What a container printed, from the file that its runtime keeps. */
export async function* containerOutput(file: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of file) {
    const unread = Buffer.concat([rest, chunk]);
    const end = unread.lastIndexOf(LINE_FEED) + 1;
    rest = unread.subarray(end);
    yield withoutStamps(unread.subarray(0, end));
  }
  yield withoutStamps(rest);
}

/** Strips the runtime's framing from each line. Latin-1 maps every byte to a character, so no byte is changed. */
function withoutStamps(lines: Buffer): Buffer {
  const text = lines.toString('latin1').replace(/[^\n]+\n?/g, (line) => {
    const [stamp, tag] = /^\S+ std(?:out|err) ([FP])\S* /.exec(line) ?? [];
    // P marks a piece of a longer line.
    if (stamp) return tag === 'P' ? line.slice(stamp.length).replace(/\n$/, '') : line.slice(stamp.length);
    const entry = parseJson(Buffer.from(line, 'latin1').toString());
    return v.is(dockerLine, entry) ? Buffer.from(entry.log).toString('latin1') : line;
  });
  return Buffer.from(text, 'latin1');
}
