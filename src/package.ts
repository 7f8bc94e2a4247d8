import { readFileSync } from 'node:fs';

// This file and the bundle both sit one folder below the package's root.
const ROOT = new URL('../', import.meta.url);

export const TEMPLATES = new URL('templates/', ROOT);

export const VERSION = (JSON.parse(readFileSync(new URL('package.json', ROOT), 'utf8')) as { version: string }).version;

/** The add-ons' bundles. */
export const POD_PROGRAMS = new URL('dist/pods/', ROOT);
