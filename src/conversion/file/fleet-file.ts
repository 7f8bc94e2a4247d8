import type { PaceFlags } from '../../engine/pace/recorded.js';
import type { Settings } from '../../settings/core.js';

/** The pools and nodes that a pilot or a hold covers. */
export interface Scope {
  pools: string[];
  nodes: string[];
}

/** A parsed fleet file (-f), including what flags cannot express. */
export interface FleetFile {
  /** The flags whose values come from the file. */
  flags: ReadonlySet<string>;
  /** `settings`, `cloudNodes` and `pace` hold the file's own values, even where the command line overrides them. */
  settings: Partial<Settings>;
  cloudNodes: string[];
  pace: { flags: PaceFlags; poolWindows?: Record<string, string[]> };
  pools: string[];
  /** The pool of each node that a pool lists by name. */
  poolOf: ReadonlyMap<string, string>;
  pilot?: Scope & { isFirst: boolean; settings: Partial<Settings> };
  holds: (Scope & { reason: string; fleet: boolean })[];
}
