// Released command lines keep their exit codes, so a flag that cannot act gets a warning, not a refusal.
import type { Arguments } from '../flags/arguments.js';
import { EVACUATION_FLAGS } from './add-on-flags.js';
import type { CommandSpec } from './command-specs.js';

export function noEffect(args: Arguments, flags: readonly string[], where: string): string[] {
  return flags.filter((name) => args.given(name)).map((name) => `--${name} has no effect ${where}.`);
}

/** The warnings that the command line alone calls for. */
export function idleFlagWarnings(command: CommandSpec['name'], args: Arguments): string[] {
  switch (command) {
    case 'completion':
    case 'webhook':
      return args.raw('output') === 'text' ? [] : noEffect(args, ['output'], `on what ${command} prints`);
    case 'evacuate':
      return args.toggle('undo')
        ? noEffect(args, Object.keys(EVACUATION_FLAGS), "with --undo, which clears all of yurtctl's marks")
        : [];
    case 'check rbac':
      return args.words.length === 0 ? noEffect(args, ['namespace'], 'without a workload') : [];
    case 'token':
      return args.words[0] === 'create' && args.list('usages')?.join() === 'signing'
        ? noEffect(args, ['groups'], 'on a token that is not for authentication')
        : [];
    default:
      return [];
  }
}
