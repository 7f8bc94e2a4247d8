import { readdirSync, readFileSync } from 'node:fs';
import { getAsset, isSea } from 'node:sea';

// This file and the bundle both sit one folder below the package's root.
const ROOT = new URL('../', import.meta.url);

/** A file of the package, by its path there. The single executable holds them all. */
export function readShipped(path: string): string {
  return isSea() ? getAsset(path, 'utf8') : readFileSync(new URL(path, ROOT), 'utf8');
}

/** The executable has each folder as the names in it, one to a line. */
export function listShipped(folder: `${string}/`): string[] {
  return isSea() ? readShipped(folder).split('\n') : readdirSync(new URL(folder, ROOT));
}

export const VERSION = (JSON.parse(readShipped('package.json')) as { version: string }).version;
