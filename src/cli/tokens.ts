import { parseArgs } from 'node:util';
import { usageError } from '../errors.js';
import { didYouMean, quoted } from '../text.js';
import { badValue } from './arguments.js';
import { COMMANDS, type CommandSpec, flagsOf } from './command-specs.js';
import type { Flag, Flags } from './flags.js';

const SWITCH_VALUES: ReadonlyMap<string, boolean> = new Map([
  ...['1', 't', 'true'].map((text) => [text, true] as const),
  ...['0', 'f', 'false'].map((text) => [text, false] as const),
]);

const BUILT_IN: Flags = {
  help: { kind: 'switch', describe: '', alias: 'h' },
  version: { kind: 'switch', describe: '' },
};
const EVERY_FLAG: Flags = Object.fromEntries([BUILT_IN, ...COMMANDS.map(flagsOf)].flatMap(Object.entries<Flag>));

type Token = NonNullable<ReturnType<typeof parseArgs>['tokens']>[number];

function tokenize(argv: readonly string[]): Token[] {
  const options = Object.entries(EVERY_FLAG).map(([name, { kind, alias }]) => {
    const short = alias ?? (name.length === 1 ? name : undefined);
    return [name, { type: kind === 'switch' ? 'boolean' : 'string', ...(short && { short }) }] as const;
  });
  // parseArgs does not know the form -x=value.
  const args = argv.map((arg, index) => {
    const long = options.find(([, { short }]) => short && arg.startsWith(`-${short}=`))?.[0];
    return long && argv[index - 1] !== '--hub-arg' ? `--${long}${arg.slice(2)}` : arg;
  });
  return parseArgs({ args, options: Object.fromEntries(options), strict: false, tokens: true }).tokens;
}

/** Even a command line that is refused gets its error in the format that it asked for. */
export function peek(argv: readonly string[]): { command?: string; output?: string; dryRun: boolean } {
  const tokens = tokenize(argv);
  const options = tokens.filter((token) => token.kind === 'option');
  return {
    command: tokens.find((token) => token.kind === 'positional')?.value,
    output: options.findLast(({ name }) => name === 'output')?.value,
    dryRun: options.some(({ name }) => name === 'dry-run'),
  };
}

/**
 * Checks the command line and rewrites it in the one form that yargs cannot misread. Left to itself,
 * yargs takes --dry-run=client as false, strips quotes from values, and accepts --no-NAME for any flag.
 */
export function canonicalize(argv: readonly string[], program: string): { command?: CommandSpec; argv: string[] } {
  const tokens = tokenize(argv);
  const words = tokens.filter((token) => token.kind === 'positional').map(({ value }) => value);
  const wantsHelp = words[0] === 'help';
  const [name, ...operands] = wantsHelp ? words.slice(1) : words;
  const command = COMMANDS.find((candidate) => candidate.name === name);
  const seeHelp = `See \`${[program, command?.name, '--help'].filter(Boolean).join(' ')}\`.`;
  const known = { ...BUILT_IN, ...flagsOf(command) };
  if (name !== undefined && !command) {
    throw usageError(
      `Unknown command ${quoted(name)}`,
      didYouMean(
        name,
        COMMANDS.map((spec) => spec.name),
      ) + seeHelp,
    );
  }

  const switches = new Map(wantsHelp ? [['help', true]] : []);
  const values: string[] = [];
  for (const { name: flagName, rawName, value, inlineValue } of tokens.filter((token) => token.kind === 'option')) {
    const kind = Object.hasOwn(known, flagName) ? known[flagName]?.kind : undefined;
    if (kind === undefined) {
      const suggestion =
        flagName.length > 1
          ? didYouMean(
              rawName,
              Object.keys(known).map((key) => `--${key}`),
            )
          : '';
      throw usageError(`Unknown flag ${quoted(rawName)}`, suggestion + seeHelp);
    }
    if (kind === 'switch') {
      const isOn = value === undefined || SWITCH_VALUES.get(value.toLowerCase());
      if (isOn === undefined)
        throw badValue(flagName, value ?? '', `Give --${flagName} alone, or with =true or =false.`);
      switches.set(flagName, isOn);
    } else if (value === undefined || (!inlineValue && kind !== 'repeated' && /^-[-a-z]/.test(value))) {
      // Swallowing the next flag, after an unset shell variable, could swallow --dry-run.
      throw usageError(`${rawName} needs a value`, seeHelp);
    } else {
      values.push(`--${flagName}`, value);
    }
  }
  const extra = operands[command?.operand ? 1 : 0];
  if (extra !== undefined) {
    throw usageError(`Unexpected argument ${quoted(extra)}`, `Nodes go in flags, separated by commas. ${seeHelp}`);
  }
  const toggles = [...switches].map(([flagName, isOn]) => `--${flagName}=${String(isOn)}`);
  return { command, argv: [...(command ? [command.name, ...operands] : []), ...toggles, ...values] };
}
