import { usageError } from '../errors.js';
import { splitArguments } from '../flags/pflag.js';
import { quoted } from '../text.js';
import { COMMANDS, findCommand, flagsOf } from './command-specs.js';
import type { Values } from './completion-values.js';

/** The answer is a line with `words`, `files` or `folders`, and then one for each word. */
const REQUEST = '__offer';
/** The script of yurtctl 0.1.0, which lives on in users' start-up files, takes the words alone. */
const PLAIN_REQUEST = '__complete';
const ASK = `command yurtctl ${REQUEST}`;

const SCRIPTS: ReadonlyMap<string, string> = new Map([
  [
    'bash',
    `_yurtctl() {
  local kind word
  COMPREPLY=()
  {
    read -r kind
    while read -r word; do COMPREPLY+=("$word"); done
  } <<<"$(${ASK} "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)"
  case $kind in
    words) compopt +o default ;;
    folders) compopt +o default -o dirnames ;;
  esac 2>/dev/null
  return 0
}
complete -o default -F _yurtctl yurtctl`,
  ],
  [
    'zsh',
    `_yurtctl() {
  local -a answer=(\${(f)"$(${ASK} "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compset -P 1 '-*='
  case $answer[1] in
    words) compadd -- $answer[2,-1] ;;
    folders) _files -/ ;;
    *) _files ;;
  esac
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }
compdef _yurtctl yurtctl`,
  ],
]);

const OPERANDS: ReadonlyMap<string, readonly string[]> = new Map([
  ['token', ['create', 'list', 'delete']],
  ['completion', [...SCRIPTS.keys()]],
]);

export function completionScript(shell: string | undefined, loginShell = ''): string {
  const script = SCRIPTS.get(shell ?? (loginShell.endsWith('zsh') ? 'zsh' : 'bash'));
  if (script !== undefined) return script;
  throw usageError(`There is no completion for ${quoted(shell ?? '')}`, 'Use bash or zsh.');
}

/** Gives nothing unless a completion script is asking. The last word is the one being typed. */
export async function answerCompletion([request, ...words]: readonly string[]): Promise<string | undefined> {
  if (request !== REQUEST && request !== PLAIN_REQUEST) return undefined;
  const values = await offerFor(rejoined(words));
  const [kind, offered] = typeof values === 'string' ? [values, []] : ['words', values];
  return [...(request === REQUEST ? [kind] : []), ...offered].join('\n');
}

/** bash makes three words of --FLAG=VALUE. */
function rejoined(words: readonly string[]): string[] {
  return words.reduce<string[]>(
    (line, word, index) =>
      word === '=' || words[index - 1] === '=' ? [...line.slice(0, -1), (line.at(-1) ?? '') + word] : [...line, word],
    [],
  );
}

async function offerFor(line: readonly string[]): Promise<Values> {
  const [before, typed] = [line.slice(0, -1), line.at(-1) ?? ''];
  const outline = splitArguments(before, flagsOf(undefined)).words;
  const { command } = findCommand(outline.slice(outline[0] === 'help' ? 1 : 0));
  const flags = flagsOf(command);
  if (/^-[^=]*$/.test(typed))
    return startingWith(
      typed,
      Object.keys(flags).map((name) => `--${name}`),
    );

  const last = splitArguments(line, flags).flags.at(-1);
  const earlier = splitArguments(before, flags);
  const awaited = earlier.flags.at(-1);
  const isValue = typed.startsWith('-') || (awaited?.detached && awaited.value === undefined);
  if (!last || !isValue) return startingWith(typed, wordsAfter(earlier.words));

  const { name, value = '' } = last;
  if (flags[name]?.kind === 'switch') return startingWith(value, ['true', 'false']);
  const values = (await import('./completion-values.js')).valuesOf(command?.name, name);
  if (typeof values === 'string') return values;
  return startingWith(value, flags[name]?.kind === 'list' ? withOneMore(value, values) : values);
}

function wordsAfter(words: readonly string[]): readonly string[] {
  const [first, ...rest] = words.slice(words[0] === 'help' ? 1 : 0);
  const names = COMMANDS.map(({ name }) => name.split(' '));
  if (first === undefined) return [...new Set(names.flatMap((parts) => parts.slice(0, 1)))];
  if (rest.length > 0) return [];
  return OPERANDS.get(first) ?? names.filter(([name]) => name === first).flatMap((parts) => parts.slice(1));
}

/** Only known items are given back, since the script of 0.1.0 has the shell expand its answer. */
function withOneMore(list: string, choices: readonly string[]): string[] {
  const items = list.split(',').slice(0, -1);
  if (!items.every((item) => choices.includes(item))) return [];
  return choices.filter((choice) => !items.includes(choice)).map((choice) => [...items, choice].join());
}

function startingWith(typed: string, words: readonly string[]): string[] {
  return words.filter((word) => word.startsWith(typed));
}
