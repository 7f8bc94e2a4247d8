import * as v from 'valibot';
import { REJECTED } from '../../engine/nodes/obstacles.js';
import { kubectlOn, rolloutCommandFor } from '../../engine/objects/named-workload.js';
import { describeRejection, trialSchema } from '../../engine/pace/trials.js';
import { shortHash } from '../../hash.js';
import { KubeClient, KubeReader } from '../../kube/client.js';
import { describeRef, objectPath } from '../../kube/paths.js';
import type { ConfigMap, ObjectRef } from '../../kube/types.js';
import type { Problem } from '../../results.js';
import { parseStored, printStored } from '../../stored.js';
import { describeRevision, isServing, ownedBy, type Workload } from './workload.js';

const FORMAT = 1;
const KEY = 'verdicts.json';
// Twice the revisions that Kubernetes keeps by default.
const MOST_REVISIONS = 20;
// A name takes 253 characters.
const LONGEST_STEM = 200;

/** What is known of one revision of a workload. */
const verdictSchema = v.object({
  hash: v.string(),
  /** Its pods served when a later revision came, so a rollback to it needs no canary. */
  hasServed: v.optional(v.literal(true)),
  /** The number of canaries that have passed, by platform. */
  passed: v.record(v.string(), v.number()),
  /** The nodes that have it, or are about to, and have yet to pass. */
  canaries: v.array(v.string()),
  rejection: trialSchema.entries.rejection,
});
const verdictsSchema = v.object({ format: v.literal(FORMAT), revisions: v.array(verdictSchema) });

export type Verdict = v.InferOutput<typeof verdictSchema>;
export type Verdicts = v.InferOutput<typeof verdictsSchema>;

export const NO_VERDICTS: Verdicts = { format: FORMAT, revisions: [] };

/** Both are ConfigMaps in the workload's namespace. */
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

/** The one that is changed becomes the last. */
export function withVerdict(verdicts: Verdicts, hash: string, change: Partial<Verdict>): Verdicts {
  const others = verdicts.revisions.filter((verdict) => verdict.hash !== hash);
  return { ...verdicts, revisions: [...others, { ...verdictOn(verdicts, hash), ...change }].slice(-MOST_REVISIONS) };
}

/** Notes the revisions that serve now and were never on trial, such as the first. */
export function withServing(verdicts: Verdicts, { pods, wanted }: Workload): Verdicts {
  const known = [wanted.hash, ...verdicts.revisions.map(({ hash }) => hash)];
  const serving = new Set(pods.items.filter(isServing).map(({ revision }) => revision));
  return [...serving]
    .filter((hash) => !known.includes(hash))
    .reduce((all, hash) => withVerdict(all, hash, { hasServed: true }), verdicts);
}

/** The commands that put the last good revision back. */
export function wayBack({ target, revisions, pods }: Workload, verdicts: Verdicts): string {
  const earlier = revisions.slice(1).filter(({ hash }) => !verdictOn(verdicts, hash).rejection);
  const good = earlier.find(({ hash }) => pods.items.some((pod) => pod.revision === hash && pod.ready)) ?? earlier[0];
  const back = good
    ? `To go back, run \`${kubectlOn(target, 'rollout undo', `--to-revision=${good.number}`)}\``
    : 'Apply a spec that works';
  return `${back}, and then \`${rolloutCommandFor(target)}\`. If the version was not at fault, add --retry instead.`;
}

export function whyRejected(workload: Workload, verdicts: Verdicts): Problem | undefined {
  const { rejection } = verdictOn(verdicts, workload.wanted.hash);
  const message = rejection && `${describeRevision(workload.wanted)} is rejected: ${describeRejection(rejection)}`;
  return message === undefined ? undefined : { reason: REJECTED, message, hint: wayBack(workload, verdicts) };
}

/** The verdicts while a run holds the workload's lock. */
export class VerdictStore {
  private writing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly client: KubeClient,
    private readonly workload: Workload,
    public verdicts: Verdicts,
  ) {}

  /** Changes that on the wanted revision. The writes keep their order. */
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
