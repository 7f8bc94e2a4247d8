import { formatDuration } from '../duration.js';

const JOBS_TO_JUDGE_BY = 20;
const NOTEWORTHY_WAIT_MS = 5000;
const NOTEWORTHY_SHARE = 0.25;

/** Tells the operator when it is the Job controller, and not the nodes, that sets the pace of a run. */
export class QueueGauge {
  private jobs = 0;
  private waitedMs = 0;
  private totalMs = 0;
  private hasWarned = false;

  constructor(private readonly warn: (message: string) => void) {}

  /** Records how long one Job waited for its pod, and how long it took in all. */
  record(waitedMs: number, totalMs: number): void {
    this.waitedMs += waitedMs;
    this.totalMs += totalMs;
    if (++this.jobs < JOBS_TO_JUDGE_BY || this.hasWarned) return;
    const meanMs = this.waitedMs / this.jobs;
    this.hasWarned = meanMs >= NOTEWORTHY_WAIT_MS && this.waitedMs >= NOTEWORTHY_SHARE * this.totalMs;
    if (this.hasWarned) {
      this.warn(
        `The Job controller sets the pace: Jobs wait about ${formatDuration(meanMs)} for their pods, which does not count ` +
          'against their timeout. If the control plane has CPU to spare, raise --kube-api-qps and --kube-api-burst of kube-controller-manager.',
      );
    }
    [this.jobs, this.waitedMs, this.totalMs] = [0, 0, 0];
  }
}
