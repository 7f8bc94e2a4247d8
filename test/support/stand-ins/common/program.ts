import { once } from 'node:events';
import type { Server } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

export const log = (message: string) => console.error(`${new Date().toISOString()} ${message}`);

export const logError = (error: unknown) => log(error instanceof Error ? error.message : String(error));

export function fatal(error: unknown): never {
  logError(error);
  process.exit(1);
}

export const VERSION = 'projectinfo.Info{GitVersion:"v1.7.0", GitCommit:"stand-in"}';

/** Repeats a step, logging each failure, until it succeeds. */
export async function persist<T>(step: () => Promise<T>, pauseMs = 1000): Promise<T> {
  for (;;) {
    try {
      return await step();
    } catch (error) {
      logError(error);
      await sleep(pauseMs);
    }
  }
}

/** Ends the program if the work is not done in time. */
export async function orDie<T>(work: Promise<T>, seconds: number, errorText: string): Promise<T> {
  const timer = setTimeout(fatal, seconds * 1000, `${errorText} within ${seconds} s`);
  return work.finally(() => clearTimeout(timer));
}

export async function listen(server: Server, host: string | undefined, port: number): Promise<void> {
  await once(server.listen(port, host), 'listening');
}
