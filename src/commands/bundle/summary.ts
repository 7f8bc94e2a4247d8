import type { MissingItem } from '../../cli/bundle/archive.js';
import { groupBy } from '../../collections.js';
import type { CheckResult } from '../../findings/check.js';
import { VERSION } from '../../package.js';
import { count, shortList } from '../../text.js';

/** What a support bundle holds and lacks. */
export interface Contents {
  context: string;
  madeAt: string;
  /** The nodes whose logs and state were collected. */
  nodes: string[];
  /** A sentence on which nodes were asked, if yurtctl chose them because the fleet is large. */
  choice?: string;
  gaps: MissingItem[];
}

const GUIDE = [
  'status.*, check.*   what those commands print',
  "inventory.json      the conversion's settings and objects",
  'objects/            those objects, their pods, and the chosen Nodes; of a Secret, only the names of its keys',
  'events.txt          their events',
  "logs/               the components' logs",
  'nodes/NODE/         journals, the state of the host, and the dates of its certificates',
];

export function summaryText(contents: Contents, status: readonly string[], checks: readonly CheckResult[]): string {
  const findings = (wanted: string): string[] =>
    checks
      .filter((check) => check.status === wanted)
      .flatMap(({ name, findings: found }) => found.map(({ message }) => `[${name}] ${message}.`));
  const sections: [string, readonly string[]][] = [
    ['Status', status],
    ['Failed checks', findings('failed')],
    ['Warnings', findings('warning')],
    ['Collected', contentLines(contents)],
    ['Files', GUIDE],
  ];
  return [
    `Support bundle of ${contents.context}, made at ${contents.madeAt} by yurtctl ${VERSION}.`,
    'Tokens, keys and passwords are replaced by [hidden]. Names and addresses are not.',
    ...sections.flatMap(([title, lines]) =>
      lines.length > 0 ? ['', title, ...lines.map((line) => `  ${line}`.trimEnd())] : [],
    ),
    '',
  ].join('\n');
}

export function contentLines({ nodes, choice, gaps }: Contents): string[] {
  return [
    `Logs and state of ${count(nodes.length, 'node')}${nodes.length > 0 ? `: ${shortList(nodes, 10)}` : ''}.`,
    ...(choice ? [choice] : []),
    ...groupBy(gaps, ({ reason, hint }) => `${reason} ${hint}`).flatMap(([, same]) => [
      `Missing: ${shortList(
        same.map(({ what }) => what),
        10,
      )}`,
      `  ${same[0].reason}: ${same[0].message}`,
      `  ${same[0].hint}`,
    ]),
  ];
}
