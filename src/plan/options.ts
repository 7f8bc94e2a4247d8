import type { RolloutOptions } from '../engine/nodes/rollout.js';
import type { Settings } from '../releases/settings.js';

export const RESTART_MODES = ['system', 'all', 'none'] as const;
export type RestartMode = (typeof RESTART_MODES)[number];

export interface RunOptions {
  dryRun: boolean;
  yes: boolean;
  selector?: string;
}

export interface RevertOptions extends RunOptions, RolloutOptions {
  edgeNodes?: readonly string[];
  jobTimeoutMs: number;
  readyTimeoutMs: number;
  restartPods?: RestartMode;
  skipUnready: boolean;
  ignoredChecks: readonly string[];
  /** Only those that the command line gives. */
  settings: Partial<Settings>;
}

export interface ConvertOptions extends RevertOptions {
  cloudNodes: readonly string[];
  autonomousNodes?: readonly string[];
  /** Makes the pool for nodes that are yet to join. */
  awaitsNodes?: boolean;
}

export interface AutonomyOptions extends RunOptions {
  autonomousNodes?: readonly string[];
  autonomy?: string;
}
