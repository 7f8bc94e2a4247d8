import { shortHash } from '../hash.js';
import { readShipped } from '../package.js';

/** The values with which a template puts components/FOLDER/program.ts in a ConfigMap. */
export function programValues(folder: string): { program: string; programHash: string } {
  const program = readShipped(`dist/pods/${folder}.js`);
  return { program, programHash: shortHash(program) };
}
