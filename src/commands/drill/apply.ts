import { mapConcurrently } from '../../async.js';
import { DRILL_FORMAT, type DrillRecord, printDrill } from '../../cluster/nodes/drill-record.js';
import { NODE_DELETED, patchNode, unlessGone } from '../../cluster/nodes/nodes.js';
import { readServices, type ServiceInfo } from '../../cluster/services.js';
import { randomText } from '../../cluster/tokens/servant-tokens.js';
import type { Session } from '../../engine/change-cluster.js';
import { failed, skipped } from '../../engine/nodes/node-rollout.js';
import type { HubNode } from '../../engine/nodes/on-hubs.js';
import { NOT_READY } from '../../engine/nodes/skip-reasons.js';
import { DRILL, DRILL_REPORT } from '../../releases/keys.js';
import type { NodeResult } from '../../results.js';
import { taskOf } from '../../servant/actions.js';
import { withRunConfigMap } from '../../servant/inspection.js';
import { Servants } from '../../servant/servants.js';
import { isoSeconds, shortList } from '../../text.js';
import { collect, NOT_BACK } from './collect.js';
import { nodejsFor } from './nodejs.js';
import { digestOf, type DrillOptions } from './options.js';
import { type DrillPlan, evictedIn, EVICTION_HINT, UNDER_WAY } from './plan.js';
import { drillPodsOn } from './pods.js';
import { outsiders, rangesOf, type Site } from './site.js';
import { MOST_SERVICES, trialsFor } from './trials.js';

interface Run extends Session {
  id: string;
  plan: DrillPlan;
  options: DrillOptions;
  servants: Servants;
  services: ReadonlyMap<string, ServiceInfo>;
  outside: string[];
}

export async function applyDrill(plan: DrillPlan, session: Session, options: DrillOptions): Promise<void> {
  const { client, cluster, emit, report, signal } = session;
  const { nodes } = plan.facts;
  const serverMinor = cluster.version.minor;
  const common = { ...session, plan, options, id: plan.id ?? randomText(10), outside: outsiders(nodes.items) };
  const { services } = await readServices(client);
  const patience = { serverMinor, timeoutMs: options.jobTimeoutMs, signal, emit };
  const lost: string[] = [];

  await withRunConfigMap(client, serverMinor, 'drill', (inspection) =>
    Servants.during(client, nodes, { ...patience, inspection }, async (servants) => {
      const run = { ...common, servants, services };
      emit({ type: 'rollout', total: plan.sites.flatMap((site) => site.nodes).length });
      const takeTurn = async (site: Site): Promise<void> => {
        await session.whenSafe();
        signal.throwIfAborted();
        // No further site is cut once a node has not come back, since the same cause could strand every node.
        if (lost.length > 0) {
          for (const { name } of site.nodes) report.setNode(leftOut(name, lost));
          return;
        }
        const results = await drillSite(site, run);
        lost.push(...results.filter(isLost).map(({ name }) => name));
      };
      const canaries = options.reboot ? options.canary : 0;
      for (const wave of [plan.sites.slice(0, canaries), plan.sites.slice(canaries)])
        await mapConcurrently(wave, options.sitesAtOnce, takeTurn);
      signal.throwIfAborted();
    }),
  );
}

function isLost({ reason, drill }: NodeResult): boolean {
  return reason === NOT_BACK || Boolean(drill?.links.ready?.broken);
}

function leftOut(name: string, lost: readonly string[]): NodeResult {
  const message = `${shortList(lost)} did not come back, so no further site was cut`;
  return { name, role: 'edge', state: 'not-started', reason: 'Halted', message, hint: 'Deal with that first.' };
}

/** Drills one site. An earlier run's drills are collected first, since a rebooting peer would spoil the new trials. */
async function drillSite(site: Site, run: Run): Promise<NodeResult[]> {
  const { emit, plan, report, signal } = run;
  const finish = (result: NodeResult): NodeResult => {
    report.setNode(result);
    emit({ type: 'node-finished', result });
    return result;
  };
  const follow = async (node: HubNode, record: DrillRecord): Promise<NodeResult> => {
    report.setNode({ name: node.name, role: 'edge', state: 'running', ...UNDER_WAY });
    return finish(await collect(node, record, { ...run, informers: run.servants.informers }));
  };
  const forAll = <T, R>(items: readonly T[], work: (item: T) => Promise<R>): Promise<R[]> =>
    mapConcurrently(items, items.length, work);

  for (const { name } of site.nodes) emit({ type: 'node-started', name });
  const earlier = site.nodes.flatMap((node) => {
    const record = plan.underWay.get(node.name);
    return record ? [{ node, record }] : [];
  });
  const collected = await forAll(earlier, ({ node, record }) => follow(node, record));
  if (collected.some(isLost)) return collected;

  const fresh = site.nodes.filter(({ name }) => !plan.underWay.has(name));
  const armed = await forAll(fresh, async (node) => ({ node, ending: await arm(node, site, run) }));
  signal.throwIfAborted();
  const unarmed = armed.flatMap(({ node, ending }) =>
    'state' in ending && ending.reason !== NOT_READY.reason ? node.name : [],
  );
  const startedAt = isoSeconds(run.client.serverNow());
  const results = await forAll(armed, async ({ node, ending }) => {
    if ('state' in ending) return finish(ending);
    // A peer left online could reach the cloud for this node, so no cut starts. The armed host times out by itself.
    if (unarmed.length > 0) {
      const message = `${shortList(unarmed)} could not be armed, so the site was not cut`;
      return finish(skipped(node.name, { reason: 'PeerNotArmed', message, hint: 'Deal with that first.' }));
    }
    const record = { ...ending, startedAt };
    const annotations = { [DRILL]: printDrill(record), [DRILL_REPORT]: null };
    if (await unlessGone(patchNode(run.client, node, { annotations }))) return follow(node, record);
    return finish(skipped(node.name, NODE_DELETED));
  });
  return [...collected, ...results];
}

/** Prepares a host for the cut. Returns the record that starts the cut once written, or why the node is not cut. */
async function arm(node: HubNode, site: Site, run: Run): Promise<Omit<DrillRecord, 'startedAt'> | NodeResult> {
  const { client, id, options, outside, plan, report, servants, services } = run;
  const { name } = node;
  const now = servants.informers.current(node);
  if (!now?.ready) return skipped(name, now ? NOT_READY : NODE_DELETED);
  const pods = await drillPodsOn(client, name);
  const doomed = evictedIn(pods, options);
  if (doomed.length > 0) {
    const message = `Kubernetes could evict ${shortList(doomed)}`;
    return skipped(name, { reason: 'PodsWouldBeEvicted', message, hint: EVICTION_HINT });
  }

  const { reboot, probes = [], siteRanges } = options;
  const durationSeconds = Math.ceil(options.durationMs / 1000);
  const { env, isPartial } = trialsFor({ node: name, site, pods, services, probes });
  if (isPartial) report.warn(`A site has more than ${MOST_SERVICES} Services, and only that many are tried.`);
  const task = taskOf('drill', name, plan.settings, {
    ...env,
    DRILL_ID: id,
    DURATION: String(durationSeconds),
    REBOOT: reboot ? 'yes' : 'no',
    ...(options.withholdDhcp && { WITHHOLD_DHCP: 'yes' }),
    SITE: [...rangesOf(site), ...siteRanges].join(' '),
    OUTSIDE: outside.join(' '),
  });
  const outcome = await servants.run({
    ...task,
    image: node.record.image,
    nodejsImage: nodejsFor(node, plan.settings),
  });
  if (outcome.kind === 'running')
    return failed(name, { ...outcome.problem, hint: 'It was not cut. Run the same command again.' });
  if (outcome.kind === 'failed') return failed(name, outcome.problem);
  await servants.remove(outcome.job);
  return {
    ...{ format: DRILL_FORMAT, id, durationSeconds, reboot, asked: digestOf(options) },
    pods: pods
      .filter(({ mustLast }) => mustLast)
      .map(({ name, uid, pullsAlways }) => ({ name, uid, pullsAlways: pullsAlways || undefined })),
  };
}
