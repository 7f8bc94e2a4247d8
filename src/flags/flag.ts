import { FlagError } from '../errors.js';
import { LOGIN } from '../text.js';

/** What shell completion offers for a flag's value. */
export type Completions = readonly string[] | 'files' | 'folders';

/** The type of a flag's value. `parse` throws for a bad value. */
export interface ValueType<T> {
  parse: (text: string, flag: string) => T;
  offers?: Completions;
}

/** A flag's definition. Parsing, help, completion and the reference are all derived from it. */
export interface Flag<T = unknown> {
  name: string;
  describe: string;
  alias?: string;
  /** A `list` is comma-separated, and its repeats add up. A `value` is the last one given. */
  kind: 'switch' | 'value' | 'list' | 'repeated';
  /** The value of the flag when it is given without one. Such a flag takes a value only after `=`. */
  ifAlone?: string;
  shownDefault?: string;
  offers?: Completions;
  /** Parses the values as typed. `typed` is undefined if the flag was not given. */
  read: (typed: readonly string[] | undefined) => T;
}

/** Flags, keyed by the name that each one's value has in the code. */
export type Flags = Readonly<Record<string, Flag>>;
export type Values<F extends Flags> = { [Key in keyof F]: ReturnType<F[Key]['read']> };

export type Extras = Pick<Flag, 'alias' | 'shownDefault' | 'ifAlone'>;

export function toggle(name: string, describe: string, extras?: Extras): Flag<boolean> {
  return { kind: 'switch', name, describe, ...extras, read: (typed) => typed?.at(-1) === 'true' };
}

export function value<T>(name: string, describe: string, form: ValueType<T>, extras?: Extras): Flag<T | undefined> {
  const read = (typed?: readonly string[]): T | undefined => typed && form.parse(typed.at(-1) ?? '', name);
  return { kind: 'value', name, describe, offers: form.offers, ...extras, read };
}

export function list<T>(name: string, describe: string, form: ValueType<T>, extras?: Extras): Flag<T[] | undefined> {
  // Spaces, repeats and empty items are tolerated. A password may hold a comma, and is hidden only while it is whole.
  const itemsOf = (text: string): string[] => (LOGIN.test(text) ? [text] : text.split(/[\s,]+/));
  const read = (typed?: readonly string[]): T[] | undefined =>
    typed && [...new Set(typed.flatMap(itemsOf))].filter(Boolean).map((text) => form.parse(text, name));
  return { kind: 'list', name, describe, offers: form.offers, ...extras, read };
}

/** A flag that may be repeated. An empty value is dropped, so that it can clear a recorded list. */
export function repeated<T>(name: string, describe: string, form: ValueType<T>): Flag<T[] | undefined> {
  const read = (typed?: readonly string[]): T[] | undefined =>
    typed?.filter(Boolean).map((text) => form.parse(text, name));
  return { kind: 'repeated', name, describe, offers: form.offers, read };
}

/** Adds a default to a flag: `text` is parsed if the flag is not given, and help shows the same text. */
export function withDefault<T>(text: string, flag: Flag<T | undefined>): Flag<T> {
  return { shownDefault: text || undefined, ...flag, read: (typed) => flag.read(typed ?? [text]) as T };
}

/** Makes a flag refuse an empty value, which is most likely an unset shell variable. */
export function notEmpty<T>(flag: Flag<T>, hint: string): Flag<T> {
  const read = (typed?: readonly string[]): T => {
    if (typed?.every((text) => /^[\s,]*$/.test(text))) throw new FlagError(flag.name, 'is empty', hint);
    return flag.read(typed);
  };
  return { ...flag, read };
}

export function namesOf(flags: Flags): string[] {
  return Object.values(flags).map(({ name }) => name);
}
