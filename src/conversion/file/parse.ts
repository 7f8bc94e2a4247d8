import { FAILSAFE_SCHEMA, mergeTag, nullCoreTag } from 'js-yaml';
import * as v from 'valibot';
import { mapValues } from '../../collections.js';
import { FlagError, Refusal, toYurtctlError } from '../../errors.js';
import { Arguments } from '../../flags/arguments.js';
import type { Flag, Flags } from '../../flags/flag.js';
import { isMapping, section } from '../../host/config/documents.js';
import { onlyKeys } from '../../host/config/shapes.js';
import { pastingFault, readYaml } from '../../yaml.js';
import { FILE_HEADER, SECTIONS } from './format.js';
import { linesByPath } from './lines.js';

const MOST_FAULTS = 5;
// Every scalar stays text, as on a command line, so that a label 007 or a pool named 1e3 is what was typed.
const SCHEMA = FAILSAFE_SCHEMA.withTags(nullCoreTag, mergeTag);
const SWITCH_WORDS = { true: /^(true|yes|on)$/i, false: /^(false|no|off)$/i };

/** The values of a section's flags, as if they had been typed. */
export type Typed = ReadonlyMap<string, readonly string[]>;

export interface FleetDocument {
  settings: Typed;
  rollout: Typed;
  pools?: Arguments[];
  pilot?: { scope: Arguments; settings: Arguments };
  holds: Arguments[];
}

/** An error in a fleet file, at the dotted path of a key. */
export interface Fault {
  path: string;
  message: string;
}

type Section = Record<string, string[] | null | undefined>;
interface Checked {
  settings?: Section | null;
  rollout?: Section | null;
  pools?: Section[] | null;
  pilot?: (Section & { settings?: Section | null }) | null;
  holds?: Section[] | null;
}

export function parseFleetDocument(name: string, source: string): FleetDocument {
  const document = documentIn(name, source);
  const { output, issues = [] } = v.safeParse(fileSchema(), document);
  const faults = issues.map((issue) => ({ path: v.getDotPath(issue) ?? '', message: issue.message }));
  refuseFaults(name, source, [...faults, ...blankLimits(document)]);
  const { settings, rollout, pools, pilot, holds } = output as Checked;
  const argumentsOf = (own?: Section | null): Arguments => new Arguments(typedIn(own));
  return {
    settings: typedIn(settings),
    rollout: typedIn(rollout),
    pools: pools?.map(argumentsOf),
    pilot: pilot ? { scope: argumentsOf(pilot), settings: argumentsOf(pilot.settings) } : undefined,
    holds: (holds ?? []).map(argumentsOf),
  };
}

/** Finds blank rollout keys and windows. A blank is likely an unset template variable, and must not mean no limit. */
function blankLimits(document: unknown): Fault[] {
  const { rollout, pools } = section(document);
  const { name: window } = SECTIONS.pools.windows;
  const paths = [
    ...Object.entries(section(rollout)).flatMap(([key, value]) => (value === null ? `rollout.${key}` : [])),
    ...[pools].flat().flatMap((pool, index) => (section(pool)[window] === null ? `pools.${index}.${window}` : [])),
  ];
  return paths.map((path) => ({ path, message: 'is empty. Give it a value, or leave it out' }));
}

/** Throws one error that lists several faults, each with its line number. */
export function refuseFaults(name: string, source: string, faults: readonly Fault[]): void {
  if (faults.length === 0) return;
  const lines = linesByPath(source);
  // A key that an alias brought in is on no line of its own.
  const lineOf = (path: string): number => lines.get(path) ?? (path ? lineOf(path.replace(/\.?[^.]*$/, '')) : 1);
  const shown = faults.slice(0, MOST_FAULTS).map(({ path, message }) => `line ${lineOf(path)}: ${path} ${message}`);
  const more = faults.length > shown.length ? [`and ${faults.length - shown.length} more`] : [];
  throw badFile(`${name}, ${[...shown, ...more].join('; ')}`, source);
}

function badFile(message: string, source: string, remedy = 'Correct the file.'): Refusal {
  return new Refusal('Config', message, `${pastingFault(source)}${remedy} Nothing was changed.`);
}

function documentIn(name: string, source: string): unknown {
  const documents = readYaml(
    name,
    source,
    { schema: SCHEMA },
    (message, clue) => new Refusal('Config', message, `${clue}Correct the file. Nothing was changed.`),
  );
  if (documents.length > 1)
    throw badFile(`${name} has ${documents.length} documents`, source, 'Give one fleet to a file.');
  const [document] = documents;
  const { apiVersion, kind } = isMapping(document) ? document : ({} as Record<string, unknown>);
  if (apiVersion === FILE_HEADER.apiVersion && kind === FILE_HEADER.kind) return document;
  if (
    typeof apiVersion === 'string' &&
    kind === FILE_HEADER.kind &&
    /^yurtctl\.openyurt\.io\/v([2-9]|\d\d)/.test(apiVersion)
  )
    throw new Refusal(
      'NewerFormat',
      `${name} is newer than this yurtctl, which reads ${FILE_HEADER.apiVersion}`,
      'Upgrade yurtctl.',
    );
  const remedy = `Begin it with "apiVersion: ${FILE_HEADER.apiVersion}" and "kind: ${FILE_HEADER.kind}". \`yurtctl get settings\` prints one.`;
  throw badFile(`${name} is ${document === undefined ? 'empty' : 'not a fleet file'}`, source, remedy);
}

function fileSchema(): v.GenericSchema {
  const keysOf = (flags: Flags): v.ObjectEntries =>
    Object.fromEntries(Object.values(flags).map((flag) => [flag.name, schemaOf(flag)]));
  const listOf = (flags: Flags): v.GenericSchema => v.array(onlyKeys(keysOf(flags)), 'must be a list');
  const belongUnder = (name: 'settings' | 'rollout'): v.ObjectEntries =>
    mapValues(keysOf(SECTIONS[name]), () => v.never(`belongs under ${name}`));
  return onlyKeys({
    apiVersion: v.string(),
    kind: v.string(),
    settings: onlyKeys({ ...keysOf(SECTIONS.settings), ...belongUnder('rollout') }),
    rollout: onlyKeys({
      ...keysOf(SECTIONS.rollout),
      ...belongUnder('settings'),
      follow: v.never('is for the command line alone'),
    }),
    pools: listOf(SECTIONS.pools),
    pilot: onlyKeys({ ...keysOf(SECTIONS.pilot), settings: onlyKeys(keysOf(SECTIONS.pilotSettings)) }),
    holds: listOf(SECTIONS.holds),
  });
}

function schemaOf(flag: Flag): v.GenericSchema {
  return v.pipe(
    v.unknown(),
    v.rawTransform(({ dataset: { value }, addIssue }) => {
      const typed = typedFor(flag, value);
      try {
        if (typeof typed === 'string') addIssue({ message: typed });
        else flag.read(typed);
      } catch (error) {
        const { message, hint } = toYurtctlError(error);
        const problem = error instanceof FlagError ? error.problem : message;
        // Faults are joined into one sentence, so the hint loses its full stop.
        addIssue({ message: `${problem}. ${hint}`.replace(/\.$/, '') });
      }
      return typed;
    }),
  );
}

/** Returns a YAML value as flag arguments, or an error message if the value has the wrong shape. */
function typedFor(flag: Flag, value: unknown): string[] | string {
  const word = Object.entries(SWITCH_WORDS).find(
    ([, spellings]) => typeof value === 'string' && spellings.test(value),
  )?.[0];
  if (flag.kind === 'switch') return word ? [word] : 'must be true or false';
  if (flag.ifAlone && word) return [word === 'true' ? flag.ifAlone : 'off'];
  if (flag.kind === 'value') return typeof value === 'string' ? [value] : 'must be a single value';
  const isLabels = flag === SECTIONS.pools.selector && isMapping(value);
  const items: unknown[] = isLabels
    ? Object.entries(value).map(([key, text]) => typeof text === 'string' && `${key}=${text}`)
    : [value].flat();
  if (items.every((item) => typeof item === 'string')) return items;
  return flag === SECTIONS.pools.selector
    ? 'must be labels, as { site: berlin }'
    : 'must be a list of texts. Quote one that has ": " in it';
}

function typedIn(own: Section | null | undefined): Typed {
  return new Map(
    Object.entries(own ?? {}).flatMap(([name, typed]) => (Array.isArray(typed) ? [[name, typed] as const] : [])),
  );
}
