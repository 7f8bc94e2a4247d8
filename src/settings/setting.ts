import * as v from 'valibot';
import { mapValues } from '../collections.js';
import type { Flag } from '../flags/flag.js';
import type { Manifest } from '../kube/types.js';
import type { Release } from '../releases/release.js';

type Storable = string | number | boolean | string[];

/** A flag whose value the inventory keeps, so that a later run which leaves it out has it too. */
export interface Setting<T = unknown> extends Flag<T | undefined> {
  /** The default. */
  initial: T;
  schema: v.GenericSchema<unknown, T>;
  /** Between the items of a list, where a plan shows a change. */
  joiner: string;
  /** The key of a setting that cannot be given along with this one, and that this one clears. */
  excludes?: string;
  /** The key of one that this clears, unless both are given. */
  clears?: string;
  /** A plan shows only the items that come and go. */
  isLongList?: boolean;
  /** Reads it back from yurtctl's objects, once the inventory is lost. Without this it starts anew. */
  recover?(objects: readonly Manifest[], release: Release): T | undefined;
  /** For a release that cannot have the default. */
  initialIn?(release: Release): T | undefined;
  /** A release that lacks it warns of the flag, and does not record it. */
  isIn?(release: Release): boolean;
  /** What the release lacks for this value, and the remedy. */
  refusalIn?(release: Release, value: T): readonly [lack: string, remedy: string] | undefined;
}

/** By the key under which each is stored, which therefore never changes. */
export type SettingRecords = Readonly<Record<string, Setting>>;
export type Remembered<Records extends SettingRecords> = { [Key in keyof Records]: Records[Key]['initial'] };

export function remembered<T extends Storable>(
  flag: Flag<T | undefined>,
  initial: NoInfer<T>,
  more: Partial<Setting<NoInfer<T>>> = {},
): Setting<T> {
  const schemas: Record<string, v.GenericSchema> = { string: v.string(), number: v.number(), boolean: v.boolean() };
  const schema = (schemas[typeof initial] ?? v.array(v.string())) as v.GenericSchema<unknown, T>;
  const shownDefault = (!Array.isArray(initial) && initial && String(initial)) || undefined;
  return { shownDefault, ...flag, initial, schema, joiner: flag.kind === 'list' ? ',' : ' ', ...more };
}

/** For code that knows a setting by its record alone. */
export function valueIn(settings: object, key: string): unknown {
  return (settings as Record<string, unknown>)[key];
}

export function partOf<Records extends SettingRecords>(
  settings: Remembered<Records>,
  records: Records,
): Remembered<Records> {
  return mapValues(records, (_, key) => valueIn(settings, key)) as Remembered<Records>;
}
