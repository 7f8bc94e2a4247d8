import { parseDuration } from '../duration.js';
import { FlagError, type Refusal } from '../errors.js';
import { didYouMean, quoted, withoutSecrets } from '../text.js';
import type { ValueType } from './flag.js';

// setTimeout fires at once for anything much longer.
const LONGEST_WAIT_MS = 24 * 3_600_000;

export function badValue(name: string, text: string, hint: string): Refusal {
  const shown = quoted(withoutSecrets(text));
  return new FlagError(name, `cannot be ${shown}`, hint, `Invalid ${name.length === 1 ? '-' : '--'}${name} ${shown}`);
}

/** Returns the part of a bad value that an error may quote. */
type Shown = (text: string) => string;

/** Accepts printable text, and parses it with `read`, which returns undefined for a bad value. */
export function readAs<T>(
  read: (text: string) => T | undefined,
  hint: string | ((text: string) => string),
  shown: Shown = (text) => text,
): ValueType<T> {
  return {
    parse(text, flag) {
      // systemd refuses a unit with a noncharacter in it, and a lone surrogate has no UTF-8 form.
      if (/[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u.test(text))
        throw badValue(flag, shown(text), 'Remove the line break or control character.');
      const parsed = read(text);
      if (parsed === undefined) throw badValue(flag, shown(text), typeof hint === 'string' ? hint : hint(text));
      return parsed;
    },
  };
}

export function textThat(rule: RegExp | ((text: string) => boolean), hint: string, shown?: Shown): ValueType<string> {
  return readAs((text) => ((rule instanceof RegExp ? rule.test(text) : rule(text)) ? text : undefined), hint, shown);
}

export const ANY_TEXT = textThat(() => true, '');
/** Accepts any text. No error quotes the value, so it may be a secret. Like a path, it may hold any character. */
export const UNCHECKED: ValueType<string> = { parse: (text) => text };
export const FILE: ValueType<string> = { ...UNCHECKED, offers: 'files' };
export const FOLDER: ValueType<string> = { ...UNCHECKED, offers: 'folders' };

export function oneOf<const T extends string>(choices: readonly T[]): ValueType<T> {
  const hint = (text: string): string => `${didYouMean(text, choices)}Use one of: ${choices.join(', ')}.`;
  return { ...readAs((text) => choices.find((choice) => choice === text), hint), offers: choices };
}

/** Like `oneOf`, with a hint worded for the items of a list flag. */
export function anyOf(choices: readonly string[]): ValueType<string> {
  return { ...textThat((text) => choices.includes(text), `Use any of: ${choices.join(', ')}.`), offers: choices };
}

export function wholeNumber(least: number): ValueType<number> {
  const isValid = (text: string): boolean => /^\d{1,9}$/.test(text) && Number(text) >= least;
  return mapped(textThat(isValid, `Give a whole number, ${least} or more.`), Number);
}

/** Parses a Go duration of at most 24 hours into milliseconds. */
export function duration(leastMs: number, { isSecondsIfBare = false } = {}): ValueType<number> {
  return readAs(
    (text) => {
      const ms = parseDuration(isSecondsIfBare && /^\d+$/.test(text) ? `${text}s` : text) ?? -1;
      return ms >= leastMs && ms <= LONGEST_WAIT_MS ? ms : undefined;
    },
    `Give a duration with its unit, such as 90s or 1h30m, from ${leastMs / 1000}s to 24h.`,
  );
}

/** Parses a duration that may be given in days, such as 30d, into milliseconds. */
export const SPAN = readAs((text) => {
  const ms = /^\d{1,5}(\.\d+)?d$/.test(text) ? parseFloat(text) * 24 * 3_600_000 : parseDuration(text);
  return ms || undefined;
}, 'Give days, such as 30d, or a duration, such as 36h.');

export function mapped<T, U>(form: ValueType<T>, map: (parsed: T, flag: string) => U): ValueType<U> {
  return { ...form, parse: (text, flag) => map(form.parse(text, flag), flag) };
}

/** Also accepts an empty value, which clears what an earlier run recorded. */
export function orEmpty(form: ValueType<string>): ValueType<string> {
  return { ...form, parse: (text, flag) => text && form.parse(text, flag) };
}
