import type { Command } from '../cli/command.js';
import { EXIT } from '../cli/exit.js';
import { OFFER_REQUEST } from '../cli/parser/completion.js';
import { usageError } from '../errors.js';
import { quoted } from '../text.js';

const ASK = `command yurtctl ${OFFER_REQUEST}`;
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

export const completionCommand: Command = {
  name: 'completion',
  operands: { usage: '[SHELL]', most: 1, offers: [...SCRIPTS.keys()] },
  summary: 'Print the completion script for bash or zsh',
  examples: [
    ['bash >> ~/.bashrc', 'Set it up for bash'],
    ['zsh >> ~/.zshrc', 'Set it up for zsh'],
  ],

  run(call) {
    const { args, io } = call;
    const [shell = io.env.SHELL?.endsWith('zsh') ? 'zsh' : 'bash'] = args.words;
    const script = SCRIPTS.get(shell);
    if (script === undefined) throw usageError(`There is no completion for ${quoted(shell)}`, 'Use bash or zsh.');
    call.ignoreFormat();
    io.stdout.write(`${script}\n`);
    return EXIT.ok;
  },
};
