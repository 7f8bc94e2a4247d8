import { messageOf } from '../errors.js';
import type { Log } from './system.js';

const LOG_AGAIN_AFTER_MS = 3_600_000;

/** Runs tasks so that a failure stops neither the others nor the proxy. A task's repeated error is logged once an hour. */
export class BackgroundTasks {
  private readonly lastErrors = new Map<string, { message: string; at: number }>();
  private readonly running = new Map<string, Promise<void>>();

  constructor(
    private readonly log: Log,
    private readonly now = (): number => performance.now(),
  ) {}

  /** Runs an asynchronous task, unless its last run has not ended. */
  attempt(task: string, work: () => unknown): Promise<void> {
    const start = async (): Promise<void> => {
      await work();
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
    } catch (error) {
      this.logError(task, error);
    }
  }

  private logError(task: string, error: unknown): void {
    const [last, message, at] = [this.lastErrors.get(task), messageOf(error), this.now()];
    if (last?.message === message && at - last.at < LOG_AGAIN_AFTER_MS) return;
    this.log(`${task}: ${message}`);
    this.lastErrors.set(task, { message, at });
  }
}
