import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { type CommandFor, MOST_NAMES_IN_A_COMMAND, type Repairable } from '../cluster/nodes/repairs.js';
import { groupBy } from '../collections.js';
import { Refusal, YurtctlError } from '../errors.js';
import { type ApiError, hasStatus } from '../kube/api-error.js';
import { EDGE_LABEL } from '../releases/keys.js';
import { sample, shellLine } from '../text.js';

/** Those that convert runs. */
export const CHECK_NAMES = [
  'version',
  'required-apis',
  'manager-image',
  'permissions',
  'inventory',
  'distribution',
  'node-names',
  'cloud-nodes',
  'foreign-manager',
  'node-pools',
  'node-controller',
  'bootstrap-token',
  'image-pull-secret',
  'admission',
  'webhooks',
] as const;

const COULD_NOT = 'this could not be checked';

export interface Finding {
  severity: 'error' | 'warning';
  message: string;
  remedy: string;
  /** A shell command that carries the remedy out. */
  command?: string;
  /** All of those affected, where the message names only a few. */
  nodes?: string[];
  /** The caller may not see whether there is a problem. */
  checked?: false;
}

type Findings = Finding | readonly (Finding | undefined)[] | undefined;

export interface Check<Input> {
  name: string;
  /** What is true when it passes. */
  title: string;
  /** What is true when it does not. */
  problem: string;
  /** Its finding may pass by itself or prove wrong, so convert only warns of it. */
  isAdvisory?: true;
  test: (input: Input) => Promise<Findings> | Findings;
}

/** `-o json` prints this as it is. */
export interface CheckResult {
  group: string;
  name: string;
  title: string;
  status: 'ok' | 'warning' | 'failed';
  /** Where all its findings say so. Its status is then `warning`. */
  checked?: false;
  findings: Finding[];
}

export type Heading = Pick<Check<never>, 'name' | 'title' | 'problem'>;

/** Runs checks, and gives the warnings for a plan. */
export type Preflight = <Input>(checks: readonly Check<Input>[], input: Input) => Promise<string[]>;

export function resultOf(group: string, { name, title, problem }: Heading, found: Findings): CheckResult {
  const findings = [found].flat().filter((finding) => finding !== undefined);
  if (findings.length === 0) return { group, name, title, status: 'ok', findings };
  const status = findings.some(({ severity }) => severity === 'error') ? 'failed' : 'warning';
  const isUnknown = findings.every(({ message }) => message.startsWith(COULD_NOT));
  if (findings.every(({ checked }) => checked === false))
    return { group, name, title: `not checked whether ${title}`, status, checked: false, findings };
  return { group, name, title: isUnknown ? `it is unknown whether ${title}` : problem, status, findings };
}

export function asWarning(result: CheckResult): CheckResult {
  if (result.status !== 'failed') return result;
  return {
    ...result,
    status: 'warning',
    findings: result.findings.map((found) => ({ ...found, severity: 'warning' })),
  };
}

/** A check that cannot read what it needs has not passed, and does not keep the others from running. */
export function examine<Input>(group: string, checks: readonly Check<Input>[], input: Input): Promise<CheckResult[]> {
  const run = async ({ test }: Check<Input>): Promise<Findings> => test(input);
  return Promise.all(checks.map(async (check) => resultOf(group, check, await run(check).catch(notChecked))));
}

export function notChecked(error: unknown): Finding {
  return isDenied(error) ? unchecked(error.detail) : failedToCheck(error);
}

export function failedToCheck(error: unknown): Finding {
  if (!(error instanceof YurtctlError) || error.code === 'Interrupted') throw error;
  return { severity: 'error', message: `${COULD_NOT}: ${error.message}`, remedy: error.hint };
}

export function unchecked(message: string, remedy = 'Someone with the role operator can check it.'): Finding {
  return { severity: 'warning', message, remedy, checked: false };
}

/** By authorization, and not by admission. */
export function isDenied(error: unknown): error is ApiError {
  return hasStatus(error, 403) && / cannot \w+ (resource|path) /.test(error.detail);
}

/** A convert that mends the shared components. It selects no edge node, so a staged rollout or a trial stays as it is. */
export function onComponents(nodes: readonly Pick<NodeInfo, 'labels'>[], ...flags: string[]): string {
  const hasCloudNode = nodes.some(({ labels }) => labels[EDGE_LABEL] === 'false');
  return shellLine('yurtctl', 'convert', ...flags, '-l', `${EDGE_LABEL}=${String(!hasCloudNode)}`);
}

/** One finding for all the nodes that share a problem, or none if there are none. */
export function onNodes(
  nodes: readonly { name: string }[],
  finding: Finding,
  commandFor?: CommandFor,
): Finding | undefined {
  const names = nodes.map(({ name }) => name).sort();
  if (names.length === 0) return undefined;
  const message = `${finding.message}: ${sample(names)}`;
  if (!commandFor) return { ...finding, message, nodes: names };
  const part = ` for the first ${MOST_NAMES_IN_A_COMMAND}, or with --selector for more:`;
  const remedy = names.length > MOST_NAMES_IN_A_COMMAND ? finding.remedy.replace(/:$/, `,${part}`) : finding.remedy;
  return { ...finding, message, remedy, command: commandFor(names.slice(0, MOST_NAMES_IN_A_COMMAND)), nodes: names };
}

/** One finding for each problem, with all the nodes that have that very one. */
export function byProblem(
  problems: readonly (Repairable & { name: string })[],
  severityOf: (reason: string) => Finding['severity'],
): (Finding | undefined)[] {
  return groupBy(problems, ({ reason, message }) => `${reason}: ${message}`).map(([message, same]) => {
    const [{ reason, hint, repair }] = same;
    const { remedy = hint, commandFor } = repair?.() ?? {};
    return onNodes(same, { severity: severityOf(reason), message, remedy }, commandFor);
  });
}

/** Runs every check, so that one run shows every problem. Refuses on errors, and otherwise gives the warnings. */
export function refusingPreflight(ignored: readonly string[], { dryRun = false } = {}): Preflight {
  const excuse = (error: unknown): Finding => {
    if (dryRun && isDenied(error)) return notChecked(error);
    throw error;
  };
  return async (checks, input) => {
    const results = await Promise.all(
      checks.map(async (check) => {
        const found = await Promise.resolve(check.test(input)).catch(check.isAdvisory ? () => undefined : excuse);
        const findings = resultOf('', check, found).findings.filter(
          ({ checked }) => checked !== false || !check.isAdvisory,
        );
        const isExcused = check.isAdvisory ?? (ignored.includes(check.name) || ignored.includes('all'));
        return findings.map((finding) => ({ ...finding, name: check.name, isExcused }));
      }),
    );
    const findings = results.flat();
    const errors = findings.filter(({ severity, isExcused }) => severity === 'error' && !isExcused);
    if (errors.length === 0) {
      return findings.map(
        ({ name, message, remedy, checked }) =>
          `[${name}] ${checked === false ? 'not checked: ' : ''}${message}. ${remedy}`,
      );
    }
    throw new Refusal(
      'Preflight',
      `Preflight failed: ${errors.map(({ name, message }) => `[${name}] ${message}`).join('; ')}`,
      [...new Set(errors.map(({ remedy }) => remedy))].join(' '),
    );
  };
}
