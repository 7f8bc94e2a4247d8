import * as v from 'valibot';
import { mapValues } from '../collections.js';
import type { Flag } from '../flags/flag.js';
import type { Manifest } from '../kube/types.js';
import type { Release } from '../releases/release.js';

type Storable = string | number | boolean | string[];

/** A flag whose value is stored in the inventory, so that it still applies when a later run omits the flag. */
export interface Setting<T = unknown> extends Flag<T | undefined> {
  /** The default value. */
  initial: T;
  /** Validates the stored value when the inventory is read. */
  schema: v.GenericSchema<unknown, T>;
  /** The separator between a list's items when a plan shows a change. */
  joiner: string;
  /** The key of a setting that cannot be given along with this one. Giving this one resets it to its default. */
  excludes?: string;
  /** The key of a setting that giving this one resets to its default, unless both are given. */
  clears?: string;
  /** Makes a plan show only the items that are added and removed, not the whole list. */
  isLongList?: boolean;
  /** Reads the value back from yurtctl's objects if the inventory is lost. Without this, the default applies. */
  recover?(objects: readonly Manifest[], release: Release): T | undefined;
  /** Returns the default for an OpenYurt release that cannot use `initial`, or undefined to use `initial`. */
  initialIn?(release: Release): T | undefined;
  /** Whether an OpenYurt release has this setting. If not, the flag causes a warning and is not stored. */
  isIn?(release: Release): boolean;
  /**
   * Returns why an OpenYurt release cannot take this value, or undefined if it can. `lack` completes the error
   * "OpenYurt VERSION …", such as "has no NodePools".
   */
  refusalIn?(release: Release, value: T): readonly [lack: string, remedy: string] | undefined;
}

/** Setting definitions by key. The inventory stores each value under its key, so never rename a key. */
export type SettingRecords = Readonly<Record<string, Setting>>;
/** The values of a set of settings, by key. */
export type Remembered<Records extends SettingRecords> = { [Key in keyof Records]: Records[Key]['initial'] };

/** Defines a setting from a flag and its default value. `more` adds or overrides members of `Setting`. */
export function defineSetting<T extends Storable>(
  flag: Flag<T | undefined>,
  initial: NoInfer<T>,
  more: Partial<Setting<NoInfer<T>>> = {},
): Setting<T> {
  const schemas: Record<string, v.GenericSchema> = { string: v.string(), number: v.number(), boolean: v.boolean() };
  const schema = (schemas[typeof initial] ?? v.array(v.string())) as v.GenericSchema<unknown, T>;
  const shownDefault = (!Array.isArray(initial) && initial && String(initial)) || undefined;
  return { shownDefault, ...flag, initial, schema, joiner: flag.kind === 'list' ? ',' : ' ', ...more };
}

/** Reads a setting's value by key, untyped, for code that loops over setting definitions. */
export function valueIn(settings: object, key: string): unknown {
  return (settings as Record<string, unknown>)[key];
}

/** Picks the values of the settings that `records` defines. */
export function partOf<Records extends SettingRecords>(
  settings: Remembered<Records>,
  records: Records,
): Remembered<Records> {
  return mapValues(records, (_, key) => valueIn(settings, key)) as Remembered<Records>;
}
