import { readdirSync, readFileSync } from 'node:fs';
import { getAsset, isSea } from 'node:sea';
import { HOST_SOURCES } from './names.js';

// This file and the bundle both sit one folder below the package's root.
const ROOT = new URL('../', import.meta.url);

/** Reads a file of the package, by its path there. The single executable holds them all as assets. */
export function readShipped(path: string): string {
  return isSea() ? getAsset(path, 'utf8') : readFileSync(new URL(path, ROOT), 'utf8');
}

/** The single executable stores each folder as a list of its file names, one to a line. */
function listShipped(folder: `${string}/`): string[] {
  return isSea() ? readShipped(folder).split('\n') : readdirSync(new URL(folder, ROOT));
}

/** A checkout on Windows may have added carriage returns, which sh would take as part of each command. */
export function readScript(path: string): string {
  return readShipped(`templates/${path}`).replaceAll('\r\n', '\n');
}

/** By file name: the scripts, and the bundles of src/agent/programs that they run. */
export function servantScripts(): Record<string, string> {
  const names = listShipped('templates/servant/').filter((name) => name.endsWith('.sh'));
  const bundles = listShipped('dist/host/').sort();
  return Object.fromEntries([
    ...names.sort().map((name) => [name, readScript(`servant/${name}`)] as const),
    [HOST_SOURCES, readScript('log-collector/sources.sh')] as const,
    ...bundles.map((name) => [name, readShipped(`dist/host/${name}`)] as const),
  ]);
}

export const VERSION = (JSON.parse(readShipped('package.json')) as { version: string }).version;

/** Whether `version` is that of a later yurtctl than this one. */
export function isNewer(version = VERSION): boolean {
  return version !== VERSION && version.localeCompare(VERSION, 'en', { numeric: true }) > 0;
}
