// Schemas whose messages quote no value, since one may be a token.
import * as v from 'valibot';
import { mapValues } from '../../collections.js';
import { didYouMean } from '../../text.js';
import { type Document, isMapping } from './documents.js';

export interface TextRule {
  test: (text: string) => boolean;
  /** The words that follow "must be" in an error. */
  expected: string;
}

export const mapping = v.custom<Document>(isMapping, 'must be a mapping');

export function textBy({ test, expected }: TextRule): v.GenericSchema {
  return v.message(v.pipe(v.string(), v.check(test)), `must be ${expected}`);
}

export function whole(least: number, most: number): v.GenericSchema {
  const schema = v.pipe(v.number(), v.integer(), v.minValue(least), v.maxValue(most));
  return v.message(schema, `must be a whole number from ${least} to ${most}, with no quotes`);
}

export function listOf(rule: TextRule): v.GenericSchema {
  return v.array(textBy(rule), `must be a list, with each item ${rule.expected}`);
}

/** A mapping with any of these keys. Unlike v.strictObject it names every other key, in the order of the file. */
export function onlyKeys(known: v.ObjectEntries): v.GenericSchema {
  const names = Object.keys(known);
  const schemaFor = (_: unknown, key: string): v.GenericSchema => {
    if (Object.hasOwn(known, key) && known[key]) return v.nullish(known[key]);
    const sameLetters = names.find((other) => other.toLowerCase() === key.toLowerCase());
    const guess = sameLetters ? `Did you mean ${sameLetters}?` : didYouMean(key, names).trim();
    return v.never(guess ? `is unknown. ${guess}` : 'is unknown');
  };
  return v.lazy((input) => (isMapping(input) ? v.object(mapValues(input, schemaFor)) : mapping));
}

/** Every fault, each with its path. */
export function faultsIn(value: unknown, schema: v.GenericSchema, root: string): string[] {
  const { issues = [] } = v.safeParse(schema, value);
  const faults = issues.map((issue) => {
    const path = [root, v.getDotPath(issue)].filter(Boolean).join('.');
    return `${path || 'the document'} ${issue.message}`;
  });
  return [...new Set(faults)];
}
