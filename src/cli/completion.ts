import { usageError } from '../errors.js';
import { quoted } from '../text.js';
import { COMPLETION_REQUEST } from './parser.js';

// yargs adds descriptions when it sees zsh in these variables. One plain format serves both shells.
const ASK = `SHELL=sh ZSH_NAME= command yurtctl ${COMPLETION_REQUEST}`;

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
