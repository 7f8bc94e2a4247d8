import { text as readAll } from 'node:stream/consumers';
import type { CheckResult, Finding } from '../../checks/check.js';
import { ADD_ON_FLAGS } from '../../cli/add-on-flags.js';
import type { OutputFormat } from '../../cli/documents.js';
import { EXIT } from '../../cli/exit.js';
import { COMPONENT_FLAGS, HUB_FLAGS, KEEPER_FLAGS, ROLE_FLAGS } from '../../cli/flags.js';
import type { Io } from '../../cli/io.js';
import { convertOptions } from '../../cli/options.js';
import { type Line, Screen } from '../../cli/screen.js';
import { withContext } from '../../cli/simple-command.js';
import { groupBy } from '../../collections.js';
import { usageError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import { isObjectName } from '../../names.js';
import { count, quoted, shellLine } from '../../text.js';
import { check } from './phases.js';
import { parseDenials } from './rbac/forbidden.js';
import { NEED_FORM } from './rbac/needs.js';
import { checkRbac, type RbacQuestion } from './rbac/suspects.js';

const MARKS = { ok: ['green', '✓'], warning: ['yellow', '!'], failed: ['red', '✗'] } as const;

const PLANNING_FLAGS = Object.keys({
  ...ROLE_FLAGS,
  ...COMPONENT_FLAGS,
  ...HUB_FLAGS,
  ...KEEPER_FLAGS,
  ...ADD_ON_FLAGS,
});

export async function runCheck(
  command: 'check' | 'check rbac',
  args: Arguments,
  format: OutputFormat,
  io: Io,
): Promise<number> {
  const { phase, checks: found } = await perform(command, args, io);
  const checks = found.map((result) => ({
    ...result,
    findings: result.findings.map((finding) => forSameCluster(finding, args)),
  }));
  const failed = checks.filter(({ status }) => status === 'failed');
  const error = failed[0] && {
    code: 'ChecksFailed',
    message: `${count(failed.length, 'check')} failed: ${[...new Set(failed.map(({ name }) => name))].join(', ')}`,
    hint: 'Each finding has its remedy.',
  };
  const screen = new Screen(io);
  screen.show(format, { ok: !error, command, phase, checks, error }, () => [
    ...checkLines(checks, screen),
    verdictOf(checks, phase),
  ]);
  return error ? EXIT.failed : EXIT.ok;
}

/** Pasted without these flags, a command would change whichever cluster is the default. */
function forSameCluster(finding: Finding, args: Arguments): Finding {
  const flags = ['kubeconfig', 'context'].flatMap((name) =>
    args.raw(name) ? [`--${name}=${args.raw(name) ?? ''}`] : [],
  );
  if (flags.length === 0) return finding;
  return {
    ...finding,
    command: finding.command?.replace(/(^| && )(kubectl|yurtctl) /g, (start) => `${start}${shellLine(...flags)} `),
  };
}

async function perform(command: string, args: Arguments, io: Io): Promise<{ phase?: string; checks: CheckResult[] }> {
  if (command === 'check rbac') {
    const question = await rbacQuestion(args, io);
    return { checks: await withContext(args, io, (context) => checkRbac(context, question)) };
  }
  const options = {
    ...convertOptions(args),
    pre: args.toggle('pre') ?? false,
    onNodes: args.toggle('on-nodes') ?? false,
  };
  return withContext(args, io, async (context) => {
    const result = await check(context, options);
    const warnOf = (flags: readonly string[], why: string): void => {
      for (const flag of flags.filter((name) => args.given(name)))
        context.emit({ type: 'warning', message: `--${flag} has no effect ${why}.` });
    };
    if (!options.onNodes) warnOf(['concurrency', 'wait-servant-job-timeout'], 'without --on-nodes');
    if (result.phase === 'after') warnOf(PLANNING_FLAGS, 'on a converted cluster without --pre');
    return result;
  });
}

async function rbacQuestion(args: Arguments, io: Io): Promise<RbacQuestion> {
  const [pasted, target] = [args.raw('from-error'), args.words.join('/')];
  const namespace = args.text('namespace', { test: isObjectName, hint: "Give a namespace's name." });
  const form = 'Give VERB:RESOURCE[.GROUP], such as get:nodes, list:deployments.apps or create:pods/eviction.';
  const needs = args.list('needs', { test: (text) => NEED_FORM.test(text), hint: form });
  if (needs?.length === 0) throw usageError('--needs is empty', form);
  const inAllNamespaces = args.toggle('all-namespaces') ?? false;
  if (inAllNamespaces && !needs) throw usageError('--all-namespaces applies to --needs', 'Give both, or neither.');

  if (pasted !== undefined) {
    if (target || needs) throw usageError('--from-error says who needs what', 'Leave out the workload and --needs.');
    const denials = parseDenials(pasted === '-' ? await readAll(io.stdin) : pasted);
    if (denials.size > 0) return { about: 'denials', denials };
    throw usageError('The text has no denial by RBAC', 'Paste the whole message, with its words `User "…" cannot …`.');
  }
  if (target === '') {
    if (needs) throw usageError('--needs is for a workload', 'Name one, as in `check rbac ds/NAME --needs get:nodes`.');
    return { about: 'components' };
  }
  const [kind = '', name = '', ...extra] = target.split('/');
  if (!isObjectName(name) || extra.length > 0)
    throw usageError(`${quoted(target)} is not KIND/NAME`, 'Write it as for kubectl: ds/NAME.');
  return { about: 'workload', kind, name, namespace, needs, inAllNamespaces };
}

/** A command is never folded, so that it can be copied. */
function checkLines(checks: readonly CheckResult[], screen: Screen): Line[] {
  return groupBy(checks, ({ group }) => group).flatMap(([group, members]): Line[] => [
    [['bold', group]],
    ...members.flatMap(({ name, title, status, findings }): Line[] => {
      const [first = '', ...rest] = screen.wrap('    ', status === 'ok' ? title : `${title} [${name}]`);
      return [
        ['  ', MARKS[status], first.slice(3)],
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
  const amount = (wanted: string): number => checks.filter(({ status }) => status === wanted).length;
  const tally = `${amount('ok')} passed, ${count(amount('warning'), 'warning')}, ${amount('failed')} failed.`;
  if (phase !== 'before') return tally;
  return `${tally} ${amount('failed') > 0 ? 'Mend those before you convert.' : 'The cluster can be converted.'}`;
}
