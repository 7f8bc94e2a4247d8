import { usageError } from '../../errors.js';
import { type Flag, toggle } from '../../flags/flag.js';
import { badValue } from '../../flags/forms.js';
import { type FlagToken, splitArguments } from '../../flags/pflag.js';
import { didYouMean, quoted, withoutSecrets } from '../../text.js';
import { flagsOf } from '../command-spec.js';
import { type Command, findCommand, type FlagValues, withVariants } from '../command.js';
import type { Io } from '../io.js';

const SWITCH_VALUES: ReadonlyMap<string, boolean> = new Map([
  ...['1', 't', 'true'].map((text) => [text, true] as const),
  ...['0', 'f', 'false'].map((text) => [text, false] as const),
]);

const BUILT_IN = [toggle('help', '', { alias: 'h' }), toggle('version', '')];

// On a command that has no --node-pool or --pool, whoever types one means --in-pool.
const MEANT = new Map(['--node-pool', '--pool'].map((typed) => [typed, '--in-pool']));

const ownFlagsOf = (command: Command | undefined): Flag[] => [...flagsOf(command), ...(command?.hiddenFlags ?? [])];

export function withoutHelp(words: readonly string[]): readonly string[] {
  return words.slice(words[0] === 'help' ? 1 : 0);
}

/**
 * Flags may come before the command, and commands may differ on a flag's letter and kind, so each candidate command
 * is tried in turn. Other commands' flags are included only so that an error can name a stray one without its value.
 */
function tokenize(commands: readonly Command[], argv: readonly string[]): { words: string[]; flags: FlagToken[] } {
  const everyFlag = [...BUILT_IN, ...commands.flatMap(ownFlagsOf)];
  // Trying every command would slow --help by a tenth.
  for (const command of withVariants(commands).filter(({ name }) => argv.includes(name.replace(/ .*/, '')))) {
    const split = splitArguments(argv, [...everyFlag, ...ownFlagsOf(command)]);
    if (findCommand(commands, withoutHelp(split.words)).command === command) return split;
  }
  return splitArguments(argv, everyFlag);
}

/** Reads a few flags without validation, so that even a refused command line gets its error in the requested format. */
export function peekFlags(
  commands: readonly Command[],
  argv: readonly string[],
): {
  command?: string;
  context?: string;
  output?: string;
  dryRun: boolean;
  verbosity: number;
} {
  const { words, flags } = tokenize(commands, argv);
  const dryRun = flags.findLast(({ name }) => name === 'dry-run');
  return {
    command: findCommand(commands, words).command?.name ?? words[0],
    context: flags.findLast(({ name }) => name === 'context')?.value,
    output: flags.findLast(({ name }) => name === 'output')?.value,
    dryRun: dryRun !== undefined && SWITCH_VALUES.get(dryRun.value?.toLowerCase() ?? '') !== false,
    verbosity: Number(flags.findLast(({ name }) => name === 'v')?.value ?? 0),
  };
}

export interface CommandLine {
  command?: Command;
  operands: string[];
  given: FlagValues;
  warnings: string[];
}

/**
 * Parses the command line as the Go yurtctl did. yargs, which lays out the help, would take --dry-run=client as false,
 * strip quotes from values, and accept --no-NAME for any flag.
 */
export function parseCommandLine(commands: readonly Command[], argv: readonly string[], io: Io): CommandLine {
  const tokens = tokenize(commands, argv);
  const words = withoutHelp(tokens.words);
  const [name] = words;
  const { command, operands } = findCommand(commands, words);
  const seeHelp = `See \`${[io.programName, command?.name, '--help'].filter(Boolean).join(' ')}\`.`;
  if (name !== undefined && !command) {
    const names = commands.map((other) => other.name);
    const meant = names.find((other) => other.startsWith(`${name} `));
    const hint = meant ? `Did you mean ${meant}? ` : didYouMean(name, names);
    throw usageError(`Unknown command ${quoted(meant ? words.slice(0, 2).join(' ') : name)}`, hint + seeHelp);
  }

  const known = new Map([...BUILT_IN, ...ownFlagsOf(command)].map((flag) => [flag.name, flag]));
  const given: FlagValues = new Map(tokens.words[0] === 'help' ? [['help', ['true']]] : []);
  for (const token of tokens.flags.map((typed) => withoutNegation(typed, known))) {
    const flag = known.get(token.name);
    // A short flag may have matched another command's flag of the same name, so the spelling is checked too.
    if (!flag || ![`--${flag.name}`, `-${flag.alias ?? flag.name}`].includes(token.rawName)) {
      const names = [...BUILT_IN, ...flagsOf(command)].map((shown) => `--${shown.name}`);
      const suggestion = token.name.length > 1 ? didYouMean(MEANT.get(token.rawName) ?? token.rawName, names) : '';
      throw usageError(`Unknown flag ${quoted(token.rawName)}`, suggestion + seeHelp);
    }
    const earlier = flag.kind === 'list' || flag.kind === 'repeated' ? (given.get(token.name) ?? []) : [];
    given.set(token.name, [...earlier, valueOf(token, flag, seeHelp)]);
  }
  const extra = operands[command?.operands?.most ?? 0];
  if (extra !== undefined) {
    const owner = [...known.values()].find(
      ({ ifAlone, name, offers }) => ifAlone && given.has(name) && offers?.includes(extra),
    );
    const hint = owner ? `Did you mean --${owner.name}=${extra}? ` : (command?.strayHint ?? '');
    throw usageError(`Unexpected argument ${quoted(withoutSecrets(extra))}`, hint + seeHelp);
  }

  const warnings = given.get('help')?.[0] === 'true' ? [] : (command?.rewrite?.(given, io.env) ?? []);
  return { command, operands, given, warnings };
}

/** A switch that is on by default can be turned off as --no-NAME. */
function withoutNegation(token: FlagToken, known: ReadonlyMap<string, Flag>): FlagToken {
  const flag = known.get(token.name.replace(/^no-/, ''));
  if (known.has(token.name) || flag?.kind !== 'switch' || flag.shownDefault !== 'true') return token;
  if (token.value !== undefined)
    throw usageError(`${token.rawName} takes no value`, `Give it alone, or --${flag.name}.`);
  return { ...token, name: flag.name, rawName: `--${flag.name}`, value: 'false' };
}

function valueOf({ name, rawName, value, detached }: FlagToken, { kind, ifAlone }: Flag, seeHelp: string): string {
  if (kind === 'switch') {
    const isOn = value === undefined || SWITCH_VALUES.get(value.toLowerCase());
    if (isOn === undefined) throw badValue(name, value ?? '', `Give --${name} alone, or with =true or =false.`);
    return String(isOn);
  }
  if (value === undefined && ifAlone) return ifAlone;
  // After an unset shell variable, taking the next flag as the value could swallow --dry-run.
  if (value === undefined || (detached && kind !== 'repeated' && /^-[-a-z]/.test(value))) {
    throw usageError(`${rawName} needs a value`, seeHelp);
  }
  return value;
}
