import type { Emit } from './events.js';

const SILENT_FOR_MS = 3000;
// Long enough for a label to reach the scheduler, or for a kubelet to try a pull again.
const STUCK_AFTER_MS = 15_000;

export interface Patience {
  timeoutMs: number;
  signal: AbortSignal;
  emit: Emit;
}

/** To be told at each look why a wait goes on. One that lasts says so, and again when its reason changes. */
export function explainWait(emit: Emit, what: string): (why: string) => void {
  let [said, saidAt] = ['', Date.now()];
  return (why) => {
    if (why === said || Date.now() - saidAt < SILENT_FOR_MS) return;
    [said, saidAt] = [why, Date.now()];
    emit({ type: 'waiting', message: `Waiting for ${what}: ${why}` });
  };
}

/** To be told at each look whether there is trouble that waiting does not mend. Says yes once that has lasted. */
export function stuckDetector(): (isInTrouble: boolean) => boolean {
  let since: number | undefined;
  return (isInTrouble) => {
    since = isInTrouble ? (since ?? Date.now()) : undefined;
    return since !== undefined && Date.now() - since >= STUCK_AFTER_MS;
  };
}
