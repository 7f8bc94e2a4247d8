import type { PaceFlags } from '../../engine/pace/recorded.js';
import type { Settings } from '../../settings/core.js';

export interface Scope {
  pools: string[];
  nodes: string[];
}

/** What a fleet file says beyond flags. */
export interface FleetFile {
  /** The flags whose values come from the file. */
  flags: ReadonlySet<string>;
  /** These three are the file's own, whatever the command line says. */
  settings: Partial<Settings>;
  cloudNodes: string[];
  pace: { flags: PaceFlags; poolWindows?: Record<string, string[]> };
  pools: string[];
  /** By node, where a pool names it. */
  poolOf: ReadonlyMap<string, string>;
  pilot?: Scope & { isFirst: boolean; settings: Partial<Settings> };
  holds: (Scope & { reason: string; fleet: boolean })[];
}
