import { classicFlagsOf, EDGENODE, EDGENODE_FLAGS, isEdgenode } from '../commands/classic/flags.js';
import { type Given, translateClassic } from '../commands/classic/rewrite.js';
import { usageError } from '../errors.js';
import { badValue } from '../flags/arguments.js';
import type { Flag, Flags } from '../flags/flag.js';
import { type FlagToken, splitArguments } from '../flags/pflag.js';
import { didYouMean, quoted, withoutTokens } from '../text.js';
import { COMMANDS, type CommandSpec, findCommand, flagsOf } from './command-specs.js';
import type { Io } from './io.js';

const SWITCH_VALUES: ReadonlyMap<string, boolean> = new Map([
  ...['1', 't', 'true'].map((text) => [text, true] as const),
  ...['0', 'f', 'false'].map((text) => [text, false] as const),
]);

const BUILT_IN: Flags = {
  help: { kind: 'switch', describe: '', alias: 'h' },
  version: { kind: 'switch', describe: '' },
};
const ownFlagsOf = (command: CommandSpec | undefined): Flags => ({
  ...classicFlagsOf(command?.name),
  ...flagsOf(command),
});
const EVERY_FLAG: Flags = Object.fromEntries([BUILT_IN, ...COMMANDS.map(ownFlagsOf)].flatMap(Object.entries<Flag>));
// -e is a switch on convert, and a list of nodes on its edgenode subcommand.
const EDGENODE_OWN: Flags = {
  ...ownFlagsOf(findCommand(['convert']).command),
  'enable-app-manager': { kind: 'switch', describe: '' },
  ...EDGENODE_FLAGS,
};

/**
 * Flags may come before the command, so it is found by reading the line as each command would. Commands may differ on a
 * flag's letter and kind. The others' flags are there only so that a stray one is split from its value, and named.
 */
function tokenize(argv: readonly string[]): { words: string[]; flags: FlagToken[] } {
  const asEdgenode = splitArguments(argv, EVERY_FLAG, EDGENODE_OWN);
  if (isEdgenode(asEdgenode.words)) return asEdgenode;
  // Trying every command would slow --help by a tenth.
  for (const command of COMMANDS.filter(({ name }) => argv.includes(name.replace(/ .*/, '')))) {
    const split = splitArguments(argv, EVERY_FLAG, ownFlagsOf(command));
    if (findCommand(split.words.slice(split.words[0] === 'help' ? 1 : 0)).command === command) return split;
  }
  return splitArguments(argv, EVERY_FLAG);
}

/** Even a command line that is refused gets its error in the format that it asked for. */
export function peek(argv: readonly string[]): {
  command?: string;
  output?: string;
  dryRun: boolean;
  verbosity: number;
} {
  const { words, flags } = tokenize(argv);
  return {
    command: findCommand(words).command?.name ?? words[0],
    output: flags.findLast(({ name }) => name === 'output')?.value,
    dryRun: flags.some(({ name }) => name === 'dry-run'),
    verbosity: Number(flags.findLast(({ name }) => name === 'v')?.value ?? 0),
  };
}

export interface CommandLine {
  command?: CommandSpec;
  operands: string[];
  /** The flags alone. */
  argv: string[];
  warnings: string[];
}

/**
 * Checks the command line and rewrites it in the one form that yargs cannot misread. Left to itself,
 * yargs takes --dry-run=client as false, strips quotes from values, and accepts --no-NAME for any flag.
 */
export function canonicalize(argv: readonly string[], { programName, env }: Io): CommandLine {
  const tokens = tokenize(argv);
  const wantsHelp = tokens.words[0] === 'help';
  const words = tokens.words.slice(wantsHelp ? 1 : 0);
  const edgenode = isEdgenode(words);
  const [name] = words;
  const { command, operands } = findCommand(edgenode ? words.toSpliced(words.indexOf(EDGENODE), 1) : words);
  const seeHelp = `See \`${[programName, command?.name, '--help'].filter(Boolean).join(' ')}\`.`;
  if (name !== undefined && !command) {
    const names = COMMANDS.map((spec) => spec.name);
    const meant = names.find((other) => other.startsWith(`${name} `));
    const hint = meant ? `Did you mean ${meant}? ` : didYouMean(name, names);
    throw usageError(`Unknown command ${quoted(meant ? words.slice(0, 2).join(' ') : name)}`, hint + seeHelp);
  }

  const current = { ...BUILT_IN, ...flagsOf(command) };
  const known = { ...classicFlagsOf(command?.name, edgenode), ...current };
  const given: Given = new Map(wantsHelp ? [['help', ['true']]] : []);
  for (const token of tokens.flags) {
    const flag = Object.hasOwn(known, token.name) ? known[token.name] : undefined;
    if (!flag) {
      const names = Object.keys(current).map((key) => `--${key}`);
      const suggestion = token.name.length > 1 ? didYouMean(token.rawName, names) : '';
      throw usageError(`Unknown flag ${quoted(token.rawName)}`, suggestion + seeHelp);
    }
    const earlier = flag.kind === 'list' || flag.kind === 'repeated' ? (given.get(token.name) ?? []) : [];
    given.set(token.name, [...earlier, valueOf(token, flag, seeHelp)]);
  }
  const extra = operands[command?.operands?.most ?? 0];
  if (extra !== undefined) {
    const hint =
      command?.name === 'check'
        ? 'Did you mean check rbac? '
        : !('edge-nodes' in current || 'autonomous-nodes' in current)
          ? ''
          : 'Nodes go in flags, separated by commas. ';
    throw usageError(`Unexpected argument ${quoted(withoutTokens(extra))}`, hint + seeHelp);
  }

  const warnings =
    given.get('help')?.[0] === 'true' ? [] : translateClassic(given, { command: command?.name, edgenode, env });
  const flags = [...given].flatMap(([flagName, values]) =>
    values.flatMap((value) =>
      known[flagName]?.kind === 'switch' ? [`--${flagName}=${value}`] : [`--${flagName}`, value],
    ),
  );
  return { command, operands, argv: flags, warnings };
}

function valueOf({ name, rawName, value, detached }: FlagToken, { kind }: Flag, seeHelp: string): string {
  if (kind === 'switch') {
    const isOn = value === undefined || SWITCH_VALUES.get(value.toLowerCase());
    if (isOn === undefined) throw badValue(name, value ?? '', `Give --${name} alone, or with =true or =false.`);
    return String(isOn);
  }
  // Swallowing the next flag, after an unset shell variable, could swallow --dry-run.
  if (value === undefined || (detached && kind !== 'repeated' && /^-[-a-z]/.test(value))) {
    throw usageError(`${rawName} needs a value`, seeHelp);
  }
  return value;
}
