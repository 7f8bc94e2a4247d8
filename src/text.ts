import { closest, distance } from 'fastest-levenshtein';

const LONGEST_NAME = 253;

/** Returns "Did you mean X? " if a candidate is close enough to be a typo, or else an empty string. */
export function didYouMean(text: string, candidates: readonly string[]): string {
  if (candidates.length === 0 || text.length > LONGEST_NAME) return '';
  const best = closest(text, candidates);
  // Two edits turn any two letters into any others.
  if (distance(text, best) <= Math.min(Math.max(2, text.length / 3), text.length - 1)) return `Did you mean ${best}? `;
  const longer = candidates.find((candidate) => text.length > 3 && candidate.startsWith(text));
  return longer === undefined ? '' : `Did you mean ${longer}? `;
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

/** Formats a time as Kubernetes does: RFC 3339, in whole seconds. */
export function isoSeconds(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+/, '');
}

/** Names a few items and counts the rest, so that a message stays one line for any fleet. */
export function shortList(items: readonly string[], most = 5): string {
  const rest = items.length - most;
  return items.slice(0, most).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

/** Shows a user's text in a message with its edges and control characters visible. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 300 ? `${text.slice(0, 300)}...` : text);
}

/** A command that is safe to paste into a POSIX shell, whatever its words hold. */
export function shellLine(...words: string[]): string {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(' ');
}

/** Whether one name could be a typo of the other. */
export function isMisspelling(one: string, other: string): boolean {
  // Names that differ only in digits, such as worker-1 and worker-2, are not typos.
  return one.replace(/\d/g, '') !== other.replace(/\d/g, '') && distance(one, other) <= Math.min(2, one.length / 4);
}

/** Hides the secret half of each bootstrap token. */
export function withoutTokens(text: string): string {
  return text.replace(/\b([a-z0-9]{6})\.[a-z0-9]{16}\b/g, '$1.****************');
}

/** Matches the USER:PASSWORD@ of a URL, with any scheme, but not an image's NAME:TAG@DIGEST. */
export const LOGIN = /^(?:[^/]*\/\/|\s*)[^/:\s]*:.*@(?!sha256|sha512)/s;

/** Hides passwords and bootstrap tokens, which a user may have typed in the wrong place. */
export function withoutSecrets(text: string): string {
  return withoutTokens(text.replace(LOGIN, '[hidden]@'));
}
