import type { TokenSource } from '../cluster/tokens.js';
import { formatDuration } from '../duration.js';
import { YurtctlError } from '../errors.js';
import { shortHash } from '../hash.js';
import { hasStatus, unlessStatus } from '../kube/api-error.js';
import type { KubeClient } from '../kube/client.js';
import { collectionPath, objectPath } from '../kube/paths.js';
import type { Job } from '../kube/types.js';
import type { Problem } from '../results.js';
import type { Board } from './board.js';
import { diagnose, type Failure } from './diagnosis.js';
import { hintFor } from './hints.js';
import { jobManifest, jobName, type Task } from './job.js';
import { type JobInfo, JOBS, slimJob } from './observed.js';

const STUCK_FOR_MS = 15_000;
const VERDICT_LAG_MS = 2000;
const PODS_GONE_MS = 30_000;
const MOST_ATTEMPTS = 3;

export type Outcome =
  | { kind: 'succeeded'; job: JobInfo; switchedAt?: number }
  | { kind: 'failed'; problem: Problem; hostUnchanged: boolean }
  | { kind: 'running'; problem: Problem };

export interface ServantOptions {
  serverMinor: number;
  timeoutMs: number;
  tokens: TokenSource;
  signal: AbortSignal;
}

/** Runs one servant Job per node. */
export class Servants {
  constructor(
    private readonly client: KubeClient,
    private readonly board: Board,
    private readonly options: ServantOptions,
  ) {}

  async run(task: Task): Promise<Outcome> {
    const opposite = this.board.jobs.get(jobName(task.action === 'convert' ? 'revert' : 'convert', task.node));
    if (opposite) await this.remove(opposite);

    let earlier = this.board.jobs.get(jobName(task.action, task.node));
    let needsToken = task.env.BOOTSTRAP_MODE === 'token';
    let untouched = true;
    for (let attempt = 1; ; attempt++) {
      const adoptable = attempt === 1 && earlier?.state === 'running' && !earlier.deleting;
      const adopted = adoptable && earlier?.taskHash === shortHash(task) ? earlier : undefined;
      if (earlier && !adopted) await this.remove(earlier);
      const job = adopted ?? (await this.create(task, needsToken).catch(refusalOf));
      if ('reason' in job) return { kind: 'failed', problem: job, hostUnchanged: untouched };
      const outcome = await this.follow(job);
      if (outcome.kind !== 'failed') return outcome;

      untouched &&= outcome.hostUnchanged;
      const { reason } = outcome.problem;
      const asksForToken = reason === 'TokenNeeded' && !needsToken;
      // An adopted Job's failure may be old news, and an old server does not rerun a pod that died.
      const deservesAnother = asksForToken || adopted !== undefined || (reason === 'ServantDied' && attempt === 1);
      if (!deservesAnother || attempt === MOST_ATTEMPTS || this.options.signal.aborted) {
        return { ...outcome, hostUnchanged: untouched };
      }
      needsToken ||= asksForToken;
      earlier = job;
    }
  }

  async remove({ name, uid }: JobInfo): Promise<void> {
    await this.client.delete(objectPath({ ...JOBS, name }), { uid });
    this.board.deletedJobs.add(uid);
  }

  /** Kubernetes removes a deleted Job's pods a moment later, unless their node is offline. */
  async waitForPodsToGo(): Promise<void> {
    const { board } = this;
    const lingering = (): boolean =>
      board.pods
        .values()
        .some(({ jobUid = '', node }) => board.deletedJobs.has(jobUid) && board.nodes.get(node)?.ready);
    await board.until('', () => (lingering() ? undefined : true), Date.now() + PODS_GONE_MS, this.options.signal);
  }

  private async create(task: Task, withToken: boolean): Promise<JobInfo> {
    const { serverMinor, timeoutMs, tokens } = this.options;
    const tokenSecret = withToken ? await tokens.secretName() : undefined;
    const manifest = jobManifest(task, { serverMinor, timeoutMs, tokenSecret, now: this.client.serverNow() });
    const created = await unlessStatus(this.client.create<Job>(collectionPath(JOBS), manifest), 409);
    // A conflict is our own request, if its reply was lost and it was sent again.
    const job = slimJob(created ?? (await this.client.get<Job>(objectPath({ ...JOBS, name: manifest.metadata.name }))));
    if (job.taskHash === shortHash(task) && !job.deleting) return job;
    const hint = `Delete it with \`kubectl -n kube-system delete job/${job.name}\`, then run the same command again.`;
    throw new YurtctlError('JobInTheWay', `another Job has the name ${job.name}`, hint);
  }

  private async follow(started: JobInfo): Promise<Outcome> {
    const { timeoutMs, signal } = this.options;
    const failed = ({ reason, message, hostUnchanged }: Failure): Outcome => ({
      kind: 'failed',
      problem: { reason, message, hint: hintFor(reason, started.name) },
      hostUnchanged,
    });
    const since = new Map<string, number>();
    const hasLasted = (what: string, ms: number): boolean => {
      if (!since.has(what)) since.set(what, Date.now());
      return Date.now() - (since.get(what) ?? 0) >= ms;
    };
    let stuck: Failure | undefined;

    const look = (): Outcome | undefined => {
      const { jobs, pods, createFailures, deletedJobs, nodes } = this.board;
      const seen = jobs.get(started.name);
      const job = seen?.uid === started.uid ? seen : started;
      const own = pods.values().filter(({ jobUid }) => jobUid === job.uid);
      const diagnosis = diagnose(job, own, createFailures.values().find(({ jobUid }) => jobUid === job.uid)?.message);
      stuck = diagnosis.kind === 'stuck' ? diagnosis : undefined;
      if (!stuck) since.delete('stuck');

      // Two watches have no common order, so a Job's end can arrive just before its pod's verdict.
      const verdictIsDue = job.state !== 'running' && !own.some(({ phase }) => phase === 'Succeeded');
      if (verdictIsDue && !hasLasted('ended', VERDICT_LAG_MS)) return undefined;
      if (diagnosis.kind === 'succeeded') return { ...diagnosis, job };
      if (diagnosis.kind === 'failed') return failed(diagnosis);
      const unsure = { hostUnchanged: false };
      if (!nodes.get(job.node)) return failed({ ...unsure, reason: 'NodeDeleted', message: 'the Node was deleted' });
      if (job.deleting || deletedJobs.has(job.uid)) {
        return failed({ ...unsure, reason: 'JobDeleted', message: 'someone deleted its Job' });
      }
      return stuck && hasLasted('stuck', STUCK_FOR_MS) ? failed(stuck) : undefined;
    };

    const answer = await this.board.until(started.node, look, Date.now() + timeoutMs, signal);
    const outcome = answer ?? (stuck && !signal.aborted ? failed(stuck) : stillRunning(started, this.options));
    // Left alone, a stuck Job would start by itself once the obstacle went, with nobody watching.
    if (outcome.kind === 'failed' && (stuck || outcome.problem.reason === 'NodeDeleted')) await this.remove(started);
    return outcome;
  }
}

/** Other errors leave it open whether the Job was created. */
function refusalOf(error: unknown): Problem {
  if (hasStatus(error, 400, 403, 422))
    return { reason: 'JobRefused', message: error.detail, hint: hintFor('PodNotCreated', '') };
  if (!(error instanceof YurtctlError) || error.code !== 'TokenNotAllowed') throw error;
  return { reason: error.code, message: error.message, hint: error.hint };
}

function stillRunning({ name }: JobInfo, { signal, timeoutMs }: ServantOptions): Outcome {
  const when = signal.aborted ? 'when yurtctl stopped' : `after ${formatDuration(timeoutMs)}`;
  const problem = {
    reason: signal.aborted ? 'Interrupted' : 'Timeout',
    message: `Job ${name} had not ended ${when}`,
    hint: 'The node finishes or undoes the change by itself. Run the same command again to learn which.',
  };
  return { kind: 'running', problem };
}
