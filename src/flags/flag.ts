import { FlagError } from '../errors.js';
import { LOGIN } from '../text.js';

/** What completion offers for a value. */
export type Offers = readonly string[] | 'files' | 'folders';

/** What one value of a flag may be. `parse` refuses a bad one. */
export interface Form<T> {
  parse: (text: string, flag: string) => T;
  offers?: Offers;
}

/** All that is known of a flag. Parsing, help, completion and the reference come from this. */
export interface Flag<T = unknown> {
  name: string;
  describe: string;
  alias?: string;
  /** A `list` is comma-separated, and its repeats add up. A `value` is the last one given. */
  kind: 'switch' | 'value' | 'list' | 'repeated';
  /** Its value where it is typed alone. It then takes another only after `=`. */
  ifAlone?: string;
  shownDefault?: string;
  offers?: Offers;
  /** From what was typed, which is nothing for a flag that is left out. */
  read: (typed: readonly string[] | undefined) => T;
}

/** By the name that each value has in the code. */
export type Flags = Readonly<Record<string, Flag>>;
export type Values<F extends Flags> = { [Key in keyof F]: ReturnType<F[Key]['read']> };

export type Extras = Pick<Flag, 'alias' | 'shownDefault' | 'ifAlone'>;

export function toggle(name: string, describe: string, extras?: Extras): Flag<boolean> {
  return { kind: 'switch', name, describe, ...extras, read: (typed) => typed?.at(-1) === 'true' };
}

export function value<T>(name: string, describe: string, form: Form<T>, extras?: Extras): Flag<T | undefined> {
  const read = (typed?: readonly string[]): T | undefined => typed && form.parse(typed.at(-1) ?? '', name);
  return { kind: 'value', name, describe, offers: form.offers, ...extras, read };
}

export function list<T>(name: string, describe: string, form: Form<T>, extras?: Extras): Flag<T[] | undefined> {
  // Spaces, repeats and empty items are tolerated. A password may hold a comma, and is hidden only while it is whole.
  const itemsOf = (text: string): string[] => (LOGIN.test(text) ? [text] : text.split(/[\s,]+/));
  const read = (typed?: readonly string[]): T[] | undefined =>
    typed && [...new Set(typed.flatMap(itemsOf))].filter(Boolean).map((text) => form.parse(text, name));
  return { kind: 'list', name, describe, offers: form.offers, ...extras, read };
}

/** An empty value counts as none, so that it can clear what is recorded. */
export function repeated<T>(name: string, describe: string, form: Form<T>): Flag<T[] | undefined> {
  const read = (typed?: readonly string[]): T[] | undefined =>
    typed?.filter(Boolean).map((text) => form.parse(text, name));
  return { kind: 'repeated', name, describe, offers: form.offers, read };
}

/** The flag, read as if this had been typed where it is left out. Help shows the same text. */
export function orElse<T>(text: string, flag: Flag<T | undefined>): Flag<T> {
  return { shownDefault: text || undefined, ...flag, read: (typed) => flag.read(typed ?? [text]) as T };
}

/** An empty value is most likely an unset shell variable. */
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
