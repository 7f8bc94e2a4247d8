import type { Completions } from '../../flags/flag.js';
import { splitArguments } from '../../flags/pflag.js';
import { flagsOf } from '../command-spec.js';
import { type Command, findCommand } from '../command.js';
import { withoutHelp } from './command-line.js';

/** The argument with which a completion script calls us. We print `words`, `files` or `folders`, then a word a line. */
export const OFFER_REQUEST = '__offer';

/** Returns undefined unless a completion script is asking. The last word is the one being typed. */
export function answerCompletion(
  commands: readonly Command[],
  [request, ...words]: readonly string[],
): string | undefined {
  if (request !== OFFER_REQUEST) return undefined;
  const values = offerFor(commands, rejoined(words));
  const [kind, offered] = typeof values === 'string' ? [values, []] : ['words', values];
  return [kind, ...offered].join('\n');
}

/** Joins the three words into which bash splits --FLAG=VALUE. */
function rejoined(words: readonly string[]): string[] {
  return words.reduce<string[]>(
    (line, word, index) =>
      word === '=' || words[index - 1] === '=' ? [...line.slice(0, -1), (line.at(-1) ?? '') + word] : [...line, word],
    [],
  );
}

function offerFor(commands: readonly Command[], line: readonly string[]): Completions {
  const [before, typed] = [line.slice(0, -1), line.at(-1) ?? ''];
  const flags = flagsOf(findCommand(commands, withoutHelp(splitArguments(before, flagsOf(undefined)).words)).command);
  const longForms = flags.map(({ name }) => `--${name}`);
  if (/^-[^=]*$/.test(typed)) return startingWith(typed, longForms);

  const last = splitArguments(line, flags).flags.at(-1);
  const earlier = splitArguments(before, flags);
  const awaited = earlier.flags.at(-1);
  const isValue = typed.startsWith('-') || (awaited?.detached && awaited.value === undefined);
  if (!last || !isValue) return startingWith(typed, wordsAfter(commands, withoutHelp(earlier.words)));

  const { name, value = '' } = last;
  const { kind, offers = [] } = flags.find((flag) => flag.name === name) ?? {};
  if (kind === 'switch') return startingWith(value, ['true', 'false']);
  if (typeof offers === 'string') return offers;
  return startingWith(value, kind === 'list' ? withOneMore(value, offers) : offers);
}

function wordsAfter(commands: readonly Command[], [first, ...rest]: readonly string[]): readonly string[] {
  const names = commands.map(({ name }) => name.split(' '));
  if (first === undefined) return [...new Set(names.flatMap((parts) => parts.slice(0, 1)))];
  if (rest.length > 0) return [];
  const offers = findCommand(commands, [first]).command?.operands?.offers;
  return offers ?? names.filter(([name]) => name === first).flatMap((parts) => parts.slice(1));
}

/** Completes a comma-separated list, unless it has an unknown item: typed text must not go back to the shell. */
function withOneMore(list: string, choices: readonly string[]): string[] {
  const items = list.split(',').slice(0, -1);
  if (!items.every((item) => choices.includes(item))) return [];
  return choices.filter((choice) => !items.includes(choice)).map((choice) => [...items, choice].join());
}

function startingWith(typed: string, words: readonly string[]): string[] {
  return words.filter((word) => word.startsWith(typed));
}
