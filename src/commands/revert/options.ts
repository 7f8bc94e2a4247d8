import { HOLD_REASON } from '../../engine/nodes/holding.js';
import { type RunOptions, runOptions } from '../../engine/options.js';
import { usageError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import { toggle, type Values } from '../../flags/flag.js';

export const HOLD_FLAGS = {
  hold: toggle('hold', 'Hold the nodes, or the whole fleet, until unhold, even against a convert that selects them'),
  reason: HOLD_REASON,
};

export type RevertOptions = RunOptions & Values<typeof HOLD_FLAGS>;

export function revertOptions(args: Arguments): RevertOptions {
  const options = { ...runOptions(args), ...args.readAll(HOLD_FLAGS) };
  if (options.hold || options.reason === undefined) return options;
  throw usageError('--reason is for a hold', 'Add --hold, or leave it out.');
}
