import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { TokenSource } from '../cluster/tokens/servant-tokens.js';
import { formatDuration } from '../duration.js';
import { YurtctlError } from '../errors.js';
import { shortHash } from '../hash.js';
import { hasStatus } from '../kube/api-error.js';
import type { KubeClient, Listing } from '../kube/client.js';
import { objectPath, podPath } from '../kube/paths.js';
import { NAMESPACE } from '../releases/keys.js';
import type { Problem } from '../results.js';
import { explainWait, type WaitOptions } from '../waiting.js';
import { actionNamed, type Task } from './actions.js';
import { createOrFind } from './create-job.js';
import { followJob } from './follow.js';
import { hintFor } from './hints.js';
import { ServantInformers, type SharedPods } from './informers.js';
import { type Inspection, jobManifest, jobName, startBy } from './job.js';
import { type JobInfo, JOBS, type ServantPod, slimJob } from './observed.js';
import type { QueueGauge } from './queue-gauge.js';
import { type Resources, servantResources } from './resources.js';

const PODS_GONE_MS = 30_000;
const START_BY = 'yurtctl.openyurt.io/start-by';
// A queueing delay below this share of the timeout is too short to be worth extending the start deadline for.
const NEGLIGIBLE_SHARE = 0.1;
const MOST_ATTEMPTS = 3;

/** The result of a task on one node. `running` means that yurtctl stopped waiting before the Job ended. */
export type Outcome =
  | { kind: 'succeeded'; job: JobInfo; switchedAt?: number; verdict: string }
  | { kind: 'failed'; problem: Problem; hostUnchanged: boolean }
  | { kind: 'running'; problem: Problem };

export interface ServantOptions extends WaitOptions {
  serverMinor: number;
  gauge?: QueueGauge;
  inspection?: Inspection;
  sharedPods?: SharedPods;
  /** Whether a servant may still start on the node, after a long wait for its pod or for a retry. */
  mayStartNow?: (node: string) => boolean;
}

/** Runs one servant Job per node. */
export class Servants {
  /** The nodes for which this run has asked for a Job, or adopted one. */
  readonly visited = new Set<string>();
  /** The uids of Jobs whose servant has ended. Kubernetes marks the Job itself as ended a moment later. */
  private readonly endedJobs = new Set<string>();
  private resources: Promise<Resources> | undefined;

  private readonly tokens: TokenSource;

  private constructor(
    private readonly client: KubeClient,
    readonly informers: ServantInformers,
    private readonly options: ServantOptions,
  ) {
    this.tokens = new TokenSource(client, options.timeoutMs);
  }

  /** Watches the Jobs, their pods and these nodes for as long as the work takes. */
  static async during<T>(
    client: KubeClient,
    nodes: Listing<NodeInfo>,
    options: ServantOptions,
    work: (servants: Servants) => Promise<T>,
  ): Promise<T> {
    const informers = new ServantInformers(client, options.sharedPods);
    try {
      await informers.start(nodes);
      return await work(new Servants(client, informers, options));
    } finally {
      informers.stop();
    }
  }

  async run(task: Task): Promise<Outcome> {
    const action = actionNamed(task.action);
    const opposite = action.undoes && this.informers.jobs.get(jobName(action.undoes, task.node));
    if (opposite) await this.remove(opposite);

    let earlier = this.informers.jobs.get(jobName(task.action, task.node, this.options.inspection));
    let needsToken = action.needsToken?.(task.env) ?? false;
    let untouched = true;
    for (let attempt = 1; ; attempt++) {
      const adoptable = attempt === 1 && earlier?.state === 'running' && !earlier.deleting;
      const adopted = adoptable && earlier?.taskHash === shortHash(task) ? earlier : undefined;
      if (earlier && !adopted) await this.remove(earlier);
      const job =
        adopted ?? (await this.create(task, needsToken).catch((error: unknown) => refusalOf(error, task.node)));
      if ('reason' in job) return { kind: 'failed', problem: job, hostUnchanged: untouched };
      this.visited.add(task.node);
      const outcome = await this.follow(job);
      if (outcome.kind !== 'failed') return outcome;

      untouched &&= outcome.hostUnchanged;
      const { reason } = outcome.problem;
      const asksForToken = reason === 'TokenNeeded' && !needsToken;
      // An adopted Job's failure may be out of date, and a servant that died may have left the host in either state.
      const deservesAnother = asksForToken || adopted !== undefined || (reason === 'ServantDied' && attempt === 1);
      const isTooLate = this.options.signal.aborted || this.options.mayStartNow?.(task.node) === false;
      if (!deservesAnother || attempt === MOST_ATTEMPTS || isTooLate) {
        return { ...outcome, hostUnchanged: untouched };
      }
      needsToken ||= asksForToken;
      earlier = job;
    }
  }

  async remove({ name, uid }: JobInfo): Promise<void> {
    await this.client.delete(objectPath({ ...JOBS, name }), { uid });
    this.informers.deletedJobs.add(uid);
  }

  /** Whether any servant Job is still running, including those of earlier runs. */
  areAnyAtWork(): boolean {
    const { jobs, deletedJobs } = this.informers;
    return jobs
      .values()
      .filter(({ isInspection }) => !isInspection)
      .some(({ state, uid }) => state === 'running' && !deletedJobs.has(uid) && !this.endedJobs.has(uid));
  }

  /** Kubernetes removes a deleted Job's pods a moment later, unless their node is offline. */
  async waitForPodsToGo(): Promise<void> {
    const { informers } = this;
    const tell = explainWait(this.options.emit, "the servants' pods to go");
    const haveGone = (): true | undefined => {
      const pods = informers.pods.values();
      if (!pods.some(({ jobUid = '', node }) => informers.deletedJobs.has(jobUid) && informers.nodes.get(node)?.ready))
        return true;
      tell('kube-controller-manager has yet to collect them');
      return undefined;
    };
    await informers.until('', haveGone, Date.now() + PODS_GONE_MS, this.options.signal);
  }

  private async create(task: Task, withToken: boolean): Promise<JobInfo> {
    const { serverMinor, timeoutMs, signal, inspection } = this.options;
    const tokenSecret = withToken ? await this.tokens.secretName() : undefined;
    const manifest = jobManifest(task, {
      serverMinor,
      timeoutMs,
      tokenSecret,
      inspection,
      resources: await (this.resources ??= servantResources(this.client)),
      now: this.client.serverNow(),
    });
    const client = this.client.guardedBy(() => {
      signal.throwIfAborted();
      this.visited.add(task.node);
    });
    const job = slimJob(await createOrFind(client, manifest, signal));
    if (job.taskHash === shortHash(task) && !job.deleting) return job;
    const hint = `Delete it with \`kubectl -n kube-system delete job/${job.name}\`, then run the same command again.`;
    throw new YurtctlError('JobInTheWay', `another Job has the name ${job.name}`, hint);
  }

  private async follow(started: JobInfo): Promise<Outcome> {
    const startedAt = Date.now();
    let queued: { ms: number; extending: Promise<void> } | undefined;
    const ending = await followJob(this.client, this.informers, started, this.options, (pod, ms) => {
      queued = { ms, extending: this.extendStartDeadline(pod, ms) };
    });
    await queued?.extending;
    if (queued) this.options.gauge?.record(queued.ms, Date.now() - startedAt);
    if (!ending) return stillRunning(started, queued !== undefined, this.options);
    if (ending.kind === 'succeeded' || !ending.mayRunAgain) this.endedJobs.add(started.uid);
    if (ending.kind === 'succeeded') return { ...ending, job: started };
    const { reason, message, hostUnchanged, journal } = ending.failure;
    // Left alone, such a Job would convert the node later, with nobody watching.
    if (ending.mayRunAgain) await this.remove(started);
    const hint = hintFor(reason, started.node, ending.mayRunAgain ? undefined : started.name);
    return { kind: 'failed', problem: { reason, message, hint, journal }, hostUnchanged };
  }

  /** A Job's start deadline is fixed at creation, so a pod that was created late gets a later one in an annotation. */
  private async extendStartDeadline({ name, node }: ServantPod, queuedMs: number): Promise<void> {
    const { timeoutMs, mayStartNow } = this.options;
    if (queuedMs <= timeoutMs * NEGLIGIBLE_SHARE || mayStartNow?.(node) === false) return;
    const metadata = { annotations: { [START_BY]: startBy(this.client.serverNow(), timeoutMs) } };
    // If the patch fails, the servant at worst does nothing, and says why.
    await this.client.patch(podPath({ namespace: NAMESPACE, name }), { metadata }).catch(() => undefined);
  }
}

/** Turns a definite refusal to create a Job into a problem. Other errors are rethrown, since the Job may exist. */
function refusalOf(error: unknown, node: string): Problem {
  if (hasStatus(error, 400, 403, 422))
    return { reason: 'JobRefused', message: error.detail, hint: hintFor('PodNotCreated', node) };
  if (!(error instanceof YurtctlError) || error.code !== 'TokenNotAllowed') throw error;
  return { reason: error.code, message: error.message, hint: error.hint };
}

function stillRunning({ name }: JobInfo, hasPod: boolean, { signal, timeoutMs }: ServantOptions): Outcome {
  const when = signal.aborted ? 'when yurtctl stopped' : `after ${formatDuration(timeoutMs)}`;
  const isQueued = !hasPod && !signal.aborted;
  const problem = {
    reason: signal.aborted ? 'Interrupted' : 'Timeout',
    message: `Job ${name} had ${isQueued ? 'been given no pod' : 'not ended'} ${when}`,
    hint: isQueued
      ? 'Check that kube-controller-manager is running, then run the same command again.'
      : 'The node finishes or undoes the change by itself. Run the same command again to learn which.',
  };
  return { kind: 'running', problem };
}
