import * as v from 'valibot';
import { groupBy } from '../../collections.js';
import { REJECTED } from '../../engine/nodes/skip-reasons.js';
import { kubectlOn, rolloutCommandFor } from '../../engine/objects/named-workload.js';
import { failuresAllowed, type MaxFailures } from '../../engine/pace/failure-budget.js';
import { describeRejection, trialSchema } from '../../engine/pace/trials.js';
import { shortHash } from '../../hash.js';
import { KubeClient, KubeReader } from '../../kube/client.js';
import { describeRef, objectPath } from '../../kube/paths.js';
import type { ConfigMap, ObjectRef } from '../../kube/types.js';
import type { Problem } from '../../results.js';
import { parseStored, printStored } from '../../stored.js';
import { count, shortList } from '../../text.js';
import { describeRevision, isServing, ownedBy, type Workload, type WorkloadPod } from './workload.js';

const FORMAT = 1;
const KEY = 'verdicts.json';
// Twice the revisions that Kubernetes keeps by default.
const MOST_REVISIONS = 20;
// An object's name is limited to 253 characters, and ours adds a prefix to the workload's.
const LONGEST_STEM = 200;

/** What is known of one revision of a workload. */
const verdictSchema = v.object({
  hash: v.string(),
  /** This revision was serving when a later one came, so a rollback to it needs no canary. */
  hasServed: v.optional(v.literal(true)),
  /** The number of canaries that have passed, by platform. */
  passed: v.record(v.string(), v.number()),
  /** The canary nodes that run this revision, or are about to, and have yet to pass. */
  canaries: v.array(v.string()),
  /** How long the canaries are to be watched. */
  canaryWaitMs: v.optional(v.number()),
  rejection: trialSchema.entries.rejection,
});
const verdictsSchema = v.object({ format: v.literal(FORMAT), revisions: v.array(verdictSchema) });

export type Verdict = v.InferOutput<typeof verdictSchema>;
export type Verdicts = v.InferOutput<typeof verdictsSchema>;

export const NO_VERDICTS: Verdicts = { format: FORMAT, revisions: [] };

/** Returns the ConfigMap, in the workload's namespace, that holds the workload's verdicts or its lock. */
export function refOfOwn(what: 'rollout' | 'lock', { kind, namespace, name }: Required<ObjectRef>): ObjectRef {
  const stem = name.length > LONGEST_STEM ? shortHash(name) : name;
  return { apiVersion: 'v1', kind: 'ConfigMap', namespace, name: `yurtctl-${what}-${kind.toLowerCase()}-${stem}` };
}

export async function readVerdicts(reader: KubeReader, workload: Required<ObjectRef>): Promise<Verdicts> {
  const ref = refOfOwn('rollout', workload);
  const stored = await reader.find<ConfigMap>(objectPath(ref));
  return stored ? parseStored(describeRef(ref), stored.data?.[KEY], FORMAT, verdictsSchema) : NO_VERDICTS;
}

export function verdictOn({ revisions }: Verdicts, hash: string): Verdict {
  return revisions.find((verdict) => verdict.hash === hash) ?? { hash, passed: {}, canaries: [] };
}

/** Changes a revision's verdict and moves it to the end, since the list is trimmed from the front. */
export function withVerdict(verdicts: Verdicts, hash: string, change: Partial<Verdict>): Verdicts {
  const others = verdicts.revisions.filter((verdict) => verdict.hash !== hash);
  return { ...verdicts, revisions: [...others, { ...verdictOn(verdicts, hash), ...change }].slice(-MOST_REVISIONS) };
}

/** The revisions other than the wanted one that have ready pods, the commonest first. */
function servingRevisions({ pods, wanted }: Workload): string[] {
  const serving = groupBy(
    pods.items.filter((pod) => isServing(pod) && pod.revision !== wanted.hash),
    ({ revision }) => revision,
  );
  return serving.sort(([, a], [, b]) => b.length - a.length).map(([hash]) => hash);
}

/** Marks the revision that most pods run as having served, if it has no verdict yet. A stray pod proves nothing. */
export function withServing(verdicts: Verdicts, workload: Workload): Verdicts {
  const [usual] = servingRevisions(workload);
  const share = workload.pods.items.filter(({ revision }) => revision === usual).length / workload.pods.items.length;
  const isUntried = usual !== undefined && !verdicts.revisions.some(({ hash }) => hash === usual);
  return isUntried && share > 0.5 ? withVerdict(verdicts, usual, { hasServed: true }) : verdicts;
}

/** Returns a hint with the commands that put the last good revision back. */
export function rollbackHint(workload: Workload, verdicts: Verdicts): string {
  const { target, revisions } = workload;
  const earlier = revisions.slice(1).filter(({ hash }) => !verdictOn(verdicts, hash).rejection);
  const passedCanaries = earlier
    .map(({ hash }) => verdictOn(verdicts, hash))
    .filter(({ hasServed, passed }) => hasServed ?? Object.keys(passed).length > 0);
  const best = [...servingRevisions(workload), ...passedCanaries.map(({ hash }) => hash)];
  const good = best.map((hash) => earlier.find((one) => one.hash === hash)).find(Boolean) ?? earlier[0];
  const back = good
    ? `To go back, run \`${kubectlOn(target, 'rollout undo', `--to-revision=${good.number}`)}\``
    : 'Apply a spec that works';
  return `${back}, and then \`${rolloutCommandFor(target)}\`. If the version was not at fault, add --retry instead.`;
}

export function whyRejected(workload: Workload, verdicts: Verdicts): Problem | undefined {
  const { rejection } = verdictOn(verdicts, workload.wanted.hash);
  const message = rejection && `${describeRevision(workload.wanted)} is rejected: ${describeRejection(rejection)}`;
  return message === undefined ? undefined : { reason: REJECTED, message, hint: rollbackHint(workload, verdicts) };
}

/** Detects a revision whose pods fail after they were ready. One bad node among several is not enough. */
export function whyFailing(
  workload: Workload,
  verdicts: Verdicts,
  failing: readonly WorkloadPod[],
  { updated, budget }: { updated: number; budget: MaxFailures },
): Problem | undefined {
  if (failing.length <= Math.max(failuresAllowed(budget, updated), 1) && 2 * failing.length <= updated)
    return undefined;
  const names = shortList(failing.map(({ node, name }) => node || name));
  const message = `${failing.length} of ${count(updated, 'pod')} of ${describeRevision(workload.wanted)} are not ready: ${names}`;
  return { reason: 'VersionFailing', message, hint: rollbackHint(workload, verdicts) };
}

/** Holds and stores a workload's verdicts, while a run has the workload's lock. */
export class VerdictStore {
  private writing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly client: KubeClient,
    private readonly workload: Workload,
    public verdicts: Verdicts,
  ) {}

  /** Changes the wanted revision's verdict, and stores it. The writes keep their order. */
  async change(change: (verdict: Verdict) => Partial<Verdict>): Promise<void> {
    const { hash } = this.workload.wanted;
    this.verdicts = withVerdict(this.verdicts, hash, change(verdictOn(this.verdicts, hash)));
    const write = (): Promise<unknown> => this.write();
    await (this.writing = this.writing.then(write, write));
  }

  private write(): Promise<unknown> {
    const ref = refOfOwn('rollout', this.workload.ref);
    const { apiVersion, kind, ...named } = ref;
    const data = { [KEY]: printStored(describeRef(ref), this.verdicts, verdictsSchema) };
    return this.client.apply(objectPath(ref), {
      apiVersion,
      kind,
      metadata: { ...named, ...ownedBy(this.workload) },
      data,
    });
  }
}
