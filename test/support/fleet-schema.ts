import { FILE_HEADER, SECTIONS } from '../../src/conversion/file/format.js';
import type { Flag, Flags } from '../../src/flags/flag.js';

const SCALAR = { type: ['string', 'number'] };

function valueOf(flag: Flag): object {
  if (flag.kind === 'switch') return { type: 'boolean' };
  if (flag.ifAlone) return { enum: [...flag.offers!, true, false] };
  if (flag.kind === 'value') return SCALAR;
  if (flag === SECTIONS.pools.selector)
    return { type: ['object', 'string'], additionalProperties: { type: ['string', 'number', 'boolean'] } };
  return { type: ['array', ...SCALAR.type], items: SCALAR };
}

function sectionOf(flags: Flags, more: object = {}, required: string[] = []): object {
  const own = Object.values(flags).map((flag) => {
    const examples = Array.isArray(flag.offers) && flag.kind === 'value' && !flag.ifAlone ? flag.offers : undefined;
    return [flag.name, { description: flag.describe, ...valueOf(flag), examples }];
  });
  return { type: 'object', additionalProperties: false, required, properties: { ...Object.fromEntries(own), ...more } };
}

/** For editors. It has the keys and their types; yurtctl itself checks the values. */
export function fleetSchema(): string {
  const keys = {
    apiVersion: { const: FILE_HEADER.apiVersion },
    kind: { const: FILE_HEADER.kind },
    settings: sectionOf(SECTIONS.settings),
    rollout: sectionOf(SECTIONS.rollout),
    pools: { type: 'array', items: sectionOf(SECTIONS.pools, {}, ['name']) },
    pilot: sectionOf(SECTIONS.pilot, { settings: sectionOf(SECTIONS.pilotSettings) }),
    holds: { type: 'array', items: sectionOf(SECTIONS.holds, {}, ['reason']) },
  };
  const head = { $schema: 'http://json-schema.org/draft-07/schema#', title: 'yurtctl fleet file' };
  return `${JSON.stringify({ ...head, ...sectionOf({}, keys, Object.keys(FILE_HEADER)) }, null, 2)}\n`;
}
