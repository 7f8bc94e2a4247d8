import { lastLineOf } from '../cluster/pods/trouble.js';
import { VERDICT_EXIT_CODE } from './job.js';
import type { Exit, JobInfo, ServantPod } from './observed.js';

export interface Failure {
  reason: string;
  message: string;
  /** True only when it is certain that this Job left the host as it found it. */
  hostUnchanged: boolean;
  journal?: string[];
}

/** The state of a servant Job. `verdict` is the script's termination message. */
export type Diagnosis =
  | { kind: 'succeeded'; switchedAt?: number; verdict: string }
  /** `isVerdict` means that the script itself reported the failure. */
  | ({ kind: 'failed'; isVerdict?: true } & Failure)
  /** The trouble may clear by itself, but is a failure if it lasts. */
  | ({ kind: 'stuck' } & Failure)
  | { kind: 'working' };

const OUTCOME_NOTES: ReadonlyMap<string, string> = new Map([
  ['rolled-back', '; the node rolled itself back'],
  ['unsettled', '; the guard on the host is still undoing the change'],
]);

// The reasons that containerd and CRI-O, and Docker, report for a container whose command never ran.
const START_FAILURES = ['StartError', 'ContainerCannotRun'];
const HIGHEST_SIGNAL = 64;

/** Whether a signal or a power cut ended the container, so a retry may work. After a reboot the reason is Unknown. */
export function wasKilled({ code, reason }: Exit): boolean {
  return (code > 128 && code <= 128 + HIGHEST_SIGNAL) || reason === 'Unknown';
}

/** A real kubelet reports the container's end a moment before the pod's phase. */
export function hasSucceeded({ phase, exit }: ServantPod): boolean {
  return phase === 'Succeeded' || exit?.code === 0;
}

function neverRan({ rejection, phase, exit }: ServantPod): boolean {
  // An eviction may come in mid-run; every other rejection comes before the start.
  if (rejection) return rejection.reason !== 'Evicted';
  return phase === 'Pending' || START_FAILURES.includes(exit?.reason ?? '');
}

/** The script's termination message, which is KEY=VALUE lines. A line may quote a log, so only a line feed ends it. */
function fieldsOf(message: string): [string, string][] {
  return [...message.matchAll(/(?<=^|\n)(\w+)=([^\n]*)/g)].map(([, key = '', value = '']) => [key, value]);
}

export function parseVerdict(message: string): ReadonlyMap<string, string> {
  return new Map(fieldsOf(message));
}

export function diagnose(job: JobInfo, jobPods: readonly ServantPod[], createFailure: string | undefined): Diagnosis {
  const pods = jobPods.toSorted((a, b) => a.createdAt.localeCompare(b.createdAt));
  const winner = pods.find(hasSucceeded);
  if (winner || job.state === 'complete') {
    const verdict = winner?.exit?.message ?? '';
    const switchedAt = Number(parseVerdict(verdict).get('switchedAt'));
    return { kind: 'succeeded', switchedAt: switchedAt > 0 ? switchedAt : undefined, verdict };
  }

  const judged = pods.find(({ exit }) => exit?.code === VERDICT_EXIT_CODE);
  // A pod that died without a verdict may have changed the host to any extent.
  const noneDied = pods.every((pod) => pod === judged || neverRan(pod));
  if (judged) {
    const verdict = parseVerdict(judged.exit?.message ?? '');
    const note = OUTCOME_NOTES.get(verdict.get('outcome') ?? '') ?? '';
    const journal = fieldsOf(judged.exit?.message ?? '').flatMap(([key, line]) => (key === 'journal' ? [line] : []));
    return {
      kind: 'failed',
      isVerdict: true,
      journal: journal.length > 0 ? journal : undefined,
      reason: /^\w+$/.exec(verdict.get('reason') ?? '')?.[0] ?? 'ServantFailed',
      message: (verdict.get('message') ?? lastLineOf(judged.exit?.message)) + note,
      hostUnchanged: noneDied && (verdict.get('hostUnchanged') === 'yes' || verdict.get('outcome') === 'rolled-back'),
    };
  }

  const last = pods.at(-1);
  if (last?.rejection) return { kind: 'failed', ...last.rejection, hostUnchanged: noneDied };
  if (last?.exit && neverRan(last)) {
    const message = `its container cannot start: ${lastLineOf(last.exit.message)}`;
    return { kind: 'failed', reason: last.exit.reason, message, hostUnchanged: noneDied };
  }
  // The Job controller's retries take half a minute, and are worth waiting for only after a kill.
  if (job.state === 'failed' || (last?.exit && !wasKilled(last.exit))) {
    const said = lastLineOf(last?.exit?.message);
    const message = last?.exit
      ? `the servant ended with code ${last.exit.code} and no verdict${said && `: ${said}`}`
      : (job.failure ?? 'the Job failed');
    return { kind: 'failed', reason: 'ServantDied', message, hostUnchanged: false };
  }
  if (last?.trouble) return { kind: 'stuck', ...last.trouble, hostUnchanged: noneDied };
  if (!last && createFailure)
    return { kind: 'stuck', reason: 'PodNotCreated', message: createFailure, hostUnchanged: true };
  return { kind: 'working' };
}
