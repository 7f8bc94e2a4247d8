import { createInterface } from 'node:readline/promises';
import ora, { type Ora } from 'ora';
import { formatDuration } from '../duration.js';
import type { RunEvent } from '../events.js';
import type { NodeResult } from '../results.js';
import { printable, writeLines } from '../terminal.js';
import type { Io } from './io.js';
import { planLines } from './summary.js';

/** Counts a rollout's nodes and estimates the time left, for the spinner. */
export class ProgressCounter {
  private readonly started = new Map<string, number>();
  private finished = 0;
  private failed = 0;
  private skipped = 0;
  private busyMs = 0;
  private widest = 1;

  constructor(readonly total: number) {}

  start(name: string, now: number): void {
    this.started.set(name, now);
    this.widest = Math.max(this.widest, this.started.size);
  }

  /** Returns how many nodes have finished, this one included, and how long this one took. */
  finish({ name, state }: NodeResult, now: number): { place: number; ms: number } {
    const ms = now - (this.started.get(name) ?? now);
    this.started.delete(name);
    this.busyMs += ms;
    if (state === 'failed' || state === 'running') this.failed++;
    if (state === 'skipped') this.skipped++;
    return { place: ++this.finished, ms };
  }

  describe(now: number): string {
    const counts = `${this.finished - this.failed - this.skipped}/${this.total} nodes done, ${this.started.size} running, ${this.failed} failed`;
    if (this.finished === 0) return counts;
    // The estimate divides by the highest concurrency seen, so that a canary that ran alone does not skew it.
    const meanMs = this.busyMs / this.finished;
    const inFlightMs = [...this.started.values()].reduce((sum, since) => sum + Math.max(0, meanMs - (now - since)), 0);
    const waiting = this.total - this.finished - this.started.size;
    const width = Math.max(1, Math.min(this.widest, waiting + this.started.size));
    return `${counts}, about ${formatDuration(Math.max(1000, (inFlightMs + waiting * meanMs) / width))} left`;
  }
}

/** Shows a run on stderr: with a spinner on a terminal, and as plain lines anywhere else. */
export class Progress {
  private readonly spinner: Ora | undefined;
  private tally: ProgressCounter | undefined;
  private ticker: NodeJS.Timeout | undefined;
  private isAside = false;

  constructor(
    private readonly io: Io,
    private readonly verbosity: number,
  ) {
    const { env, stderr } = io;
    if (stderr.isTTY && env.TERM !== 'dumb' && !env.CI) {
      // With stdin left alone, Ctrl-C stays a signal.
      this.spinner = ora({
        stream: stderr,
        isEnabled: true,
        color: env.NO_COLOR ? false : 'cyan',
        discardStdin: false,
        hideCursor: false,
      });
    }
  }

  readonly emit = (event: RunEvent): void => {
    switch (event.type) {
      case 'connected':
        return this.print([`Context ${event.context}, server ${event.server}, Kubernetes ${event.version}`]);
      case 'plan':
        return this.print(planLines(event.plan, this.verbosity > 0));
      case 'warning':
        return this.print([`warning: ${event.message}`]);
      case 'waiting':
        return this.print([event.message]);
      case 'debug':
        return this.print(event.level <= this.verbosity ? [event.message] : []);
      case 'step':
        this.stop();
        if (!this.spinner) return this.print([event.message]);
        return void this.spinner.start(printable(event.message));
      case 'rollout':
        return this.beginRollout(event.total);
      case 'node-started':
        this.tally?.start(event.name, Date.now());
        return this.print(this.spinner ? [] : [`${event.name}: started`]);
      case 'node-finished':
        return this.finishNode(event.result);
    }
  };

  readonly confirm = async (question: string, signal: AbortSignal): Promise<boolean> => {
    this.stop();
    // The terminal does its own line editing, so Ctrl-C stays a signal here too.
    const lines = createInterface({ input: this.io.stdin, output: this.io.stderr, terminal: false });
    const closed = new Promise<string>((resolve) => lines.once('close', () => resolve('')));
    const answer = await Promise.race([
      lines.question(`${printable(question)} [y/N] `, { signal }).catch(() => ''),
      closed,
    ]);
    lines.close();
    return /^y(es)?$/i.test(answer.trim());
  };

  /** Keeps the spinner from drawing over another program's prompt. */
  async aside<T>(work: () => Promise<T>): Promise<T> {
    this.isAside = this.spinner?.isSpinning ?? false;
    this.spinner?.stop();
    return work().finally(() => this.isAside && this.spinner?.start());
  }

  stop(): void {
    this.isAside = false;
    clearInterval(this.ticker);
    this.spinner?.stop();
  }

  private beginRollout(total: number): void {
    const tally = (this.tally = new ProgressCounter(total));
    const spinner = this.spinner?.start(tally.describe(Date.now()));
    if (spinner) this.ticker = setInterval(() => (spinner.text = tally.describe(Date.now())), 200);
  }

  private finishNode(result: NodeResult): void {
    if (!this.tally) return;
    const { name, state, message } = result;
    const { place, ms } = this.tally.finish(result, Date.now());
    const outcome = message === undefined ? `${state} in ${formatDuration(ms)}` : `${state}: ${message}`;
    if (!this.spinner || message !== undefined) this.print([`${name}: ${outcome} (${place}/${this.tally.total})`]);
  }

  private print(lines: readonly string[]): void {
    if (lines.length === 0) return;
    const spinning = this.spinner?.isSpinning;
    if (spinning) this.spinner.stop();
    writeLines(this.io.stderr, lines);
    if (spinning) this.spinner.start();
  }
}
