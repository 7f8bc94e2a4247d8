import { type Flag, type Flags, value, withDefault } from '../flags/flag.js';
import { duration, FILE, oneOf, UNCHECKED, wholeNumber } from '../flags/forms.js';

/** What parsing, help and completion know of a command. The build copies it into the bundle that answers --help. */
export interface CommandSpec {
  name: string;
  /** Every way to type the command, if there is more than its name. */
  spellings?: readonly string[];
  /** The positional arguments: their usage text, their maximum number, and the completions for the first. */
  operands?: { usage: string; most: number; offers?: readonly string[] };
  summary: string;
  note?: string;
  /** The heading under which the top-level help lists the command. */
  heading?: string;
  /** The names of the flags that most people need, which the command's help lists first. */
  mainFlags?: readonly string[];
  /** The command's flags, by their heading in the help. */
  groups?: Readonly<Record<string, Flags>>;
  /** Pairs of example arguments and what they do. */
  examples: readonly (readonly [string, string])[];
  /** Flags that the command accepts and that no help shows. */
  hiddenFlags?: readonly Flag[];
  /** Values of --output beside text, json and yaml. Each is a kind of text. */
  moreFormats?: readonly string[];
  /** The start of the hint that is shown for an unexpected argument. */
  strayHint?: string;
}

export function outputFlag(command?: CommandSpec): Flag<string> {
  const formats = ['text', 'json', 'yaml', ...(command?.moreFormats ?? [])];
  return withDefault(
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
    // A bare number means seconds, as in kubectl.
    duration(0, { isSecondsIfBare: true }),
    { shownDefault: '30s' },
  ),
  output: outputFlag(),
  verbosity: withDefault(
    '0',
    value('v', 'Verbosity: 1 for full lists, 4 stack traces, 6 API requests', wholeNumber(0)),
  ),
};

/** Returns the flags that a command's help shows, including the global ones. */
export function flagsOf(command: CommandSpec | undefined): Flag[] {
  const groups: Flags[] = [{ ...GLOBAL_FLAGS, output: outputFlag(command) }, ...Object.values(command?.groups ?? {})];
  return groups.flatMap((flags) => Object.values(flags));
}
