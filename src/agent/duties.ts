import { messageOf } from '../errors.js';
import type { Log } from './system.js';

/** A fault in one duty is logged once, until it fails otherwise, and stops neither the others nor the proxy. */
export class Duties {
  private readonly said = new Map<string, string>();
  private readonly running = new Map<string, Promise<void>>();

  constructor(private readonly log: Log) {}

  /** A duty whose last run has not ended is not started again. */
  attempt(duty: string, work: () => unknown): Promise<void> {
    const start = async (): Promise<void> => {
      await work();
    };
    const run =
      this.running.get(duty) ??
      start()
        .catch((error: unknown) => this.complain(duty, error))
        .finally(() => this.running.delete(duty));
    this.running.set(duty, run);
    return run;
  }

  /** For work that is over when it returns. */
  guard(duty: string, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.complain(duty, error);
    }
  }

  private complain(duty: string, error: unknown): void {
    if (this.said.get(duty) !== messageOf(error)) this.log(`${duty}: ${messageOf(error)}`);
    this.said.set(duty, messageOf(error));
  }
}
