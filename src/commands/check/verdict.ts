import { horizonLines } from '../../checks/offline/horizon.js';
import { siteLines } from '../../checks/offline/sites.js';
import { trafficLines } from '../../checks/traffic.js';
import type { CommandRun } from '../../cli/call.js';
import { GLOBAL_FLAGS } from '../../cli/command-spec.js';
import { EXIT, printError } from '../../cli/exit.js';
import { junitOfChecks } from '../../cli/formats/junit.js';
import type { Line, Screen } from '../../cli/screen.js';
import { groupBy } from '../../collections.js';
import { clusterFlagsOf } from '../../engine/connect.js';
import type { CheckResult, Finding } from '../../findings/check.js';
import type { Arguments } from '../../flags/arguments.js';
import { count, shellLine } from '../../text.js';
import type { CheckReport } from './phases.js';

const MARKS = { ok: ['green', '✓'], warning: ['yellow', '!'], failed: ['red', '✗'], unchecked: ['grey', '?'] } as const;

type Shown = Pick<CheckReport, 'checks'> & Partial<Pick<CheckReport, 'phase' | 'sites' | 'horizons' | 'traffic'>>;

/** Prints the checks' results, or only `metrics` if they are given. Returns the exit code. */
export function showChecks(
  call: CommandRun,
  { checks: found, phase, sites, horizons, traffic }: Shown,
  metrics?: string,
): number {
  const checks = found.map((result) => ({
    ...result,
    findings: result.findings.map((finding) => forSameCluster(finding, call.args)),
  }));
  const failed = checks.filter(({ status }) => status === 'failed');
  const error = failed[0] && {
    code: 'ChecksFailed',
    message: `${count(failed.length, 'check')} failed: ${[...new Set(failed.map(({ name }) => name))].join(', ')}`,
    hint: 'Each finding has its remedy.',
  };
  const shown = { phase, checks, sites, horizons, traffic };
  const text = call.output === 'junit' ? junitOfChecks(call.command.name, checks, call.startedAt) : metrics;
  if (text === undefined) return call.report(shown, reportLines(shown, call.screen), error);
  call.io.stdout.write(text);
  if (error) printError(call.io, error);
  return error ? EXIT.failed : EXIT.ok;
}

export function reportLines({ checks, phase, sites = [], horizons = [], traffic }: Shown, screen: Screen): Line[] {
  return [
    ...checkLines(checks, screen),
    ...horizonLines(horizons, screen),
    ...trafficLines(traffic, screen),
    ...siteLines(sites, screen),
    verdictOf(checks, phase),
  ];
}

function forSameCluster(finding: Finding, args: Arguments): Finding {
  const { kubeconfig, context } = GLOBAL_FLAGS;
  const flags = clusterFlagsOf(args.readAll({ kubeconfig, context }));
  if (flags.length === 0) return finding;
  return {
    ...finding,
    command: finding.command?.replace(/(^| && )(kubectl|yurtctl) /g, (start) => `${start}${shellLine(...flags)} `),
  };
}

/** Lists the checks by group. A remedy's command is never wrapped, so that it can be copied. */
function checkLines(checks: readonly CheckResult[], screen: Screen): Line[] {
  return groupBy(checks, ({ group }) => group).flatMap(([group, members]): Line[] => [
    [['bold', group]],
    ...members.flatMap(({ name, title, status, checked, findings }): Line[] => {
      const [first = '', ...rest] = screen.wrap('    ', status === 'ok' ? title : `${title} [${name}]`);
      return [
        ['  ', MARKS[checked === false ? 'unchecked' : status], first.slice(3)],
        ...rest,
        ...findings.flatMap(({ message, remedy, command }): Line[] => [
          ...screen.wrap('    - ', `${message}.`),
          ...screen.wrap('      ', remedy),
          ...(command === undefined ? [] : [['        ', ['bold', command]] as const]),
        ]),
      ];
    }),
    '',
  ]);
}

function verdictOf(checks: readonly CheckResult[], phase: string | undefined): string {
  const made = checks.filter(({ checked }) => checked !== false);
  const amount = (wanted: string): number => made.filter(({ status }) => status === wanted).length;
  const rest = made.length < checks.length ? `, ${checks.length - made.length} not checked` : '';
  const tally = `${amount('ok')} passed, ${count(amount('warning'), 'warning')}, ${amount('failed')} failed${rest}.`;
  if (phase !== 'before') return tally;
  if (amount('failed') > 0) return `${tally} Fix those before you convert.`;
  return `${tally} ${rest ? 'Nothing that was checked is in the way.' : 'The cluster can be converted.'}`;
}
