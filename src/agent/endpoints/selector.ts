import type { Labels } from '../../kube/types.js';

type Test = (labels: Labels) => boolean;

const REQUIREMENT = /^\s*(!?)\s*([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([\w\s.,-]*)\))?\s*$/;

/** Parses a query's labelSelector. Returns undefined if it is malformed. */
export function parseSelector(text: string): Test | undefined {
  const tests = text === '' ? [] : text.split(/,(?![^(]*\))/).map(parseRequirement);
  return tests.includes(undefined) ? undefined : (labels) => tests.every((test) => test?.(labels));
}

function parseRequirement(text: string): Test | undefined {
  const [, not, key, sign, value, word, list] = REQUIREMENT.exec(text) ?? [];
  if (key === undefined) return undefined;
  const values = (value ?? list)?.split(',').map((one) => one.trim());
  const isNegated = not === '!' || sign === '!=' || word === 'notin';
  return (labels) => (Object.hasOwn(labels, key) && (values?.includes(labels[key] ?? '') ?? true)) !== isNegated;
}
