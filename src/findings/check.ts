import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { type CommandFor, MOST_NAMES_IN_A_COMMAND, type Repairable } from '../cluster/nodes/repairs.js';
import { groupBy } from '../collections.js';
import { Refusal, YurtctlError } from '../errors.js';
import { type ApiError, hasStatus } from '../kube/api-error.js';
import { EDGE_LABEL } from '../releases/keys.js';
import { shellLine, shortList } from '../text.js';

/** The preflight checks that --ignore-preflight-errors accepts. Add a new preflight check's name here. */
export const PREFLIGHT_CHECK_NAMES = [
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

/** One problem that a check has found. */
export interface Finding {
  /** An error fails the check. A warning is only reported. */
  severity: 'error' | 'warning';
  /** What is wrong, as a clause with no capital and no full stop. */
  message: string;
  /** What to do about the problem, in whole sentences. Ends in a colon if `command` follows. */
  remedy: string;
  /** A shell command that carries the remedy out. */
  command?: string;
  /** Every affected node, since the message names only a few. */
  nodes?: string[];
  /** Set to false if the user's credentials cannot read enough to tell whether there is a problem. */
  checked?: false;
}

/** What a check's `test` returns. Undefined entries are dropped, and a check with no findings has passed. */
type Findings = Finding | readonly (Finding | undefined)[] | undefined;

/** One test of the cluster, run by `yurtctl check` or by a command's preflight. */
export interface Check<Input> {
  /** Identifies the check in the output, and in --ignore-preflight-errors. */
  name: string;
  /** The line shown when the check passes, such as "every node is Ready". */
  title: string;
  /** The line shown when the check has findings, such as "some nodes are not Ready". */
  problem: string;
  /** The check's findings may clear by themselves or prove wrong, so convert only warns of them. */
  isAdvisory?: true;
  /** Looks for problems, without changing the cluster. Returns undefined if there are none. */
  test: (input: Input) => Promise<Findings> | Findings;
}

/** The outcome of one check. `-o json` prints this as it is. */
export interface CheckResult {
  /** The section of the report, such as "Nodes". */
  group: string;
  /** The check's name. */
  name: string;
  /** The line to show: the check's `title` or `problem`, or that it could not be checked. */
  title: string;
  /** `failed` if any finding is an error, `warning` if there are only warnings. */
  status: 'ok' | 'warning' | 'failed';
  /** Set to false if every finding has `checked: false`. The status is then `warning`. */
  checked?: false;
  findings: Finding[];
}

/** The name and wording of a check, without its test. */
export type Heading = Pick<Check<never>, 'name' | 'title' | 'problem'>;

/** Runs checks before a command changes anything, and returns the warnings to show in its plan. */
export type Preflight = <Input>(checks: readonly Check<Input>[], input: Input) => Promise<string[]>;

/** Builds a check's result from its findings. */
export function resultOf(group: string, { name, title, problem }: Heading, found: Findings): CheckResult {
  const findings = [found].flat().filter((finding) => finding !== undefined);
  if (findings.length === 0) return { group, name, title, status: 'ok', findings };
  const status = findings.some(({ severity }) => severity === 'error') ? 'failed' : 'warning';
  const isUnknown = findings.every(({ message }) => message.startsWith(COULD_NOT));
  if (findings.every(({ checked }) => checked === false))
    return { group, name, title: `not checked whether ${title}`, status, checked: false, findings };
  return { group, name, title: isUnknown ? `it is unknown whether ${title}` : problem, status, findings };
}

/** Downgrades a failed result, and each of its findings, to a warning. */
export function asWarning(result: CheckResult): CheckResult {
  if (result.status !== 'failed') return result;
  return {
    ...result,
    status: 'warning',
    findings: result.findings.map((found) => ({ ...found, severity: 'warning' })),
  };
}

/** Runs the checks concurrently. A check that cannot read what it needs has not passed, but the others still run. */
export function runChecks<Input>(group: string, checks: readonly Check<Input>[], input: Input): Promise<CheckResult[]> {
  const run = async ({ test }: Check<Input>): Promise<Findings> => test(input);
  return Promise.all(checks.map(async (check) => resultOf(group, check, await run(check).catch(notChecked))));
}

/** Turns an error thrown by a check into a finding: a warning if RBAC denied the request, otherwise an error. */
export function notChecked(error: unknown): Finding {
  return isDenied(error) ? unchecked(error.detail) : failedToCheck(error);
}

/** Turns a YurtctlError into an error finding. Rethrows an interruption, and any other kind of error. */
export function failedToCheck(error: unknown): Finding {
  if (!(error instanceof YurtctlError) || error.code === 'Interrupted') throw error;
  return { severity: 'error', message: `${COULD_NOT}: ${error.message}`, remedy: error.hint };
}

/** A warning that the user's credentials do not allow something to be checked. */
export function unchecked(message: string, remedy = 'Someone with the role operator can check it.'): Finding {
  return { severity: 'warning', message, remedy, checked: false };
}

/** Whether the error is a 403 from authorization, rather than from admission. */
export function isDenied(error: unknown): error is ApiError {
  return hasStatus(error, 403) && / cannot \w+ (resource|path) /.test(error.detail);
}

/**
 * Returns a convert command that repairs the shared components. The command selects no edge node, so a staged rollout
 * or a trial stays as it is.
 */
export function commandForComponents(nodes: readonly Pick<NodeInfo, 'labels'>[], ...flags: string[]): string {
  const hasCloudNode = nodes.some(({ labels }) => labels[EDGE_LABEL] === 'false');
  return shellLine('yurtctl', 'convert', ...flags, '-l', `${EDGE_LABEL}=${String(!hasCloudNode)}`);
}

/**
 * Returns the finding with the nodes listed after its message, or undefined if there are no nodes. `commandFor` builds
 * the command that fixes them.
 */
export function findingForNodes(
  nodes: readonly { name: string }[],
  finding: Finding,
  commandFor?: CommandFor,
): Finding | undefined {
  const names = nodes.map(({ name }) => name).sort();
  if (names.length === 0) return undefined;
  const message = `${finding.message}: ${shortList(names)}`;
  if (!commandFor) return { ...finding, message, nodes: names };
  const part = ` for the first ${MOST_NAMES_IN_A_COMMAND}, or with --selector for more:`;
  const remedy = names.length > MOST_NAMES_IN_A_COMMAND ? finding.remedy.replace(/:$/, `,${part}`) : finding.remedy;
  return { ...finding, message, remedy, command: commandFor(names.slice(0, MOST_NAMES_IN_A_COMMAND)), nodes: names };
}

/** Returns one finding for each distinct problem, listing the nodes that have it. */
export function byProblem(
  problems: readonly (Repairable & { name: string })[],
  severityOf: (reason: string) => Finding['severity'],
): (Finding | undefined)[] {
  return groupBy(problems, ({ reason, message }) => `${reason}: ${message}`).map(([message, same]) => {
    const [{ reason, hint, repair }] = same;
    const { remedy = hint, commandFor } = repair?.() ?? {};
    return findingForNodes(same, { severity: severityOf(reason), message, remedy }, commandFor);
  });
}

/**
 * Returns a preflight that runs every check, so that one run shows every problem. The preflight throws on errors that
 * are not `ignored`, and otherwise returns the warnings.
 */
export function refusingPreflight(ignored: readonly string[], { dryRun = false } = {}): Preflight {
  const tolerateDenialInDryRun = (error: unknown): Finding => {
    if (dryRun && isDenied(error)) return notChecked(error);
    throw error;
  };
  return async (checks, input) => {
    const results = await Promise.all(
      checks.map(async (check) => {
        const found = await Promise.resolve(check.test(input)).catch(
          check.isAdvisory ? () => undefined : tolerateDenialInDryRun,
        );
        const findings = resultOf('', check, found).findings.filter(
          ({ checked }) => checked !== false || !check.isAdvisory,
        );
        const isIgnored = check.isAdvisory ?? (ignored.includes(check.name) || ignored.includes('all'));
        return findings.map((finding) => ({ ...finding, name: check.name, isIgnored }));
      }),
    );
    const findings = results.flat();
    const errors = findings.filter(({ severity, isIgnored }) => severity === 'error' && !isIgnored);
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
