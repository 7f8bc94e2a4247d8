import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { copyFile, mkdir, writeFile } from 'node:fs/promises';
import { basename, isAbsolute, join } from 'node:path';

// The loaders of musl and glibc both take --library-path, so the host's own C library is never used.
const LOADER = /^ld(-[\w.-]+|64)?\.so\.\d+$/;

/**
 * Makes a folder whose script `node` runs this program on any host of its architecture, and whose `digest` names it.
 * `libraries` are those that the program has loaded, by the names under which it asked for them.
 */
export async function packNodejs(program: string, libraries: readonly string[], folder: string): Promise<void> {
  // The vDSO, which the kernel provides, has no file.
  const files = new Map(libraries.filter((path) => isAbsolute(path)).map((path) => [basename(path), path]));
  files.delete(basename(program));
  files.set('node', program);
  const loader = [...files.keys()].find((name) => LOADER.test(name));
  const start = loader ? `"$lib/${loader}" --library-path "$lib" "$lib/node"` : '"$lib/node"';
  const script = `#!/bin/sh\n# Written by yurtctl.\nlib=\${0%/*}/lib\nexec ${start} "$@"\n`;

  const hash = createHash('sha256').update(script);
  await mkdir(join(folder, 'lib'), { recursive: true });
  for (const [name, path] of files) {
    await copyFile(path, join(folder, 'lib', name));
    for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20 })) hash.update(chunk as Buffer);
  }
  await writeFile(join(folder, 'node'), script, { mode: 0o755 });
  await writeFile(join(folder, 'digest'), `${hash.digest('hex')}\n`);
}
