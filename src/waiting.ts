import type { Emit } from './events.js';

const SILENT_FOR_MS = 3000;
// Long enough for a label to reach the scheduler, or for a kubelet to try a pull again.
const STUCK_AFTER_MS = 15_000;
// Some conditions depend on time passing as well as on a change. Checking again costs no request.
const LOOK_AGAIN_MS = 500;

export interface WaitOptions {
  timeoutMs: number;
  signal: AbortSignal;
  emit: Emit;
}

/** Returns a function to call at each poll with why the wait goes on. A long wait reports that, and each change. */
export function explainWait(emit: Emit, what: string): (why: string) => void {
  let [said, saidAt] = ['', Date.now()];
  return (why) => {
    if (why === said || Date.now() - saidAt < SILENT_FOR_MS) return;
    [said, saidAt] = [why, Date.now()];
    emit({ type: 'waiting', message: `Waiting for ${what}: ${why}` });
  };
}

/** Returns a function to call at each poll with whether something is wrong. It returns true once that has lasted. */
export function stuckDetector(): (isInTrouble: boolean) => boolean {
  let since: number | undefined;
  return (isInTrouble) => {
    since = isInTrouble ? (since ?? Date.now()) : undefined;
    return since !== undefined && Date.now() - since >= STUCK_AFTER_MS;
  };
}

/** Lets one task for each key, such as a node's name, wait for what informers learn. */
export class Wakeups {
  private readonly waiting = new Map<string, () => void>();

  wake(key: string): void {
    this.waiting.get(key)?.();
  }

  /** Calls `look` at each change for the key, until it has an answer. Returns undefined at the deadline or signal. */
  async until<T>(
    key: string,
    look: () => T | undefined,
    deadline: number,
    signal: AbortSignal,
  ): Promise<T | undefined> {
    for (;;) {
      const answer = look();
      if (answer !== undefined || signal.aborted || Date.now() >= deadline) return answer;
      await new Promise<void>((resolve) => {
        const timer = setTimeout(wake, LOOK_AGAIN_MS);
        const { waiting } = this;
        waiting.set(key, wake);
        function wake(): void {
          clearTimeout(timer);
          waiting.delete(key);
          resolve();
        }
      });
    }
  }
}
