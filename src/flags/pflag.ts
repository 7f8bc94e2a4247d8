import type { Flag } from './flag.js';

export interface FlagToken {
  name: string;
  /** The flag as it was typed, without its value. */
  rawName: string;
  value?: string;
  /** The value was the next word. */
  detached: boolean;
}

/**
 * Splits a command line as Go's pflag does: `--f v`, `--f=v`, `-f v`, `-fv`, `-f=v`, grouped `-tf v`, and `--`.
 * A switch takes a value only after `=`. Node's parseArgs knows neither `-f=v` nor `-ty=false`.
 * If two of `flags` share a name or a letter, the later one wins.
 */
export function splitArguments(
  argv: readonly string[],
  flags: readonly Flag[],
): { words: string[]; flags: FlagToken[] } {
  const needsValue = new Map(flags.map(({ name, kind, ifAlone }) => [name, kind !== 'switch' && !ifAlone]));
  const longNames = new Map(flags.map(({ name, alias = name }) => [alias, name]));
  const takesValue = (name: string): boolean => needsValue.get(name) ?? false;
  const rest = [...argv];
  const [words, tokens]: [string[], FlagToken[]] = [[], []];
  const add = (name: string, rawName: string, attached: string | undefined): void => {
    const detached = attached === undefined && takesValue(name);
    tokens.push({ name, rawName, value: detached ? rest.shift() : attached, detached });
  };

  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    const [, long, value] = /^--([^][^=]*)(?:=([^]*))?$/.exec(arg) ?? [];
    if (arg === '--') words.push(...rest.splice(0));
    else if (long !== undefined) add(long, `--${long}`, value);
    else if (!/^-[^]/.test(arg)) words.push(arg);
    else {
      for (let at = 1; at < arg.length; at++) {
        const [short, after] = [arg.charAt(at), arg.slice(at + 1)];
        const name = longNames.get(short) ?? short;
        const isLast = after.startsWith('=') || takesValue(name);
        add(name, `-${short}`, isLast && after !== '' ? after.replace(/^=/, '') : undefined);
        if (isLast) break;
      }
    }
  }
  return { words, flags: tokens };
}
