import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { plantedIn } from './planted.js';
import { mustRun } from './run.js';

/** The files of a support bundle, by their paths in it, as tar unpacks them. */
export async function unpack(archive: string): Promise<Record<string, string>> {
  const dir = await mkdtemp(join(tmpdir(), 'yurtctl-bundle-'));
  try {
    await mustRun('tar', ['-xzf', archive, '-C', dir, '--strip-components=1']);
    const entries = await readdir(dir, { recursive: true, withFileTypes: true });
    const paths = entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
    return Object.fromEntries(
      await Promise.all(paths.map(async (path) => [relative(dir, path), await readFile(path, 'utf8')])),
    );
  } finally {
    await rm(dir, { recursive: true });
  }
}

/** By source: the file that must show that it was read. Gives what is amiss. */
export function leaksIn(files: Record<string, string>, sources: Record<string, RegExp>): string[] {
  return Object.entries(sources).flatMap(([source, expected]) => {
    const { lines, secrets } = plantedIn(source);
    const holders = (text: string) => Object.keys(files).filter((name) => files[name].includes(text));
    return [
      ...(holders(lines.at(-1)!).some((name) => expected.test(name)) ? [] : [`${source} is not in ${expected}`]),
      ...secrets.flatMap((secret) => holders(secret).map((name) => `${name} has ${secret}, of ${source}`)),
    ];
  });
}
