import { mapConcurrently } from '../../async.js';
import type { Command } from '../../cli/command.js';
import { withContext } from '../../cli/context.js';
import { type Screen, tableLines } from '../../cli/screen.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { groupBy } from '../../collections.js';
import { type Context, reading } from '../../engine/connect.js';
import { type Facts, gatherFacts } from '../../engine/facts.js';
import { selectedIn } from '../../engine/nodes/selection.js';
import { parseWorkload, WORKLOAD_NAMESPACE } from '../../engine/objects/named-workload.js';
import { VIEW_SELECTION_FLAGS } from '../../engine/options.js';
import { pacedBy } from '../../engine/pace/recorded.js';
import { unlessStatus } from '../../kube/api-error.js';
import { describeRef } from '../../kube/paths.js';
import type { ObjectRef } from '../../kube/types.js';
import type { Problem } from '../../results.js';
import { count, shortList } from '../../text.js';
import { explainWait } from '../../waiting.js';
import { readEveryWorkload } from './every-workload.js';
import { withoutRevertHolds } from './observe.js';
import { NO_VERDICTS, readVerdicts, refOfOwn, verdictOn, type Verdicts, whyRejected } from './verdicts.js';
import { isServing, readWorkload, ROLLOUT_KINDS, type Workload, type WorkloadPod } from './workload.js';

const FLAGS = { namespace: WORKLOAD_NAMESPACE, ...VIEW_SELECTION_FLAGS };

/** The pods of one pool that are alike. `-o json` prints this as it is. */
interface SiteVersion {
  pool: string | null;
  /** The revision's number. Null if it is no longer in the workload's history. */
  revision: number | null;
  images: string[];
  state: 'current' | 'behind' | 'replacing' | 'rejected';
  /** The hold or the window that keeps these pods behind, if any. */
  waitsFor: string | null;
  /** Set if the nodes are offline. The pods are then shown as they were last reported. */
  offlineSince: string | null;
  ready: number | null;
  nodes: string[];
}

interface WorkloadStatus {
  kind: string;
  namespace: string;
  name: string;
  strategy: string;
  revision: number;
  images: string[];
  pods: number;
  updated: number;
  problem: Problem | null;
  sites: SiteVersion[];
}

export const rolloutStatusCommand: Command = {
  name: 'rollout status',
  operands: { usage: '[KIND/NAME]', most: 2 },
  summary: 'Show which version of an app each site runs, dark ones included',
  note: 'Without a workload, it shows every DaemonSet and StatefulSet of the namespace.',
  groups: { Options: FLAGS },
  examples: [
    ['ds/till -n shop', 'One app'],
    ['-n shop --in-pool store-7', 'All the apps of one site'],
  ],
  async run(call) {
    const { words } = call.args;
    const named = words.length > 0 ? parseWorkload(words, 'show', ROLLOUT_KINDS) : undefined;
    const options = call.args.readAll(FLAGS);
    const read = (context: Context): Promise<WorkloadStatus[]> =>
      reading(context, async ({ reader, namespace: usual }) => {
        const namespace = options.namespace ?? usual;
        const facts = withoutRevertHolds(await gatherFacts(reader, options));
        const nodes = new Map(selectedIn(facts, options).map((node) => [node.name, node]));
        const readVerdictsIfAllowed = async (ref: Required<ObjectRef>): Promise<Verdicts> => {
          const verdicts = await unlessStatus(readVerdicts(reader, ref), 403);
          if (!verdicts)
            call.log(
              `warning: A rejection may not show, since these credentials may not read ${describeRef(refOfOwn('rollout', ref))}.`,
            );
          return verdicts ?? NO_VERDICTS;
        };
        const found = named
          ? [await readWorkload(reader, { ...named, namespace }, context)]
          : await readEveryWorkload(reader, namespace, context);
        const tell = explainWait(context.emit, `the workloads of ${namespace}`);
        let left = found.length;
        return mapConcurrently(found, reader.concurrency, async (workload) => {
          const verdicts = await readVerdictsIfAllowed(workload.ref);
          if (--left > 0) tell(`${left} to go`);
          return statusOf(workload, verdicts, facts, nodes, reader.serverNow());
        });
      });
    const workloads = await withContext(call, read, { isQuiet: true });
    if (workloads.length === 0) call.log('No DaemonSet or StatefulSet found. Give its namespace with -n.');
    return call.report(
      { workloads },
      workloads.flatMap((one, index) => [...(index > 0 ? [''] : []), ...linesOf(one, call.screen)]),
    );
  },
};

function statusOf(
  workload: Workload,
  verdicts: Verdicts,
  facts: Facts,
  nodes: ReadonlyMap<string, NodeInfo>,
  now: number,
): WorkloadStatus {
  const { ref, object, wanted, revisions } = workload;
  const { schedule } = pacedBy(facts.inventory?.pace);
  const pods = workload.pods.items.filter(({ node }) => nodes.has(node) || node === '');
  const versionOf = ({ node, revision: hash, terminating }: WorkloadPod): Omit<SiteVersion, 'ready' | 'nodes'> => {
    const { pool = '', role, hold } = facts.places.get(node) ?? {};
    const { number = null, images = [] } = revisions.find((one) => one.hash === hash) ?? {};
    const isRejected = verdictOn(verdicts, hash).rejection !== undefined;
    const state = terminating ? 'replacing' : isRejected ? 'rejected' : hash === wanted.hash ? 'current' : 'behind';
    const isClosed = role !== 'cloud' && !schedule.allows(pool, now);
    const waitsFor = state !== 'behind' ? null : hold ? 'a hold' : isClosed ? 'its window' : null;
    return {
      pool: pool || null,
      revision: number,
      images,
      state,
      waitsFor,
      offlineSince: nodes.get(node)?.offlineSince ?? null,
    };
  };
  const sites = groupBy(pods, (pod) =>
    JSON.stringify({ ...versionOf(pod), offlineSince: !nodes.get(pod.node)?.ready }),
  ).map(([, alike]): SiteVersion => {
    const version = versionOf(alike[0]);
    return {
      ...version,
      ready: version.offlineSince ? null : alike.filter(isServing).length,
      nodes: alike.map(({ node }) => node || '<none>').sort(),
    };
  });
  const keyOf = ({ state, pool }: SiteVersion): string => `${Number(state === 'current')} ${pool ?? ''}`;
  return {
    ...{ kind: ref.kind, namespace: ref.namespace, name: ref.name, strategy: object.spec?.updateStrategy?.type ?? '' },
    ...{ revision: wanted.number, images: wanted.images, pods: pods.length },
    updated: pods.filter(({ revision }) => revision === wanted.hash).length,
    problem: whyRejected(workload, verdicts) ?? null,
    sites: sites.sort((a, b) => keyOf(a).localeCompare(keyOf(b), 'en', { numeric: true })),
  };
}

function linesOf(status: WorkloadStatus, screen: Screen): string[] {
  const { revision, updated, pods, problem, sites } = status;
  const rows = sites.map((site) => [
    site.pool ?? '-',
    shortList(site.nodes, 2),
    String(site.revision ?? '?'),
    `${site.ready ?? '?'}/${site.nodes.length}`,
    [
      site.state,
      site.offlineSince && `offline since ${site.offlineSince}`,
      site.waitsFor && `waits for ${site.waitsFor}`,
    ]
      .filter(Boolean)
      .join(', '),
    site.images.join(', '),
  ]);
  return [
    `${describeRef(status)}: ${updated} of ${count(pods, 'pod')} at revision ${revision}`,
    ...(problem ? [problem.message, problem.hint] : []),
    ...(rows.length > 0
      ? tableLines([['POOL', 'NODES', 'REVISION', 'READY', 'STATE', 'IMAGES'], ...rows], screen.columns)
      : []),
  ];
}
