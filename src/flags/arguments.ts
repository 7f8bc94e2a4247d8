import { parseDuration } from '../duration.js';
import { type Refusal, usageError } from '../errors.js';
import { didYouMean, quoted } from '../text.js';

// setTimeout fires at once for anything much longer.
const LONGEST_WAIT_MS = 24 * 3_600_000;

export interface Rule {
  test: (text: string) => boolean;
  hint: string;
}

/** The parsed command line. Each reader gives undefined for a flag that was left out, and refuses a bad value. */
export class Arguments {
  constructor(
    private readonly flags: Readonly<Record<string, unknown>>,
    readonly words: readonly string[],
    /** About the command line itself. */
    readonly warnings: readonly string[] = [],
  ) {}

  without(name: string): Arguments {
    return new Arguments({ ...this.flags, [name]: undefined }, this.words, this.warnings);
  }

  toggle(name: string): boolean | undefined {
    const given = this.flags[name];
    return typeof given === 'boolean' ? given : undefined;
  }

  /** Paths may hold any character. */
  raw(name: string): string | undefined {
    return this.given(name)?.at(-1);
  }

  repeated(name: string, rule?: Rule): string[] | undefined {
    return this.given(name)?.map((text) => checked(name, text, rule));
  }

  text(name: string, rule?: Rule): string | undefined {
    const text = this.raw(name);
    return text === undefined ? undefined : checked(name, text, rule);
  }

  /** Spaces, repeats and empty items are tolerated. */
  list(name: string, rule?: Rule): string[] | undefined {
    const items = this.given(name)?.flatMap((text) => text.split(/[\s,]+/).filter(Boolean));
    return items && [...new Set(items)].map((text) => checked(name, text, rule));
  }

  choice<T extends string>(name: string, choices: readonly T[]): T | undefined {
    const text = this.text(name);
    const choice = choices.find((candidate) => candidate === text);
    if (text === undefined || choice !== undefined) return choice;
    throw badValue(name, text, `${didYouMean(text, choices)}Use one of: ${choices.join(', ')}.`);
  }

  integer(name: string, least: number): number | undefined {
    const test = (text: string): boolean => /^\d{1,9}$/.test(text) && Number(text) >= least;
    const text = this.text(name, { test, hint: `Give a whole number, ${least} or more.` });
    return text === undefined ? undefined : Number(text);
  }

  duration(name: string, leastMs: number): number | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    // kubectl reads a bare number as seconds in this one flag.
    const ms = parseDuration(name === 'request-timeout' && /^\d+$/.test(text) ? `${text}s` : text);
    if (ms !== undefined && ms >= leastMs && ms <= LONGEST_WAIT_MS) return ms;
    throw badValue(name, text, `Give a duration with its unit, such as 90s or 1h30m, from ${leastMs / 1000}s to 24h.`);
  }

  /** Every value, unchecked. */
  given(name: string): string[] | undefined {
    return this.flags[name] === undefined ? undefined : [this.flags[name]].flat().map(String);
  }
}

export function badValue(name: string, text: string, hint: string): Refusal {
  return usageError(`Invalid ${name.length === 1 ? '-' : '--'}${name} ${quoted(text)}`, hint);
}

function checked(name: string, text: string, rule: Rule | undefined): string {
  // systemd refuses a unit with a noncharacter in it, and a lone surrogate has no UTF-8 form.
  if (/[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u.test(text)) {
    throw badValue(name, text, 'Remove the line break or control character.');
  }
  if (rule && !rule.test(text)) throw badValue(name, text, rule.hint);
  return text;
}
