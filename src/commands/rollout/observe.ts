import { mapConcurrently } from '../../async.js';
import { holdOn } from '../../cluster/nodes/holds.js';
import { podsPathIn } from '../../cluster/pods/pods.js';
import type { Cluster, Context } from '../../engine/connect.js';
import { type Facts, gatherFacts } from '../../engine/facts.js';
import type { Place } from '../../engine/nodes/sites.js';
import { patchToOnDelete, type WorkloadName } from '../../engine/objects/named-workload.js';
import { type RunOptions, withPace } from '../../engine/options.js';
import { RECORDED_FLAGS } from '../../engine/pace/flags.js';
import { Refusal, usageError } from '../../errors.js';
import type { Flag } from '../../flags/flag.js';
import { hasStatus, unlessStatus } from '../../kube/api-error.js';
import { KubeReader, type Listing, SIDE_WIDTH } from '../../kube/client.js';
import { collectionPath, describeRef, objectPath } from '../../kube/paths.js';
import type {
  NodeSelectorTerm,
  ObjectRef,
  PersistentVolume,
  PersistentVolumeClaim,
  StatefulSet,
} from '../../kube/types.js';
import { APPLIED_HASH } from '../../releases/keys.js';
import { type PrePullPod, prePullPodsOf } from './pre-pull-pod.js';
import { readVerdicts, type Verdict, verdictOn, type Verdicts } from './verdicts.js';
import { isStateful, readWorkload, type Workload } from './workload.js';

export interface RolloutOptions extends RunOptions {
  workload: WorkloadName;
  namespace?: string;
  retry: boolean;
}

/** All that a rollout's plan is made from. */
export interface Observed {
  facts: Facts;
  options: RolloutOptions;
  workload: Workload;
  verdicts: Verdicts;
  prePullPods: Listing<PrePullPod>;
  /** The node affinity of each claim's volume, by claim name. Undefined if the volume has none, or it is unknown. */
  volumeTerms: ReadonlyMap<string, NodeSelectorTerm[] | undefined>;
  now: number;
}

export function workloadIn(
  { namespace }: Cluster,
  options: Pick<RolloutOptions, 'workload' | 'namespace'>,
): Required<ObjectRef> {
  return { ...options.workload, namespace: options.namespace ?? namespace };
}

export async function observeRollout(cluster: Cluster, options: RolloutOptions, context: Context): Promise<Observed> {
  const { reader } = cluster;
  const ref = workloadIn(cluster, options);
  const [facts, workload, verdicts] = await Promise.all([
    gatherFacts(reader, options),
    readWorkload(reader, ref, context),
    readVerdicts(reader, ref),
  ]);
  requireOnDelete(workload);
  const { path, query, slim } = prePullPodsOf(workload);
  const [prePullPods, volumeTerms] = await Promise.all([
    reader.list(path, query, slim),
    readVolumeTerms(reader, workload),
  ]);
  return {
    ...{ workload, verdicts, prePullPods, volumeTerms, now: reader.serverNow() },
    facts: withoutRevertHolds(facts),
    options: pacedFor(ref, options, facts, verdictOn(verdicts, workload.wanted.hash)),
  };
}

/** Drops the holds that a revert placed: they keep a node from being converted, not its apps from being updated. */
export function withoutRevertHolds(facts: Facts): Facts {
  const holds = facts.holds.filter(({ reverts }) => !reverts);
  const places = [...facts.places].map(([name, place]): [string, Place] => [
    name,
    { ...place, hold: place.hold && holdOn(holds, name, place.pool) },
  ]);
  return { ...facts, holds, places: new Map(places) };
}

/** Applies the recorded pace. Unless flags say otherwise, one pod per pool, and per StatefulSet, goes at a time. */
function pacedFor(ref: ObjectRef, typed: RolloutOptions, { inventory }: Facts, verdict: Verdict): RolloutOptions {
  const options = withPace(typed, inventory?.pace);
  const isTyped = (flag: Flag): boolean => flag.name in typed.typedPace;
  return {
    ...options,
    maxPerPool: isTyped(RECORDED_FLAGS.maxPerPool) ? typed.maxPerPool : 1,
    concurrency: isStateful(ref) && !isTyped(RECORDED_FLAGS.concurrency) ? 1 : options.concurrency,
    // A run that takes over watches the canaries at least as long as the run that began them meant to.
    canaryWaitMs: isTyped(RECORDED_FLAGS.canaryWaitMs)
      ? typed.canaryWaitMs
      : Math.max(options.canaryWaitMs ?? 0, verdict.canaryWaitMs ?? 0),
    schedule: typed.prePull === 'only' ? undefined : options.schedule,
    prePull: typed.prePull,
  };
}

function requireOnDelete({ ref, target, object }: Workload): void {
  if (APPLIED_HASH in (object.metadata.annotations ?? {}))
    throw usageError(
      `${describeRef(ref)} is one of yurtctl's components`,
      'Run `yurtctl convert`, which updates its pods.',
    );
  const { type = 'RollingUpdate' } = object.spec?.updateStrategy ?? {};
  if (type === 'OnDelete') return;
  throw new Refusal(
    'NotOnDelete',
    `${describeRef(ref)} has the update strategy ${type}, so Kubernetes replaces its pods by itself`,
    `Give it OnDelete, in its manifest too. This restarts no pod: \`${patchToOnDelete(target)}\``,
  );
}

/** Reads the volumes' node affinity, since a StatefulSet's pod may come back on any node that its volumes allow. */
async function readVolumeTerms(reader: KubeReader, { ref, pods, wanted }: Workload): Promise<Observed['volumeTerms']> {
  const due = isStateful(ref) ? pods.items.filter(({ revision }) => revision !== wanted.hash) : [];
  const used = new Set(due.flatMap(({ claims }) => claims));
  if (used.size === 0) return new Map();
  const [claims, volumes] = await Promise.all([
    reader.list(
      collectionPath({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace: ref.namespace }),
      {},
      ({ metadata, spec }: PersistentVolumeClaim) =>
        used.has(metadata.name) ? ([metadata.name, spec?.volumeName ?? ''] as const) : undefined,
    ),
    unlessStatus(
      reader.list(
        collectionPath({ apiVersion: 'v1', kind: 'PersistentVolume' }),
        {},
        ({ metadata, spec }: PersistentVolume) =>
          [metadata.name, spec?.nodeAffinity?.required?.nodeSelectorTerms] as const,
      ),
      403,
    ),
  ]);
  const terms = new Map(volumes?.items);
  return new Map(claims.items.map(([claim, volume]) => [claim, terms.get(volume)]));
}

/** Refuses a missing ConfigMap, Secret or claim, which would leave the new pod in ContainerCreating or Pending. */
export async function requireVolumeSources(
  reader: KubeReader,
  { ref: { namespace }, object, podSpec }: Workload,
): Promise<void> {
  const templated = ((object as StatefulSet).spec?.volumeClaimTemplates ?? []).map(({ metadata }) => metadata?.name);
  const sources = (podSpec.volumes ?? []).flatMap(
    ({ name, configMap, secret, persistentVolumeClaim: claim, projected }) => [
      { kind: 'ConfigMap', ...configMap },
      { kind: 'Secret', name: secret?.secretName, optional: secret?.optional },
      { kind: 'PersistentVolumeClaim', name: templated.includes(name) ? undefined : claim?.claimName, optional: false },
      ...(projected?.sources ?? []).flatMap((one) => [
        { kind: 'ConfigMap', ...one.configMap },
        { kind: 'Secret', ...one.secret },
      ]),
    ],
  );
  await mapConcurrently(sources, SIDE_WIDTH, async ({ kind, name, optional }) => {
    if (name === undefined || optional) return;
    const source = { apiVersion: 'v1', kind, namespace, name };
    await reader.get(objectPath(source)).catch((error: unknown) => {
      if (hasStatus(error, 404))
        throw new Refusal(
          'PodsRefused',
          `The new pods need ${describeRef(source)}, which is missing`,
          'Create it, or correct the spec.',
        );
      if (!hasStatus(error, 403)) throw error;
    });
  });
}

/** Dry-runs a new pod through admission, since its controller would be refused only after the old pod has gone. */
export async function requireAdmitted(reader: KubeReader, { ref, object, podSpec }: Workload): Promise<void> {
  const claims = ((object as StatefulSet).spec?.volumeClaimTemplates ?? []).map(({ metadata }) => metadata?.name ?? '');
  const volumes = [
    ...(podSpec.volumes ?? []).filter(({ name }) => !claims.includes(name)),
    ...claims.map((name) => ({ name, persistentVolumeClaim: { claimName: name } })),
  ];
  const metadata = { ...object.spec?.template.metadata, name: undefined, generateName: `${ref.name}-` };
  await reader
    .dryRunCreate(podsPathIn(ref.namespace), { metadata, spec: { ...podSpec, volumes } })
    .catch((error: unknown) => {
      if (!hasStatus(error, 400, 403, 422)) throw error;
      // Neither error counts: the old pod's quota is free by then, and a viewer's dry run may not create pods.
      if (/exceeded quota|cannot create resource/.test(error.detail)) return;
      throw new Refusal(
        'PodsRefused',
        `The cluster would refuse the new pods: ${error.detail}`,
        'Correct the spec, and apply it.',
      );
    });
}
