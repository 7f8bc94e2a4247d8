import { messageOf } from '../errors.js';
import type { Log } from './system.js';

/** A fault in one duty is logged once, until it fails otherwise, and stops neither the others nor the proxy. */
export class BackgroundTasks {
  private readonly said = new Map<string, string>();
  private readonly running = new Map<string, Promise<void>>();

  constructor(private readonly log: Log) {}

  /** A duty whose last run has not ended is not started again. */
  attempt(task: string, work: () => unknown): Promise<void> {
    const start = async (): Promise<void> => {
      await work();
    };
    const run =
      this.running.get(task) ??
      start()
        .catch((error: unknown) => this.complain(task, error))
        .finally(() => this.running.delete(task));
    this.running.set(task, run);
    return run;
  }

  /** For work that is over when it returns. */
  guard(task: string, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.complain(task, error);
    }
  }

  private complain(task: string, error: unknown): void {
    if (this.said.get(task) !== messageOf(error)) this.log(`${task}: ${messageOf(error)}`);
    this.said.set(task, messageOf(error));
  }
}
