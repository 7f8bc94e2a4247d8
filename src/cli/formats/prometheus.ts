import { printable } from '../../terminal.js';

export type Sample = readonly [labels: Readonly<Record<string, string>>, value: number | boolean];

/** A gauge. Its name is printed with the prefix yurtctl_. */
export type Metric = readonly [name: string, help: string, samples: readonly Sample[]];

/**
 * Renders metrics without timestamps, which the textfile collector and the push gateway refuse. The labels let the
 * files of several commands and clusters share a folder.
 * After a failure, `context` is known only if --context was given.
 */
export function exposition(command: string, context: string | undefined, metrics?: readonly Metric[]): string {
  const ofRun: Metric[] = [
    ['up', 'Whether the command gave its metrics.', [[{ command }, metrics !== undefined]]],
    ['last_run_timestamp_seconds', 'When the command ran.', [[{ command }, Math.floor(Date.now() / 1000)]]],
  ];
  const lines = [...ofRun, ...(metrics ?? [])].flatMap(([name, help, samples]) => [
    ...(samples.length > 0 ? [`# HELP yurtctl_${name} ${help}`, `# TYPE yurtctl_${name} gauge`] : []),
    ...samples.map(([labels, value]) => `yurtctl_${name}{${labelsOf({ context, ...labels })}} ${Number(value)}`),
  ]);
  return `${lines.join('\n')}\n`;
}

/** Returns a sample for each state, 1 for the current one and otherwise 0, so that an alert on any state resolves. */
export function oneOfStates(labels: Sample[0], key: string, states: readonly string[], state: string): Sample[] {
  return states.map((one) => [{ ...labels, [key]: one }, one === state]);
}

function labelsOf(labels: Record<string, string | undefined>): string {
  return Object.entries(labels)
    .flatMap(([key, value]) => (value === undefined ? [] : `${key}="${printable(value).replace(/["\\]/g, '\\$&')}"`))
    .join(',');
}
