import * as v from 'valibot';
import { YurtctlError } from './errors.js';

/**
 * Reads JSON that yurtctl stored in the cluster. A newer format is refused, since guessing could strand a node.
 * Fields that a newer yurtctl added to this format are carried along, so that writing it back loses none.
 */
export function parseStored<T extends { format: number }>(
  what: string,
  text: string | undefined,
  format: number,
  schema: v.GenericSchema<unknown, T>,
  migrate = (stored: unknown): unknown => stored,
): T {
  const data = migrate(parseJson(text));
  if (v.is(v.object({ format: v.pipe(v.number(), v.gtValue(format)) }), data)) {
    const message = `${what} has format ${data.format}, and this yurtctl knows ${format}`;
    throw new YurtctlError('NewerFormat', message, 'Upgrade yurtctl.');
  }
  const parsed = v.safeParse(schema, data);
  if (parsed.success) return withUnknownFields(parsed.output, data) as T;
  const field = v.getDotPath(parsed.issues[0]);
  throw new YurtctlError(
    'DamagedRecord',
    `${what} is damaged${field === null ? '' : ` at ${field}`}`,
    'Restore it from a backup, or see "Damaged records" in docs/failures.md.',
  );
}

/** Serializes a record, and throws if `parseStored` would refuse it, because that would stop even a revert. */
export function printStored<T>(what: string, value: T, schema: v.GenericSchema<unknown, T>): string {
  const text = JSON.stringify(value);
  const { issues } = v.safeParse(schema, JSON.parse(text));
  if (issues) throw new Error(`${what} would be unreadable at ${v.getDotPath(issues[0]) ?? 'its top'}`);
  return text;
}

function withUnknownFields(known: unknown, stored: unknown): unknown {
  if (!isObject(known) || !isObject(stored)) return known;
  const fields = Object.entries(known).map(([key, value]) => [key, withUnknownFields(value, stored[key])] as const);
  return { ...stored, ...Object.fromEntries(fields) };
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function parseJson(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
}
