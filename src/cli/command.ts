import { type Flag, type Flags, orElse, value } from '../flags/flag.js';
import { duration, FILE, oneOf, UNCHECKED, wholeNumber } from '../flags/forms.js';
import type { Call } from './call.js';
import type { Io } from './io.js';

/** The values of each flag on the command line. A switch has "true" or "false". */
export type Given = Map<string, string[]>;

/** All that is known of a command. The build copies what is not a function into the bundle that answers --help. */
export interface Command {
  name: string;
  /** The ways to type it, where that is not just its name. */
  spellings?: readonly string[];
  /** The words that it takes: as the help shows them, how many, and what completion offers for the first. */
  operands?: { usage: string; most: number; offers?: readonly string[] };
  summary: string;
  note?: string;
  /** Its flags, by their heading in the help. */
  groups?: Readonly<Record<string, Flags>>;
  /** Arguments, and what they do. */
  examples: readonly (readonly [string, string])[];
  /** Those that it takes, and that no help shows. */
  hiddenFlags?: readonly Flag[];
  /** Values of --output beside text, json and yaml. Each is a kind of text. */
  moreFormats?: readonly string[];
  /** Begins the hint for an argument that it does not take. */
  strayHint?: string;
  /** Other commands that no help lists. */
  variants?: readonly Command[];
  /** Changes the flags in place before they are read, and gives warnings. */
  rewrite?: (given: Given, env: Io['env']) => string[];
  /** Gives the exit code. */
  run: (call: Call) => Promise<number> | number;
}

export function outputFlag(command?: Command): Flag<string> {
  const formats = ['text', 'json', 'yaml', ...(command?.moreFormats ?? [])];
  return orElse(
    'text',
    value('output', formats.join(', ').replace(/, (\w+)$/, ' or $1'), oneOf(formats), { alias: 'o' }),
  );
}

export const GLOBAL_FLAGS = {
  kubeconfig: value('kubeconfig', 'Kubeconfig file', FILE, { shownDefault: '$KUBECONFIG, then ~/.kube/config' }),
  context: value('context', 'Kubeconfig context', UNCHECKED, { shownDefault: 'the current one' }),
  requestTimeoutMs: value(
    'request-timeout',
    'Time limit of one API request; 0 for none',
    // As in kubectl.
    duration(0, { isSecondsIfBare: true }),
    { shownDefault: '30s' },
  ),
  output: outputFlag(),
  verbosity: orElse('0', value('v', 'Verbosity: 1 for full lists, 4 stack traces, 6 API requests', wholeNumber(0))),
};

/** Those that its help shows, the global ones too. */
export function flagsOf(command: Command | undefined): Flag[] {
  const groups: Flags[] = [{ ...GLOBAL_FLAGS, output: outputFlag(command) }, ...Object.values(command?.groups ?? {})];
  return groups.flatMap((flags) => Object.values(flags));
}

/** A variant comes first, since it has more words. */
export function withVariants(commands: readonly Command[]): Command[] {
  return commands.flatMap((command) => [...(command.variants ?? []), command]);
}

/** The command that these words begin with, and the words after it. As for kubectl, a slash may part two words. */
export function findCommand(
  commands: readonly Command[],
  words: readonly string[],
): { command?: Command; operands: string[] } {
  const [first = '', second = ''] = words;
  const [noun = '', ...inSecond] = second.split(/\/(.*)/, 2);
  const spelt = (text: string): Command | undefined =>
    withVariants(commands).find(({ name, spellings = [name] }) => spellings.includes(text));
  const pair = spelt(`${first} ${noun}`);
  if (pair) return { command: pair, operands: [...inSecond, ...words.slice(2)] };
  return { command: spelt(first), operands: words.slice(1) };
}
