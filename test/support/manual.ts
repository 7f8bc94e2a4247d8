import { readFileSync } from 'node:fs';
import { ROOT } from './yurtctl.js';

/** The command lines of the first shell block under that heading, with these values for the words in capitals. */
export function stepsOf(page: string, heading: string, values: Record<string, string>): string[][] {
  const [, section] = readFileSync(`${ROOT}docs/${page}`, 'utf8').split(`# ${heading}\n`);
  const [, block] = /```sh\n([^`]*)```/.exec(section)!;
  const lines = block.split('\n').map((line) => line.replace(/#.*/, '').trim());
  return lines.filter(Boolean).map((line) => line.split(/ +/).map((word) => values[word] ?? word));
}
