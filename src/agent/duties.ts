import { messageOf } from '../errors.js';
import type { Log } from './system.js';

/** A fault in one duty is logged, and stops neither the others nor the proxy. */
export class Duties {
  private readonly said = new Map<string, string>();
  private readonly running = new Map<string, Promise<void>>();

  constructor(private readonly log: Log) {}

  /** A duty whose last run has not ended is not started again. A failure is logged once, until it fails otherwise. */
  attempt(duty: string, work: () => unknown): Promise<void> {
    const run =
      this.running.get(duty) ??
      Promise.resolve()
        .then(work)
        .then(
          () => undefined,
          (error: unknown) => {
            if (this.said.get(duty) !== messageOf(error)) this.log(`${duty}: ${messageOf(error)}`);
            this.said.set(duty, messageOf(error));
          },
        )
        .finally(() => this.running.delete(duty));
    this.running.set(duty, run);
    return run;
  }
}
