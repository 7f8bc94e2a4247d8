import { printable } from '../../terminal.js';

export type Sample = readonly [labels: Readonly<Record<string, string>>, value: number | boolean];

/** All are gauges, and their names begin with yurtctl_. */
export type Metric = readonly [name: string, help: string, samples: readonly Sample[]];

/**
 * With no timestamps, which the textfile collector and the push gateway refuse. The files of two commands and of several
 * clusters can share a folder, since each has its context. A command that has failed knows only the one that it was given.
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

/** One sample for each state, of which one is 1, so that an alert on any of them also resolves. */
export function oneOfStates(labels: Sample[0], key: string, states: readonly string[], state: string): Sample[] {
  return states.map((one) => [{ ...labels, [key]: one }, one === state]);
}

function labelsOf(labels: Record<string, string | undefined>): string {
  return Object.entries(labels)
    .flatMap(([key, value]) => (value === undefined ? [] : `${key}="${printable(value).replace(/["\\]/g, '\\$&')}"`))
    .join(',');
}
