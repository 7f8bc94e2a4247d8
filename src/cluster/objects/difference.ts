/** Fields that the server or a controller adds are no difference, nor are empty ones that the server drops. */
export function firstDifference(wanted: unknown, actual: unknown, path: string): string | undefined {
  if (typeof wanted !== 'object' || wanted === null)
    return wanted === actual || (!wanted && !actual) ? undefined : path;
  const other = (actual ?? {}) as Record<string, unknown>;
  if (Array.isArray(wanted) && wanted.length !== (other.length ?? 0)) return path;
  return Object.entries(wanted)
    .map(([key, value]) => firstDifference(value, other[key], `${path}.${key}`))
    .find((found) => found !== undefined);
}
