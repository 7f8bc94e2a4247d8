import type { Context } from '../engine/connect.js';
import type { Emit } from '../events.js';
import type { Arguments } from '../flags/arguments.js';
import { openContext } from './cluster-commands.js';
import type { Io } from './io.js';

/** Runs a command that has no plan and no lock. Its errors go to the caller, an interruption first. */
export async function withContext<T>(
  args: Arguments,
  io: Io,
  command: (context: Context) => Promise<T>,
  { isQuiet = false } = {},
): Promise<T> {
  const { context, progress } = openContext(args, io);
  const emit: Emit = (event) =>
    isQuiet && (event.type === 'connected' || event.type === 'step') ? undefined : context.emit(event);
  try {
    return await command({ ...context, emit });
  } catch (error) {
    context.signal.throwIfAborted();
    throw error;
  } finally {
    progress.stop();
  }
}
