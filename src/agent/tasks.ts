import { messageOf } from '../errors.js';
import type { Log } from './system.js';

/** Runs tasks so that a failure stops neither the others nor the proxy. An error is logged once, until its task succeeds. */
export class BackgroundTasks {
  private readonly lastErrors = new Map<string, string>();
  private readonly running = new Map<string, Promise<void>>();

  constructor(private readonly log: Log) {}

  /** Runs an asynchronous task, unless its last run has not ended. */
  attempt(task: string, work: () => unknown): Promise<void> {
    const start = async (): Promise<void> => {
      await work();
      this.lastErrors.delete(task);
    };
    const run =
      this.running.get(task) ??
      start()
        .catch((error: unknown) => this.logError(task, error))
        .finally(() => this.running.delete(task));
    this.running.set(task, run);
    return run;
  }

  /** Runs a synchronous task. */
  guard(task: string, work: () => void): void {
    try {
      work();
      this.lastErrors.delete(task);
    } catch (error) {
      this.logError(task, error);
    }
  }

  private logError(task: string, error: unknown): void {
    if (this.lastErrors.get(task) !== messageOf(error)) this.log(`${task}: ${messageOf(error)}`);
    this.lastErrors.set(task, messageOf(error));
  }
}
