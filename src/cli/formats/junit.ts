import Handlebars from 'handlebars';
import type { CheckResult } from '../../findings/check.js';
import type { ErrorResult, NodeResult, RunResult } from '../../results.js';
import { printable } from '../../terminal.js';

interface TestCase {
  group: string;
  name: string;
  /** Undefined if the test case passed. */
  outcome?: { kind: 'failure' | 'error' | 'skipped'; type: string; message: string; details: readonly string[] };
}

/** Reports a test case for each node and one for the run, so that the report fails exactly when the exit code does. */
export function junitOfRun({ command, nodes, warnings, error }: RunResult, startedAt: number): string {
  const cases = nodes.map((node) => ({ group: node.pool ?? node.role, name: node.name, outcome: outcomeOn(node) }));
  return suite(command, [...cases, runCase(error)], warnings, startedAt);
}

/** JUnit has no warnings, so a check with a warning passes, and its findings go in the suite's system-out. */
export function junitOfChecks(command: string, checks: readonly CheckResult[], startedAt: number): string {
  const linesOf = ({ findings }: CheckResult): string[] =>
    findings.flatMap(({ message, remedy, command: line }) => [`${message}.`, remedy, ...(line ? [line] : [])]);
  const cases = checks.map((check): TestCase => {
    const { group, name, title, status, checked } = check;
    const kind = status === 'failed' ? 'failure' : checked === false ? 'skipped' : undefined;
    return { group, name, outcome: kind && { kind, type: name, message: title, details: linesOf(check) } };
  });
  const warned = checks.filter(({ status }) => status === 'warning');
  const output = warned.flatMap((check) => [`warning: ${check.title} [${check.name}]`, ...linesOf(check)]);
  return suite(command, cases, output, startedAt);
}

export function junitOfError(command: string, error: ErrorResult): string {
  return suite(command, [runCase(error)], [], Date.now());
}

function runCase(error: ErrorResult | undefined): TestCase {
  const outcome: TestCase['outcome'] = error && {
    ...{ kind: 'error', type: error.code, message: error.message },
    details: [error.message, error.hint],
  };
  return { group: 'run', name: 'the whole run', outcome };
}

function outcomeOn({ state, reason = state, message = state, journal = [], hint }: NodeResult): TestCase['outcome'] {
  const hasFailed = state === 'failed' || state === 'running';
  if (!hasFailed && !['skipped', 'deferred', 'not-started'].includes(state)) return undefined;
  const details = [`${reason}: ${message}`, ...journal, ...(hint ? [hint] : [])];
  return { kind: hasFailed ? 'failure' : 'skipped', type: reason, message, details };
}

/** XML has no way to write most control characters, nor a lone surrogate or a noncharacter. */
function escaped(text: string | number): string {
  const shown = printable(String(text)).replace(/[\p{Cs}\p{Noncharacter_Code_Point}]/gu, '\uFFFD');
  return Handlebars.escapeExpression(shown);
}

function element(name: string, attributes: Record<string, string | number>, content = ''): string {
  const listed = Object.entries(attributes).map(([key, value]) => ` ${key}="${escaped(value)}"`);
  return `<${name}${listed.join('')}${content ? `>${content}</${name}>` : '/>'}`;
}

/** Renders a test suite with every element and attribute that Ant's schema, the strictest, requires. */
function suite(command: string, cases: readonly TestCase[], output: readonly string[], startedAt: number): string {
  const amount = (kind: string): number => cases.filter(({ outcome }) => outcome?.kind === kind).length;
  const textOf = (lines: readonly string[]): string => lines.map(escaped).join('\n');
  const elementOf = ({ group, name, outcome }: TestCase): string => {
    const { kind, type = '', message = '', details = [] } = outcome ?? {};
    const verdict =
      kind === 'skipped' ? element(kind, { message }) : kind && element(kind, { type, message }, textOf(details));
    return element('testcase', { classname: `${command}.${group}`, name, time: 0 }, verdict);
  };
  const children = [
    element('properties', {}),
    ...cases.map(elementOf),
    element('system-out', {}, textOf(output)),
    element('system-err', {}),
  ];
  const attributes = {
    ...{ name: `yurtctl ${command}`, hostname: 'localhost' },
    ...{
      timestamp: new Date(startedAt).toISOString().slice(0, 19),
      time: ((Date.now() - startedAt) / 1000).toFixed(3),
    },
    ...{ tests: cases.length, failures: amount('failure'), errors: amount('error'), skipped: amount('skipped') },
  };
  const body = `${children.map((child) => `\n  ${child}`).join('')}\n`;
  return `<?xml version="1.0" encoding="UTF-8"?>\n${element('testsuite', attributes, body)}\n`;
}
