import { join } from 'node:path';
import { startTicksIn } from '../processes.js';
import { readText, type Run } from '../system.js';

/** The machine that is drilled. Unit tests pass a folder and a Run of their own. */
export interface DrilledHost {
  /** Where its /proc, /etc and /var are. */
  root: string;
  /** A private folder that does not outlast the drill. */
  scratch: string;
  run: Run;
  sleep: (ms: number) => Promise<void>;
}

// The unit of times in /proc, whatever the kernel's own tick.
const TICKS_PER_SECOND = 100;

export function readOn({ root }: DrilledHost, path: string): string {
  return readText(join(root, path)) ?? '';
}

/** The clock of drill.sh's deadlines, since an edge node's wall clock may jump. */
export function uptimeSeconds(host: DrilledHost): number {
  return Number.parseFloat(readOn(host, '/proc/uptime'));
}

/** Counts from the start of PID 1, since a host that is a container reports the uptime of the outer machine. */
export function secondsSinceBoot(host: DrilledHost): number {
  return Math.ceil(uptimeSeconds(host) - startTicksIn(readOn(host, '/proc/1/stat')) / TICKS_PER_SECOND);
}
