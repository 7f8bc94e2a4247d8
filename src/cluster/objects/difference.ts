import type { Change } from '../../results.js';
import type { ObjectStep } from './steps.js';

const LONGEST_SHOWN = 200;

interface Difference {
  path: string;
  wanted: unknown;
  actual: unknown;
}

/** Ignores fields that the server or a controller adds, and empty ones that the server drops. */
function differences(wanted: unknown, actual: unknown, path: string): Difference[] {
  if (typeof wanted !== 'object' || wanted === null)
    return wanted === actual || (!wanted && !actual) ? [] : [{ path, wanted, actual }];
  const other = (actual ?? {}) as Record<string, unknown>;
  if (Array.isArray(wanted) && wanted.length !== (other.length ?? 0)) return [{ path, wanted, actual }];
  return Object.entries(wanted).flatMap(([key, value]) => differences(value, other[key], `${path}.${key}`));
}

export function firstDifference(wanted: unknown, actual: unknown, path: string): string | undefined {
  return differences(wanted, actual, path)[0]?.path;
}

/** Returns the fields that an update would set. A Secret's content is never shown. */
export function fieldChanges({ ref, action, desired, live }: ObjectStep): Change[] | undefined {
  if (action !== 'update' || ref.kind === 'Secret') return undefined;
  const shown = (value: unknown): string | undefined => {
    const text = typeof value === 'string' || value === undefined ? value : JSON.stringify(value);
    return text && (text.length > LONGEST_SHOWN || text.includes('\n')) ? `(${text.length} characters)` : text;
  };
  return differences(desired, live, '').map(({ path, wanted, actual }) => ({
    setting: path.slice(1),
    from: shown(actual),
    to: shown(wanted),
  }));
}
