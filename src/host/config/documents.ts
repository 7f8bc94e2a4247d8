import { didYouMean } from '../../text.js';

export type Document = Record<string, unknown>;

export interface Leaf {
  test: (value: unknown) => boolean;
  /** Completes "must be". */
  expected: string;
}

/** What a value of a configuration file may be: a leaf, or a mapping with these keys and no other. */
export type Shape = Leaf | { keys: Readonly<Record<string, Shape>> };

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

/** Every fault, each with its path. No value is quoted, since one may be a token. */
export function faultsIn(value: unknown, shape: Shape, path: string): string[] {
  if (value === undefined || value === null) return [];
  if ('test' in shape) return shape.test(value) ? [] : [`${path} must be ${shape.expected}`];
  if (!isMapping(value)) return [`${path || 'the document'} must be a mapping`];
  const known = Object.keys(shape.keys);
  return Object.entries(value).flatMap(([key, child]) => {
    const childPath = path ? `${path}.${key}` : key;
    const childShape = Object.hasOwn(shape.keys, key) ? shape.keys[key] : undefined;
    if (childShape) return faultsIn(child, childShape, childPath);
    const sameLetters = known.find((other) => other.toLowerCase() === key.toLowerCase());
    return [
      `${childPath} is unknown. ${sameLetters ? `Did you mean ${sameLetters}?` : didYouMean(key, known)}`.replace(
        /\.? *$/,
        '',
      ),
    ];
  });
}

/** Later layers win, mapping by mapping. What is null or undefined leaves what is below it. */
export function merged(...layers: readonly unknown[]): Document {
  const result = new Map<string, unknown>();
  for (const [key, value] of layers.flatMap((layer) => Object.entries(section(layer)))) {
    const next = isMapping(value) ? merged(result.get(key), value) : value;
    // An empty mapping can mean something, as in a patch, but one of nothing but absent values does not.
    const isHollow = isMapping(value) && Object.keys(value).length > 0 && Object.keys(section(next)).length === 0;
    if (next !== undefined && next !== null && !isHollow) result.set(key, next);
  }
  return Object.fromEntries(result);
}
