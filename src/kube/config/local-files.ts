import { open } from 'node:fs/promises';
import { getSystemErrorMap } from 'node:util';
import { messageOf } from '../../errors.js';

const LARGEST_FILE = 16 * 1024 * 1024;

/** Reads the files of one kubeconfig. A pipe, such as `<(…)`, can be read only once, so its text is kept. */
export class LocalFiles {
  private readonly piped = new Map<string, string>();

  async read(path: string): Promise<string> {
    const kept = this.piped.get(path);
    if (kept !== undefined) return kept;
    const file = await open(path);
    try {
      // A stream, because a pipe or a device has no size to ask for.
      const text = await readText(file.createReadStream({ autoClose: false }));
      if (!(await file.stat()).isFile()) this.piped.set(path, text);
      return text;
    } finally {
      await file.close();
    }
  }
}

export async function readText(stream: AsyncIterable<Buffer>): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > LARGEST_FILE) throw new Error('it is larger than 16 MiB');
  }
  return decode(Buffer.concat(chunks));
}

/** Returns an error's cause without the path that Node adds, since a credential may have been pasted as the path. */
export function causeOf(error: unknown): string {
  return getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1] ?? messageOf(error);
}

/** Whether a file's content, plain or in base64, was given in place of its path. */
export function looksLikeContent(path: string): boolean {
  return /\n|^\s*\{|^(LS0tLS|YXBpVmVyc2lvb|eyJ)[\w+/=.-]{40}|^[\w+/=]{400}/.test(path);
}

function decode(bytes: Buffer): string {
  const mark = bytes.subarray(0, 2).toString('hex');
  return new TextDecoder(mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8').decode(bytes);
}
