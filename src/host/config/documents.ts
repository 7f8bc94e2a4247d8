export type Document = Record<string, unknown>;

export function isMapping(value: unknown): value is Document {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** An absent or ill-formed section reads as an empty one, since its fault is reported elsewhere. */
export function section(value: unknown): Document {
  return isMapping(value) ? value : {};
}

export function textOf(value: unknown): string | undefined {
  return typeof value === 'string' && value !== '' ? value : undefined;
}

/** Deep-merges mappings, and later layers win. A null or undefined value keeps the earlier layer's value. */
export function merged(...layers: readonly unknown[]): Document {
  const result = new Map<string, unknown>();
  for (const [key, value] of layers.flatMap((layer) => Object.entries(section(layer)))) {
    const next = isMapping(value) ? merged(result.get(key), value) : value;
    // An empty mapping can mean something, as in a patch, but a mapping that holds only absent values does not.
    const hasOnlyAbsentValues =
      isMapping(value) && Object.keys(value).length > 0 && Object.keys(section(next)).length === 0;
    if (next !== undefined && next !== null && !hasOnlyAbsentValues) result.set(key, next);
  }
  return Object.fromEntries(result);
}
