import { readFileSync } from 'node:fs';
import { shortHash } from '../hash.js';
import { POD_PROGRAMS } from '../package.js';

/** The values with which a template puts components/FOLDER/program.ts in a ConfigMap. */
export function programValues(folder: string): { program: string; programHash: string } {
  const program = readFileSync(new URL(`${folder}.js`, POD_PROGRAMS), 'utf8');
  return { program, programHash: shortHash(program) };
}
