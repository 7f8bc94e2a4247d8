import { filterEntries, mapValues } from '../collections.js';
import { usageError } from '../errors.js';
import { quoted } from '../text.js';
import { type Flag, type Flags, namesOf, type Values } from './flag.js';
import { splitArguments } from './pflag.js';

/** A command line's flags and operands. A value is checked when its flag is read. */
export class Arguments {
  constructor(
    /** The values as typed, by flag name. A switch has "true" or "false". */
    private readonly typed: ReadonlyMap<string, readonly string[]>,
    readonly words: readonly string[] = [],
    /** Warnings about the command line itself. */
    readonly warnings: readonly string[] = [],
  ) {}

  given(name: string): readonly string[] | undefined {
    return this.typed.get(name);
  }

  read<T>(flag: Flag<T>): T {
    return flag.read(this.given(flag.name));
  }

  readAll<F extends Flags>(flags: F): Values<F> {
    return mapValues(flags, (flag) => this.read(flag)) as Values<F>;
  }

  /** Like `readAll`, but the result has no key for a flag that was not given. */
  readGiven<F extends Flags>(flags: F): Partial<Values<F>> {
    return this.readAll(filterEntries(flags, ({ name }) => this.typed.has(name))) as Partial<Values<F>>;
  }

  /** Returns a copy that takes the values in `others` for the flags that were not given. */
  over(others: ReadonlyMap<string, readonly string[]>): Arguments {
    return new Arguments(new Map([...others, ...this.typed]), this.words, this.warnings);
  }

  without(...names: string[]): Arguments {
    return new Arguments(new Map([...this.typed].filter(([name]) => !names.includes(name))), this.words, this.warnings);
  }
}

/** Parses arguments that convert has written, or is about to. Flags must have the form --NAME or --NAME=VALUE. */
export function plainArguments(argv: readonly string[], flags: Flags): Arguments {
  const split = splitArguments(argv, Object.values(flags));
  const typed = new Map<string, string[]>();
  for (const { name, rawName, value } of split.flags) {
    const kind = Object.values(flags).find((flag) => flag.name === name)?.kind;
    if (kind === 'switch' ? ![undefined, 'true', 'false'].includes(value) : !kind || value === undefined) {
      const hint = `Give --NAME=VALUE, or a switch, of: ${namesOf(flags).join(', ')}.`;
      throw usageError(`Cannot pass on ${quoted(rawName)} like that`, hint);
    }
    typed.set(name, [...(typed.get(name) ?? []), value ?? 'true']);
  }
  return new Arguments(typed, split.words);
}
