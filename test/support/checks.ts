import type { Json } from './control-plane/index.js';

/** By check name, those that did not pass: their status, then each finding with its remedy and command. */
export function complaintsIn({ json }: { json: Json }): Record<string, string> {
  const textOf = ({ message, remedy, command = '' }: Json) => `${message} | ${remedy} | ${command}`;
  return Object.fromEntries(
    json.checks
      .filter(({ status }: Json) => status !== 'ok')
      .map(({ name, status, findings }: Json) => [name, `${status}: ${findings.map(textOf).join('\n')}`]),
  );
}

export const commandsIn = ({ json }: { json: Json }): string[] =>
  json.checks.flatMap(({ findings }: Json) => findings.flatMap(({ command }: Json) => command ?? []));
