import { GLOBAL_FLAGS } from '../../src/cli/command-spec.js';
import type { Command } from '../../src/cli/command.js';
import type { Flag, Flags } from '../../src/flags/flag.js';
import { HINTS } from '../../src/servant/hints.js';
import { COMMANDS } from './commands.js';

const text = (words: string) => words.replace(/(`[^`]*`)|[<*_[\]]/g, (mark, code) => code ?? `\\${mark}`);
const anchorOf = ({ name }: Command) => `#yurtctl-${name.replace(' ', '-')}`;

function flagLine({ name, alias, kind, describe, shownDefault, ifAlone }: Flag): string {
  const forms = [alias && `-${alias}`, name.length > 1 ? `--${name}` : `-${name}`].filter(Boolean).join(', ');
  const value = { switch: '', value: ifAlone ? '[=VALUE]' : ' VALUE', repeated: ' VALUE', list: ' A,B' }[kind];
  return `- \`${forms}${value}\`: ${text(describe)}.${shownDefault ? ` Default: ${text(shownDefault)}.` : ''}`;
}

/** A flag that is just as in an earlier command is only named. */
function groupLines(title: string, flags: Flags, command: Command, firstUse: Map<string, Command>): string[] {
  const lines = Object.values(flags).map(flagLine);
  const earlier = firstUse.get(lines.join());
  if (earlier) return [`**${title}:** as for [${earlier.name}](${anchorOf(earlier)}).`];
  firstUse.set(lines.join(), command);
  return [`**${title}**`, lines.join('\n')];
}

export function referencePage(): string {
  const firstUse = new Map<string, Command>();
  const sections = COMMANDS.flatMap((command) => {
    const { name, summary, note, operands, examples, groups = {} } = command;
    const lines = examples.map(([rest, purpose]) => `# ${purpose}\n${`yurtctl ${name} ${rest}`.trim()}`);
    return [
      `## yurtctl ${name}`,
      [`${text(summary)}.`, note && text(note), operands && `Arguments: \`${operands.usage}\`.`]
        .filter(Boolean)
        .join(' '),
      `\`\`\`sh\n${lines.join('\n')}\n\`\`\``,
      ...Object.entries(groups).flatMap(([title, flags]) => groupLines(title, flags, command, firstUse)),
    ];
  });
  return `${[
    '# Reference',
    '<!-- Written by `npm run docs` from the records in src. -->',
    COMMANDS.map((command) => `[${command.name}](${anchorOf(command)})`).join(' · '),
    'Flags may come before the command. A switch is turned off with `=false`. Every command takes these:',
    Object.values(GLOBAL_FLAGS).map(flagLine).join('\n'),
    ...sections,
    '## Reasons',
    "Why a node failed, or what `check --on-nodes` found on its host. A drill's reasons come with their remedies too.",
    Object.keys(HINTS)
      .sort()
      .map((reason) => `- \`${reason}\`: ${text(HINTS[reason])}`)
      .join('\n'),
  ].join('\n\n')}\n`;
}
