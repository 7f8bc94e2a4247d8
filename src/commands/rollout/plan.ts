import { nodesBehindHubs } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { podName } from '../../cluster/pods/pods.js';
import { groupBy } from '../../collections.js';
import type { Plan } from '../../engine/change-cluster.js';
import { selectedIn, warnOfHolds, whyHeld } from '../../engine/nodes/selection.js';
import { CANARY_SILENT, NOT_READY } from '../../engine/nodes/skip-reasons.js';
import type { RunOptions } from '../../engine/options.js';
import type { RolloutItem } from '../../engine/pace/rollout-item.js';
import { areOutdated } from '../../releases/host-programs.js';
import { releaseNamed } from '../../releases/index.js';
import type { NodeResult, ObjectResult, Problem } from '../../results.js';
import { shortList } from '../../text.js';
import type { Observed } from './observe.js';
import type { PrePullPod } from './pre-pull-pod.js';
import { eligibleNodesOf, ordinalOf, whyNoHost } from './successors.js';
import { verdictOn, type Verdicts, whyFailing, whyRejected, withServing, withVerdict } from './verdicts.js';
import { describeRevision, isServing, isStateful, type WorkloadPod } from './workload.js';

/** A pod to replace, or a replacement pod (successor) to judge because an earlier run did not see it get ready. */
export type Swap =
  | {
      kind: 'replace';
      slot: string;
      old: WorkloadPod;
      /** The nodes that its successor could run on. */
      homes: NodeInfo[];
      /** Whether the old pod was ready or of a rejected revision. Only then does a failing successor reject its own. */
      wasReady: boolean;
    }
  | { kind: 'judge'; slot: string; oldUid?: string; wasReady: boolean; prePullPods: PrePullPod[] };

/** The work of a rollout on one node. */
export interface RolloutStep extends RolloutItem {
  node: NodeInfo;
  site: string;
  swaps: Swap[];
  /** The step repairs what a rejected revision broke, so it waits for no window. */
  isUrgent: boolean;
  /** An earlier run made this node a canary. */
  isCanary: boolean;
  planned: NodeResult;
}

export interface RolloutPlan extends Plan {
  observed: Observed;
  steps: RolloutStep[];
  /** The verdicts as the run's first write will store them. */
  verdicts: Verdicts;
  clearsVerdict: boolean;
  stalePods: PrePullPod[];
  /** A StatefulSet's outdated pods that no node would take. They serve nothing, and so are only deleted. */
  unscheduled: WorkloadPod[];
}

export const isReplacing = ({ swaps }: RolloutStep): boolean => swaps.some(({ kind }) => kind === 'replace');

export function planRollout(observed: Observed): RolloutPlan {
  const { facts, options, workload, prePullPods } = observed;
  const { hash } = workload.wanted;
  const before = verdictOn(observed.verdicts, hash);
  const clearsVerdict =
    options.retry && !options.rolloutState?.hasDecided && (!!before.rejection || before.canaries.length > 0);
  const known = withServing(observed.verdicts, workload);
  const verdicts = clearsVerdict ? withVerdict(known, hash, { rejection: undefined, canaries: [] }) : known;
  const rejected = whyRejected(workload, verdicts);

  const all = stepsOf({ ...observed, verdicts }, !rejected && options.prePull !== 'only');
  const silent = new Map(
    all.filter((step) => step.isCanary && !step.node.ready).map((step) => [step.canaryGroup, step.node.name]),
  );
  const offline = new Set(facts.nodes.items.filter(({ ready }) => !ready).map(({ name }) => name));
  const updated = workload.pods.items.filter(({ revision, node }) => revision === hash && !offline.has(node));
  const judged = new Set(all.flatMap(({ swaps }) => swaps.map(({ slot }) => slot)));
  const unready = updated.filter(({ ready, slot }) => !ready && !judged.has(slot));
  const isOverdue = (pod: WorkloadPod): boolean =>
    pod.restarts > 0 || pod.cannotStart || observed.now - pod.createdAt > options.readyTimeoutMs;
  const failing =
    options.retry || options.prePull === 'only'
      ? undefined
      : whyFailing(workload, verdicts, unready.filter(isOverdue), {
          updated: updated.length,
          budget: options.maxFailures,
        });
  const resultOf = (step: RolloutStep): NodeResult => {
    const { planned, canaryGroup, swaps } = step;
    const { name, role } = planned;
    if (swaps.length === 0) return { name, role, state: 'unchanged' };
    const why = rejected ?? (isReplacing(step) ? failing : undefined) ?? whyNot(step, observed);
    if (why) return { name, role, state: 'skipped', changes: planned.changes, ...why };
    const canary = canaryGroup !== undefined && isReplacing(step) ? silent.get(canaryGroup) : undefined;
    return canary === undefined ? planned : { name, role, state: 'not-started', ...canarySilent(canary) };
  };
  const results = new Map(all.map((step) => [step, resultOf(step)]));
  const steps = inOrder(
    all.filter((step) => results.get(step)?.state === 'planned'),
    observed,
  );

  const awaited = new Set(
    all.flatMap(({ swaps }) => swaps.flatMap((swap) => (swap.kind === 'judge' ? swap.prePullPods : []))),
  );
  const stalePods = options.prePull === 'only' ? [] : prePullPods.items.filter((pod) => !awaited.has(pod));
  const isToDelete = ({ node, revision, terminating }: WorkloadPod): boolean =>
    node === '' && revision !== hash && !terminating;
  const unscheduled = (rejected ?? failing) || options.prePull === 'only' ? [] : workload.pods.items.filter(isToDelete);
  const planSummary = {
    changes: [],
    objects: unscheduled.map((pod) => deletionOf(pod, false)),
    nodes: [...results.values()],
    places: facts.places,
    unmet: unready.length > 0 ? (rejected ?? failing) : undefined,
    warnings: [
      ...warnOfHolds(
        facts,
        steps.filter(isReplacing).map(({ node }) => node.name),
      ),
      ...(options.prePull === 'only' ? [] : warnOfUnsupported(steps, observed)),
      ...(unready.length > 0 && !rejected && !failing
        ? [
            `Pods of ${describeRevision(workload.wanted)} are not ready: ${shortList(unready.map(({ node, name }) => node || name))}.`,
          ]
        : []),
    ],
  };
  const hasWork = steps.length + stalePods.length + unscheduled.length > 0 || clearsVerdict;
  return { planSummary, hasWork, observed, steps, verdicts, clearsVerdict, stalePods, unscheduled };
}

export function deletionOf({ namespace, name }: WorkloadPod, done: boolean): ObjectResult {
  return { kind: 'Pod', namespace, name, action: 'delete', done, message: 'it is outdated, and no node would take it' };
}

/** Returns a step for each selected node that has a pod, and for each canary. */
function stepsOf(observed: Observed, judges: boolean): RolloutStep[] {
  const { facts, options, workload, verdicts, prePullPods } = observed;
  const { wanted, pods, ref } = workload;
  const { canaries, passed, hasServed } = verdictOn(verdicts, wanted.hash);
  const selected = new Set(selectedIn(facts, options));
  const podsOn = new Map(groupBy(pods.items, ({ node }) => node));
  const alive = new Set(pods.items.filter(({ terminating }) => !terminating).map(({ uid }) => uid));
  const isUnfinished = ({ revision, replaces }: PrePullPod): boolean =>
    judges && revision === wanted.hash && replaces !== undefined && !alive.has(replaces.uid);
  const unfinishedOn = new Map(groupBy(prePullPods.items.filter(isUnfinished), ({ node }) => node));
  const isRejected = ({ revision }: WorkloadPod): boolean => verdictOn(verdicts, revision).rejection !== undefined;

  return facts.nodes.items.flatMap((node): RolloutStep[] => {
    const { name, platform } = node;
    const [own = [], unfinished = []] = [podsOn.get(name), unfinishedOn.get(name)];
    const isListed = judges && canaries.includes(name);
    const judged = new Map<string, Swap>();
    for (const { slot, revision } of isListed ? own : [])
      if (revision === wanted.hash) judged.set(slot, { kind: 'judge', slot, wasReady: true, prePullPods: [] });
    for (const pod of unfinished) {
      const { name: oldName = '', uid: oldUid, wasReady = false } = pod.replaces ?? {};
      const slot = isStateful(ref) ? oldName : name;
      judged.set(slot, { kind: 'judge', slot, oldUid, wasReady, prePullPods: [pod] });
    }
    const isCanary = isListed && judged.size > 0;
    if (
      own.length + judged.size === 0 ||
      !(selected.has(node) || judged.size > 0) ||
      (options.rolloutState?.isFinished(node) && !isCanary)
    )
      return [];

    const outdated = own
      .filter(({ revision, slot }) => revision !== wanted.hash && !judged.has(slot) && selected.has(node))
      .sort((a, b) => ordinalOf(b) - ordinalOf(a));
    const replaced = outdated.map((old): Swap => {
      const homes = isStateful(ref) ? eligibleNodesOf(old, observed) : [node];
      return { kind: 'replace', slot: old.slot, old, homes, wasReady: old.ready || isRejected(old) };
    });
    const { pool = '', role = 'edge' } = facts.places.get(name) ?? {};
    const isOnTrial =
      options.canary > 0 && options.prePull !== 'only' && !hasServed && (passed[platform] ?? 0) < options.canary;
    const swaps = [...judged.values(), ...replaced];
    return [
      {
        ...{ node, site: pool, swaps, isCanary, canaryGroup: isOnTrial ? platform : undefined },
        isUrgent: outdated.length > 0 && outdated.every((pod) => !pod.ready && isRejected(pod)),
        planned: { name, role, state: 'planned', ...intentOf(outdated, observed) },
      },
    ];
  });
}

function intentOf(outdated: readonly WorkloadPod[], { workload, options }: Observed): Partial<NodeResult> {
  const [first] = outdated;
  const to = describeRevision(workload.wanted);
  if (!first) return { message: `see that its pod of ${to} gets ready` };
  const from = workload.revisions.find(({ hash }) => hash === first.revision);
  const changes = [{ setting: 'revision', from: from && String(from.number), to: String(workload.wanted.number) }];
  const images = shortList(workload.wanted.images, 3);
  if (options.prePull === 'only') return { message: `fetch the images of ${to} (${images})` };
  return { message: `replace its pod with one of ${to} (${images})`, changes, restartPods: outdated.map(podName) };
}

function whyNot(step: RolloutStep, observed: Observed): Problem | undefined {
  const { facts, options, workload, now } = observed;
  const { node, swaps } = step;
  const held = isReplacing(step) ? whyHeld(facts, node.name, options.edgeNodes) : undefined;
  if (held ?? !node.ready) return held ?? NOT_READY;
  const homeless = swaps.map((swap) => (swap.kind === 'replace' ? whyNoHost(workload, swap.homes) : undefined));
  return whyClosed(step, options, now) ?? homeless.find(Boolean);
}

/** Says why the site's window keeps a step waiting. Windows apply only to edge nodes, and not to urgent steps. */
export function whyClosed(step: RolloutStep, { schedule }: RunOptions, now: number): Problem | undefined {
  const isBound = isReplacing(step) && !step.isUrgent && step.planned.role === 'edge';
  return isBound ? schedule?.whyNot(step.site, now) : undefined;
}

export function canarySilent(canary: string): Problem {
  return {
    reason: CANARY_SILENT,
    message: `canary ${canary} went offline before it had passed`,
    hint: 'Run the same command again when it is back. If the version is not at fault, --retry takes another canary.',
  };
}

/** Begun or broken steps go first. Then come sites with a second pod, so that a bad canary leaves its site serving. */
function inOrder(steps: readonly RolloutStep[], { workload, facts }: Observed): RolloutStep[] {
  const serving = new Map(
    groupBy(workload.pods.items.filter(isServing), ({ node }) => facts.places.get(node)?.pool ?? ''),
  );
  const rankOf = (step: RolloutStep): number[] => {
    const olds = step.swaps.flatMap((swap) => (swap.kind === 'replace' ? swap.old : []));
    const isAlone = (serving.get(step.site)?.length ?? 0) < 2;
    const place = isStateful(workload.ref) ? -Math.max(...olds.map(ordinalOf), 0) : Number(isAlone);
    return [Number(!step.isCanary), Number(olds.length > 0), Number(olds.every(isServing)), place];
  };
  return steps
    .map((step) => ({ step, rank: rankOf(step) }))
    .sort((a, b) => a.rank.map((value, index) => value - (b.rank[index] ?? 0)).find(Boolean) ?? 0)
    .map(({ step }) => step);
}

/** Warns about nodes where an outage in mid-swap would leave the site without the pod, as in plain Kubernetes. */
function warnOfUnsupported(steps: readonly RolloutStep[], { facts: { inventory } }: Observed): string[] {
  const atSites = steps.filter((step) => isReplacing(step) && step.planned.role === 'edge');
  const release = inventory && releaseNamed(inventory.settings.release);
  const hasAgent = ({ node }: RolloutStep): boolean =>
    nodesBehindHubs([node]).some(({ record }) => release?.servesSites && !areOutdated(record.programs, release));
  const mayMove = ({ swaps }: RolloutStep): boolean =>
    swaps.some((swap) => swap.kind === 'replace' && swap.homes.length > 1);
  const warn = (some: readonly RolloutStep[], why: string): string[] =>
    some.length > 0
      ? [
          `A cut in the middle of a swap would leave a site without its pod, ${why}: ${shortList(some.map(({ node }) => node.name))}.`,
        ]
      : [];
  return [
    ...warn(
      atSites.filter((step) => !hasAgent(step)),
      "on the nodes that lack this yurtctl's site agent",
    ),
    ...warn(
      atSites.filter((step) => hasAgent(step) && mayMove(step)),
      'where no local volume or selector ties the pod to its node',
    ),
  ];
}
