import { availableParallelism, totalmem } from 'node:os';

/** What a job asks of the machine. */
export type Load = 'light' | 'cluster' | 'whole machine';

export interface Limits {
  jobs: number;
  /** How many of the jobs may have a kubeadm cluster. */
  clusters: number;
}

interface Job {
  load: Load;
  priority: number;
  /** Set once the job is prepared. */
  start?: () => void;
}

const MEMORY_OF_A_JOB = 3 * 2 ** 30;

/** A test file waits for more than half of its time, so it takes several to keep one core busy. */
export function limitsOfThisMachine(): Limits {
  const given = process.env.YURTCTL_JOBS;
  if (given && !/^[1-9]\d*$/.test(given)) throw new Error(`YURTCTL_JOBS is "${given}"; give a whole number above 0.`);
  const fitting = Math.min(3 * availableParallelism(), Math.ceil(totalmem() / MEMORY_OF_A_JOB));
  const jobs = given ? Number(given) : fitting;
  return { jobs, clusters: Math.ceil((2 * jobs) / 3) };
}

/** Runs jobs side by side within the limits. Of those that fit, the one with the highest priority starts first. */
export class Queue {
  private readonly waiting = new Set<Job>();
  private readonly running = new Set<Job>();

  constructor(private readonly limits: Limits) {}

  /** A job keeps its place while it waits for `prepared`, so that lesser ones do not fill the machine meanwhile. */
  async run<T>(load: Load, priority: number, prepared: Promise<unknown>, work: () => Promise<T>): Promise<T> {
    const job: Job = { load, priority };
    this.waiting.add(job);
    try {
      await prepared;
      await new Promise<void>((start) => {
        job.start = start;
        this.startWhatFits();
      });
      return await work();
    } finally {
      this.waiting.delete(job);
      this.running.delete(job);
      this.startWhatFits();
    }
  }

  private startWhatFits(): void {
    const placed = [...this.running].map(({ load }) => load);
    for (const job of [...this.waiting].sort((a, b) => b.priority - a.priority)) {
      if (!fits(job.load, placed, this.limits)) continue;
      placed.push(job.load);
      if (!job.start) continue;
      this.waiting.delete(job);
      this.running.add(job);
      job.start();
    }
  }
}

function fits(load: Load, placed: Load[], { jobs, clusters }: Limits): boolean {
  if ([load, ...placed].includes('whole machine')) return placed.length === 0;
  if (placed.length >= jobs) return false;
  return load === 'light' || placed.filter((other) => other === 'cluster').length < clusters;
}
