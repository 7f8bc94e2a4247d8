import { Refusal } from '../errors.js';

export const CHECK_NAMES = [
  'version',
  'required-apis',
  'manager-image',
  'permissions',
  'distribution',
  'node-names',
  'cloud-nodes',
  'foreign-manager',
  'node-pools',
  'node-controller',
  'bootstrap-token',
  'image-pull-secret',
] as const;

export interface Finding {
  severity: 'error' | 'warning';
  message: string;
  remedy: string;
}

export interface Check<Input> {
  name: (typeof CHECK_NAMES)[number];
  test: (input: Input) => Promise<Finding | undefined> | Finding | undefined;
}

/** Runs every check, so that one run shows every problem. Refuses on errors, and otherwise gives the warnings. */
export async function preflight<Input>(
  checks: readonly Check<Input>[],
  input: Input,
  ignored: readonly string[],
): Promise<string[]> {
  const results = await Promise.all(checks.map(async ({ name, test }) => ({ name, finding: await test(input) })));
  const findings = results.flatMap(({ name, finding }) => (finding ? [{ name, ...finding }] : []));
  const errors = findings.filter(
    ({ name, severity }) => severity === 'error' && !ignored.includes(name) && !ignored.includes('all'),
  );
  if (errors.length === 0) return findings.map(({ name, message, remedy }) => `[${name}] ${message}. ${remedy}`);
  throw new Refusal(
    'Preflight',
    `Preflight failed: ${errors.map(({ name, message }) => `[${name}] ${message}`).join('; ')}`,
    errors.map(({ remedy }) => remedy).join(' '),
  );
}
