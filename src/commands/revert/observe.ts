import { type LiveObjects, readObjects } from '../../cluster/objects/objects.js';
import type { ObjectStep } from '../../cluster/objects/steps.js';
import { permissionsCheck } from '../../engine/access.js';
import type { Cluster } from '../../engine/connect.js';
import { type Facts, gatherFacts } from '../../engine/facts.js';
import type { Inventory } from '../../engine/inventory.js';
import { INVENTORY_MISSING, reconstructInventory } from '../../engine/lost-inventory.js';
import { hasProxyEdit } from '../../engine/objects/proxy-config.js';
import { withPace } from '../../engine/options.js';
import { defaultSettings } from '../../engine/settings.js';
import { refusingPreflight } from '../../findings/check.js';
import { refOf } from '../../kube/paths.js';
import type { Manifest } from '../../kube/types.js';
import { releaseFor } from '../../releases/index.js';
import { abandonedInspections } from '../../servant/inspection.js';
import { scriptManifest } from '../../servant/job.js';
import { type JobInfo, listServantJobs } from '../../servant/observed.js';
import type { PodCache, PodsByNode } from '../../servant/pod-cache.js';
import { adoptForeignConversions, nodesWithHubPod } from './foreign-conversions.js';
import type { RevertOptions } from './options.js';
import { type RevertSelection, selectForRevert } from './plan-node.js';
import { readInstalled } from './plan-teardown.js';
import { type PoolsInUse, readPoolsInUse } from './pools-in-use.js';
import { readSiteOnlyServices } from './site-only.js';

/** All that a revert's plan is made from. */
export interface RevertObservation extends RevertSelection {
  /** The cluster's facts, with other tools' conversions adopted and a lost inventory reconstructed. */
  facts: Facts;
  /** The options, with the inventory's recorded pace applied. */
  options: RevertOptions;
  /** The inventory as the cluster has it. */
  stored?: Inventory;
  isProxyConfigEdited: boolean;
  /** The Services whose calls stay at their site. Undefined if the credentials may not list Services. */
  siteOnly?: string[];
  poolsInUse: PoolsInUse;
  /** The pods of the nodes to revert. */
  pods: PodsByNode;
  script: Manifest;
  liveScript: LiveObjects;
  /** The shared components' objects. Undefined if they stay in any case, or there is no inventory. */
  installed?: LiveObjects;
  jobs: readonly JobInfo[];
  abandoned: ObjectStep[];
  warnings: readonly string[];
  now: number;
}

export async function observeForRevert(
  { reader, version }: Cluster,
  options: RevertOptions,
  podCache: PodCache,
): Promise<RevertObservation> {
  // No version check: whatever the cluster has been upgraded to, it must be possible to go back.
  const access = { reader, version, command: 'revert', release: releaseFor(version.minor) } as const;
  const warnings = await refusingPreflight(options.ignoredChecks)([permissionsCheck], access);

  const [stored, jobs, withHubPod, abandoned] = await Promise.all([
    gatherFacts(reader, options),
    listServantJobs(reader),
    nodesWithHubPod(reader),
    abandonedInspections(reader, { isForLock: true }),
  ]);
  const own = stored.inventory ?? (await reconstructInventory({ reader, version }, stored.nodes.items));
  if (own && !stored.inventory) warnings.push(INVENTORY_MISSING);
  const facts = await adoptForeignConversions(
    reader,
    { ...stored, inventory: own },
    withHubPod,
    defaultSettings(access.release),
  );
  const selection = selectForRevert(options, facts);
  const names = selection.edge.map(({ node }) => node.name);
  const script = scriptManifest(version.minor);
  // These reads are sequential, so that a run with a low concurrency stays within its limit of connections.
  const readDependents = async (): Promise<[string[] | undefined, PoolsInUse]> => [
    names.length > 0 ? await readSiteOnlyServices(reader) : [],
    await readPoolsInUse(reader, facts.inventory),
  ];
  const [pods, liveScript, installed, isProxyConfigEdited, [siteOnly, poolsInUse]] = await Promise.all([
    podCache.forPlan(reader, names, facts.nodes.items.length),
    readObjects(reader, [refOf(script)]),
    facts.inventory && !selection.narrowed ? readInstalled(reader, facts.inventory) : undefined,
    hasProxyEdit(reader, facts.inventory),
    readDependents(),
  ]);
  return {
    ...selection,
    facts,
    options: withPace(options, facts.inventory?.pace),
    stored: stored.inventory,
    pods,
    script,
    liveScript,
    installed,
    isProxyConfigEdited,
    siteOnly,
    poolsInUse,
    jobs,
    abandoned,
    warnings,
    now: reader.serverNow(),
  };
}
