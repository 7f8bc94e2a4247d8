import * as v from 'valibot';
import { YurtctlError } from '../errors.js';

/** Reads JSON that yurtctl stored in the cluster. A newer format is refused, since guessing could strand a node. */
export function parseStored<T extends { format: number }>(
  what: string,
  text: string | undefined,
  format: number,
  schema: v.GenericSchema<unknown, T>,
): T {
  const data = parseJson(text);
  if (v.is(v.object({ format: v.pipe(v.number(), v.gtValue(format)) }), data)) {
    const message = `${what} has format ${data.format}, and this yurtctl knows ${format}`;
    throw new YurtctlError('NewerFormat', message, 'Upgrade yurtctl.');
  }
  const parsed = v.safeParse(schema, data);
  if (parsed.success) return parsed.output;
  const field = v.getDotPath(parsed.issues[0]);
  throw new YurtctlError(
    'DamagedRecord',
    `${what} is damaged${field === null ? '' : ` at ${field}`}`,
    'Restore it from a backup, or see "Damaged records" in docs/how-it-works.md.',
  );
}

export function parseJson(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
}
