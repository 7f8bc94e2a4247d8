import { NODE_DELETED } from '../cluster/nodes/nodes.js';
import type { KubeReader } from '../kube/client.js';
import { isTransient } from '../kube/retries.js';
import { explainWait, stuckDetector, type WaitOptions } from '../waiting.js';
import { actionNamed } from './actions.js';
import { diagnose, type Diagnosis, type Failure, hasSucceeded, wasKilled } from './diagnosis.js';
import type { ServantInformers } from './informers.js';
import { type JobInfo, type JobView, readJob, type ServantPod } from './observed.js';

const USUAL_MS = 8000;
const ASK_EVERY_MS = 5000;
const CATCH_UP_MS = 2000;

/** How a servant Job ended. */
export type Ending =
  | Extract<Diagnosis, { kind: 'succeeded' }>
  /** `mayRunAgain` means that the Job controller could still start another pod for this Job. */
  | { kind: 'failed'; failure: Failure; mayRunAgain: boolean };

/**
 * Waits for a Job to end. Returns undefined if the timeout or the signal comes first. A watch can lag without showing
 * it, so only a pod's success is taken from the informers, and any other ending is confirmed with the API server. The
 * timeout runs from the Job's first pod. Until then the Job waits for as long as servant pods keep coming or going.
 */
export async function followJob(
  reader: KubeReader,
  informers: ServantInformers,
  started: JobInfo,
  { timeoutMs, signal, emit }: WaitOptions,
  onFirstPod: (pod: ServantPod, queuedMs: number) => void,
): Promise<Ending | undefined> {
  const [startedAt, startedAtServer] = [Date.now(), reader.serverNow()];
  let podCameAt: number | undefined;
  const deadline = (): number => (podCameAt ?? Math.max(startedAt, informers.podsChangedAt)) + timeoutMs;
  const node = informers.nodes.get(started.node);
  const killed = new Set<string>();
  const [tell, isStuck] = [explainWait(emit, `the servant on ${started.node}`), stuckDetector()];
  let completeSince: number | undefined;
  let mayAskAt = 0;

  const judge = ({ job, pods }: JobView): Ending | undefined => {
    if (pods[0] && podCameAt === undefined) {
      // Watch lag is not time in the queue, so the pod's own timestamp, which has whole seconds, bounds the wait.
      const longestMs = Math.max(Date.parse(pods[0].createdAt) + 1000 - startedAtServer, 0);
      podCameAt = Math.min(Date.now(), startedAt + longestMs);
      onFirstPod(pods[0], podCameAt - startedAt);
    }
    const createFailure = informers.createFailures.values().find(({ jobUid }) => jobUid === started.uid);
    const diagnosis = diagnose(job ?? started, pods, createFailure?.message);
    if (diagnosis.kind === 'succeeded') return diagnosis;
    const isLasting = isStuck(diagnosis.kind === 'stuck') || Date.now() >= deadline();

    const mayRunAgain = job?.state === 'running';
    const failed = (failure: Failure): Ending => ({ kind: 'failed', failure, mayRunAgain });
    if (diagnosis.kind === 'failed' && diagnosis.isVerdict)
      return { kind: 'failed', failure: diagnosis, mayRunAgain: false };
    if (!node || !informers.current(node)) return failed(unsure(NODE_DELETED.reason, NODE_DELETED.message));
    if (actionNamed(started.action).onlyPulls && !informers.current(node)?.ready)
      return failed(unsure('NotReady', 'the node went offline during its download'));
    if (!job || job.deleting) return failed(unsure('JobDeleted', 'someone deleted its Job'));
    if (diagnosis.kind === 'failed' || (diagnosis.kind === 'stuck' && isLasting)) return failed(diagnosis);
    const why = diagnosis.kind === 'stuck' ? `${diagnosis.reason}: ${diagnosis.message}` : whySlow(pods.at(-1));
    if (why) tell(why);
    return undefined;
  };

  // A node always takes some seconds, and a fleet's Jobs queue, so a delay is reported only once it is unusual.
  const whySlow = (pod: ServantPod | undefined): string | undefined => {
    const isOverdue = (since: number): boolean => Date.now() - since > USUAL_MS;
    if (!informers.nodes.get(started.node)?.ready) return 'the node is not Ready';
    if (!pod)
      return isOverdue(Math.max(startedAt, informers.podsChangedAt)) ? 'the Job controller has made no pod' : undefined;
    if (pod.phase === 'Pending' && isOverdue(podCameAt ?? startedAt))
      return 'its pod has not started, and the node may be pulling the image';
    return isOverdue((podCameAt ?? startedAt) + USUAL_MS) && pod.phase === 'Running'
      ? 'it is at work on the host'
      : undefined;
  };

  const lookAtInformers = (): Ending | 'ask' | undefined => {
    const seen = informers.jobs.get(started.name);
    // The watch is given a moment to show a new Job.
    const isNew = Date.now() < startedAt + ASK_EVERY_MS && !informers.deletedJobs.has(started.uid);
    const job = seen?.uid === started.uid ? seen : isNew ? started : undefined;
    const pods = informers.pods.inGroup(started.node).filter(({ jobUid }) => jobUid === started.uid);
    const ending = judge({ job, pods });
    if (pods.some(hasSucceeded)) return ending;
    // The Job watch may be a little ahead of the pod watch, so wait for the pod's verdict and save a request.
    if (ending?.kind === 'succeeded' && Date.now() < (completeSince ??= Date.now()) + CATCH_UP_MS) return undefined;
    if (ending) return Date.now() >= mayAskAt ? 'ask' : undefined;
    for (const { name, exit } of pods) {
      if (!exit || !wasKilled(exit) || killed.has(name)) continue;
      killed.add(name);
      emit({
        type: 'warning',
        message: `${started.node}: its servant was killed (code ${exit.code}), and will run again`,
      });
    }
    return undefined;
  };

  for (;;) {
    const answer = await informers.until(started.node, lookAtInformers, deadline(), signal);
    if (typeof answer === 'object') return answer;
    if (signal.aborted) return undefined;
    if (!answer && Date.now() < deadline()) continue;
    const view = await readJob(reader, started).catch((error: unknown) => {
      if (!isTransient(error)) throw error;
    });
    const ending = view ? judge(view) : undefined;
    if (ending || Date.now() >= deadline()) return ending;
    mayAskAt = Date.now() + ASK_EVERY_MS;
  }
}

function unsure(reason: string, message: string): Failure {
  return { reason, message, hostUnchanged: false };
}
