import { usageError } from '../errors.js';
import { quoted } from '../text.js';
import { COMMANDS, findCommand, flagsOf } from './command-specs.js';

export const COMPLETION_REQUEST = '__complete';
const ASK = `command yurtctl ${COMPLETION_REQUEST}`;

const SCRIPTS: ReadonlyMap<string, string> = new Map([
  [
    'bash',
    `_yurtctl() {
  local IFS=$'\\n'
  COMPREPLY=($(compgen -W "$(${ASK} "\${COMP_WORDS[@]:1:COMP_CWORD}")" -- "\${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _yurtctl yurtctl`,
  ],
  [
    'zsh',
    `_yurtctl() {
  compadd -- \${(f)"$(${ASK} "\${(@)words[2,CURRENT]}")"} || _files
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }
compdef _yurtctl yurtctl`,
  ],
]);

export function completionScript(shell: string | undefined, loginShell = ''): string {
  const script = SCRIPTS.get(shell ?? (loginShell.endsWith('zsh') ? 'zsh' : 'bash'));
  if (script !== undefined) return script;
  throw usageError(`There is no completion for ${quoted(shell ?? '')}`, 'Use bash or zsh.');
}

/** The last word is the one being typed. With no answer, the shell offers file names. */
export function completionsFor(words: readonly string[]): string[] {
  const [typed = '', previous = ''] = words.toReversed();
  const before = words.slice(0, -1);
  const start = before.findIndex((word) => COMMANDS.some(({ name }) => name.split(' ')[0] === word));
  const { command } = findCommand(start < 0 ? [] : before.slice(start));
  const flags = flagsOf(command);
  if (typed.startsWith('-')) return Object.keys(flags).map((name) => `--${name}`);
  const awaitsValue = Object.entries(flags).some(
    ([name, { alias = name, kind }]) => kind !== 'switch' && [`--${name}`, `-${alias}`].includes(previous),
  );
  if (awaitsValue) return [];
  if (previous === 'token' && command?.name === 'token') return ['create', 'list', 'delete'];
  const names = COMMANDS.map(({ name }) => name.split(' '));
  if (start < 0) return [...new Set(names.flatMap((parts) => parts.slice(0, 1)))];
  return start === before.length - 1
    ? names.filter(([first]) => first === previous).flatMap((parts) => parts.slice(1))
    : [];
}
