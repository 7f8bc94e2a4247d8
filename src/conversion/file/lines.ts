import { EVENT_ID, getScalarValue, parseEvents } from 'js-yaml';

/** The line on which each key or item of a YAML text begins, by its dotted path. */
export function linesByPath(source: string): Map<string, number> {
  const lines = new Map<string, number>();
  const open: { path: string[]; isMapping: boolean; children: number; key: string }[] = [];
  let [line, counted] = [1, 0];
  for (const event of parseEvents(source, {})) {
    if (event.type === EVENT_ID.POP) open.pop();
    if (event.type === EVENT_ID.POP || event.type === EVENT_ID.DOCUMENT) continue;
    const isScalar = event.type === EVENT_ID.SCALAR;
    const start = isScalar ? event.valueStart : event.type === EVENT_ID.ALIAS ? event.anchorStart : event.start;
    for (; counted < start; counted++) if (source[counted] === '\n') line++;

    const parent = open.at(-1);
    if (parent) {
      if (!parent.isMapping) parent.key = String(parent.children);
      else if (parent.children % 2 === 0) parent.key = isScalar ? getScalarValue(source, event) : '';
      parent.children++;
    }
    const path = parent ? [...parent.path, parent.key] : [];
    if (!lines.has(path.join('.'))) lines.set(path.join('.'), line);
    if (event.type === EVENT_ID.MAPPING || event.type === EVENT_ID.SEQUENCE)
      open.push({ path, isMapping: event.type === EVENT_ID.MAPPING, children: 0, key: '' });
  }
  return lines;
}
