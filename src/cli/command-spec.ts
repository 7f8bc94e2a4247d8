import { type Flag, type Flags, orElse, value } from '../flags/flag.js';
import { duration, FILE, oneOf, UNCHECKED, wholeNumber } from '../flags/forms.js';

/** What parsing, help and completion know of a command. The build copies it into the bundle that answers --help. */
export interface CommandSpec {
  name: string;
  /** The ways to type it, where that is not just its name. */
  spellings?: readonly string[];
  /** The words that it takes: as the help shows them, how many, and what completion offers for the first. */
  operands?: { usage: string; most: number; offers?: readonly string[] };
  summary: string;
  note?: string;
  /** The task under which the first page of the help lists it. */
  heading?: string;
  /** The names of the flags that most people need, with which its help begins. */
  mainFlags?: readonly string[];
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
}

export function outputFlag(command?: CommandSpec): Flag<string> {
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
export function flagsOf(command: CommandSpec | undefined): Flag[] {
  const groups: Flags[] = [{ ...GLOBAL_FLAGS, output: outputFlag(command) }, ...Object.values(command?.groups ?? {})];
  return groups.flatMap((flags) => Object.values(flags));
}
