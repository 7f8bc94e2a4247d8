// Finds yurtctl's command lines in prose and in shell code.
import { findCommand } from '../commands.js';

/** Stands for text that is known only when the program runs. */
export const HOLE = '…';

const PROGRAM = String.raw`(?:sudo )?(?:yurtctl|kubectl yurt)`;
const QUOTED = new RegExp(String.raw`(\brun:?\s+)?\x60(?:[^\x60]*&& )?${PROGRAM}\s+([^\x60]+)\x60`, 'gi');
const UNQUOTED = new RegExp(String.raw`\brun:? ${PROGRAM} (\S+(?: (?:-\S+|\S*[…$]\S*))*)`, 'gi');
const IN_SHELL = new RegExp(String.raw`(?:^\s*(?:\$ )?|\| |&& )${PROGRAM} (.+)`, 'gm');

/** The words of the first command, as a shell would split them. Expansions become holes. */
export function shellWords(line: string): string[] {
  const tokens = line.replace(/[<$]\(.*\)|\$\{?\w+\}?/g, HOLE).match(/(?:'[^']*'|"[^"]*"|\S)+/g) ?? [];
  const end = tokens.findIndex((token) => /^(#|\||&|;|\d?>|<)/.test(token));
  return tokens.slice(0, end < 0 ? undefined : end).map((token) => token.replace(/'([^']*)'|"([^"]*)"/g, '$1$2'));
}

/** A command's bare name, as in "the output of `yurtctl init`", is no command line, unless one is told to run it. */
export function linesInProse(text: string): string[][] {
  const quoted = [...text.matchAll(QUOTED)]
    .filter(([, run, line]) => run ?? findCommand(shellWords(line)).command?.name !== line)
    .map(([, , line]) => line);
  const unquoted = [...text.matchAll(UNQUOTED)].map(([, line]) => line.replace(/[.,;]$/, ''));
  return [...quoted, ...unquoted].map(shellWords);
}

/** A hint may leave out the program's name, as in `check rbac ds/NAME`. */
export function namelessLines(text: string): string[][] {
  return [...text.matchAll(/`([^`]+)`/g)]
    .map(([, line]) => shellWords(line))
    .filter((words) => findCommand(words).command && findCommand(words).operands.length > 0);
}

export function linesInShell(code: string): string[][] {
  return [...code.replace(/\\\n/g, ' ').matchAll(IN_SHELL)].map(([, line]) => shellWords(line));
}

export function linesInMarkdown(page: string): string[][] {
  return page.split(/^ *```/m).flatMap((part, index) => {
    if (index % 2 === 0) return linesInProse(part);
    // A transcript's other lines are output, which may begin with the program's name.
    const code = /^(sh|bash|shell)\n/.test(part) ? part : (part.match(/^\s*(\$|yurtctl \S+ -).*/gm) ?? []).join('\n');
    return [...linesInShell(code), ...linesInProse(part)];
  });
}
