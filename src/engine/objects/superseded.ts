// Retires what did the site agent's work before there was an agent: the readiness keeper's webhook, and a feature gate
// in kube-proxy's ConfigMap. Each stays while some edge node relies on it, even an offline or held one.
import { PROXY_CONFIG } from '../../cluster/kube-proxy.js';
import { readRecord } from '../../cluster/nodes/conversion.js';
import { listNodes } from '../../cluster/nodes/every-node.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { type LiveObjects, readObjects } from '../../cluster/objects/objects.js';
import { isAmong, isWrite, objectResult, type ObjectStep, planDelete } from '../../cluster/objects/steps.js';
import type { KubeReader } from '../../kube/client.js';
import { describeRef, objectPath } from '../../kube/paths.js';
import type { WebhookConfiguration } from '../../kube/types.js';
import { FORMER_KEEPER, FORMER_KEEPER_OBJECTS, predatesAgent } from '../../migrations.js';
import { POOL_LABEL } from '../../releases/keys.js';
import type { ObjectResult } from '../../results.js';
import { isProxyBehindAgent } from '../../servant/features.js';
import type { Feature } from '../../settings/site.js';
import { shortList } from '../../text.js';
import type { Session } from '../change-cluster.js';
import { type Inventory, writeInventory } from '../inventory.js';
import { settingsOn } from '../pilot.js';
import { deleteComponents } from './install.js';
import { hasProxyEdit, proxyResult, restoreProxyConfig } from './proxy-config.js';

const NARROWING = 'on-a-site-without-agents';
// The API server takes an expression of 100,000 characters, and a node's name may have 253.
const MOST_NODES_IN_A_CONDITION = 300;

type Fleet = Pick<Inventory, 'settings' | 'pilot' | 'proxyConfigBefore'>;

/** What the cluster still has of the webhook and the feature gate. */
export interface Superseded {
  keeper: LiveObjects;
  isProxyConfigEdited: boolean;
}

/** The plan for removing the webhook and the feature gate. */
export interface Retirement {
  deletes: ObjectStep[];
  /** The webhook's configuration, narrowed to the sites that still need it. */
  narrowed?: WebhookConfiguration;
  /** Whether to restore kube-proxy's configuration, if needed, and drop the original from the inventory. */
  endsEdit: boolean;
  objects: ObjectResult[];
  /** Warnings that say what stays, and for which nodes. */
  warnings: string[];
}

/** `lacksSecrets` is for a plan by someone who may not read Secrets. */
export async function readSuperseded(
  reader: KubeReader,
  found: Inventory | undefined,
  lacksSecrets = false,
): Promise<Superseded> {
  const refs = FORMER_KEEPER_OBJECTS.filter(
    (ref) => isAmong(found?.objects ?? [], ref) && !(lacksSecrets && ref.kind === 'Secret'),
  );
  const [keeper, isProxyConfigEdited] = await Promise.all([readObjects(reader, refs), hasProxyEdit(reader, found)]);
  return { keeper, isProxyConfigEdited };
}

/** `upgraded` names the nodes that are about to get the agent. */
export function planRetirement(
  { keeper, isProxyConfigEdited }: Superseded,
  fleet: Fleet,
  nodes: readonly NodeInfo[],
  upgraded: ReadonlySet<string> = new Set(),
): Retirement {
  const relyingOn = (feature: Feature, lacksAgent: (record: EdgeRecord) => boolean): NodeInfo[] =>
    nodes.filter((node) => {
      const { record, damage } = readRecord(node);
      if (upgraded.has(node.name) || !settingsOn(node.name, fleet)[feature]) return false;
      return damage !== undefined || (record?.role === 'edge' && !record.convertedBy && lacksAgent(record));
    });
  const onKeeper = keeper.size > 0 ? relyingOn('readinessKeeper', predatesAgent) : [];
  const onGate = isProxyConfigEdited ? relyingOn('offlineStart', (record) => !isProxyBehindAgent(record)) : [];

  const deletes = onKeeper.length > 0 ? [] : planDelete(FORMER_KEEPER_OBJECTS, [], keeper).filter(isWrite);
  const narrowed = onKeeper.length > 0 ? narrowedTo(sitesOf(onKeeper, nodes), keeper) : undefined;
  const namesOf = (some: readonly NodeInfo[]): string => shortList(some.map(({ name }) => name));
  return {
    deletes,
    narrowed,
    endsEdit: fleet.proxyConfigBefore !== undefined && onGate.length === 0,
    objects: [
      ...deletes.map((step) => objectResult(step)),
      ...(narrowed ? [narrowingResult()] : []),
      ...(isProxyConfigEdited && onGate.length === 0 ? [proxyResult()] : []),
    ],
    warnings: [
      onKeeper.length > 0 &&
        `The webhook ${FORMER_KEEPER.name} stays until these have the site agent: ${namesOf(onKeeper)}. While one of their sites is dark, other sites lose the calls that go to it.`,
      onGate.length > 0 &&
        `kube-proxy's feature gate WatchListClient stays off until a site agent answers kube-proxy on ${namesOf(onGate)}.`,
    ].filter((warning) => warning !== false),
  };
}

/** A node without the agent needs its whole pool's pods kept ready, since it calls those too when it returns. */
function sitesOf(relying: readonly NodeInfo[], nodes: readonly NodeInfo[]): string[] {
  const siteOf = ({ name, labels }: NodeInfo): string => labels[POOL_LABEL] ?? `node/${name}`;
  const sites = new Set(relying.map(siteOf));
  return nodes.flatMap((node) => (sites.has(siteOf(node)) ? [node.name] : [])).sort();
}

/** Limits the webhook to these nodes. Returns undefined if nothing changes, or if the server had no matchConditions. */
function narrowedTo(names: readonly string[], keeper: LiveObjects): WebhookConfiguration | undefined {
  const live = keeper.get(describeRef(FORMER_KEEPER)) as WebhookConfiguration | undefined;
  const [webhook, ...others] = live?.webhooks ?? [];
  if (!live || !webhook?.matchConditions) return undefined;
  const expression =
    names.length > MOST_NODES_IN_A_CONDITION
      ? undefined
      : `has(object.spec.nodeName) && object.spec.nodeName in ${JSON.stringify(names)}`;
  if (webhook.matchConditions.find(({ name }) => name === NARROWING)?.expression === expression) return undefined;
  const matchConditions = [
    ...webhook.matchConditions.filter(({ name }) => name !== NARROWING),
    ...(expression === undefined ? [] : [{ name: NARROWING, expression }]),
  ];
  return { ...live, webhooks: [{ ...webhook, matchConditions }, ...others] };
}

/** Retires what no node needs now that the rollout is over. Returns the updated inventory. */
export async function retireSuperseded(session: Session, inventory: Inventory, timeoutMs: number): Promise<Inventory> {
  const { client, report } = session;
  const [superseded, nodes] = await Promise.all([readSuperseded(client, inventory), listNodes(client)]);
  const { deletes, narrowed, endsEdit, warnings } = planRetirement(superseded, inventory, nodes.items);
  // The plan may have expected every node to get the agent.
  const refs = [...FORMER_KEEPER_OBJECTS, PROXY_CONFIG];
  for (const object of report.snapshot().objects)
    if (!object.done && refs.some(({ kind, name }) => kind === object.kind && name === object.name))
      report.setObject({ ...object, action: 'keep', done: true, message: 'some nodes still need it' });
  for (const warning of warnings) report.warn(warning);

  await deleteComponents(session, deletes, timeoutMs);
  if (narrowed) {
    const { metadata, webhooks } = narrowed;
    await client.patch(objectPath(FORMER_KEEPER), {
      metadata: { resourceVersion: metadata.resourceVersion },
      webhooks,
    });
    report.setObject(narrowingResult(true));
  }
  if (!endsEdit) return inventory;
  await restoreProxyConfig(session, inventory);
  const after = { ...inventory, proxyConfigBefore: undefined };
  await writeInventory(client, after);
  return after;
}

function narrowingResult(done = false): ObjectResult {
  const message = 'it is to act only on the sites that lack the agent';
  return objectResult({ ref: FORMER_KEEPER, action: 'update', message }, done);
}
