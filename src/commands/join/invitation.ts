import { load } from 'js-yaml';
import { pollUntil } from '../../async.js';
import { type NodeInfo, patchNode, recordOf, withRecord } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { listPools } from '../../cluster/objects/objects.js';
import { readPublicInfo } from '../../cluster/tokens/public-info.js';
import { type Context, reading } from '../../engine/connect.js';
import { type Inventory, readInventory } from '../../engine/inventory.js';
import { hasPassed } from '../../engine/pace/trials.js';
import { asSettings, mergeSettings, requireKnownSettings, requireSupported } from '../../engine/settings.js';
import { Refusal, usageError } from '../../errors.js';
import { type Document, section } from '../../host/config/documents.js';
import type { JoinCredentials } from '../../host/config/join.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient, KubeReader } from '../../kube/client.js';
import { proxyFor } from '../../kube/config/proxy-choice.js';
import type { Target } from '../../kube/config/target.js';
import type { ConfigMap, Labels } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import type { Settings } from '../../settings/core.js';
import { hubConfigHash } from '../../settings/hub-hash.js';
import { poolFor } from '../../settings/nodes.js';
import { didYouMean, quoted, shellLine, shortList } from '../../text.js';

// A new bootstrap token's signature appears in cluster-info a moment after the token is created.
const SIGNING_MS = 10_000;
const KUBEADM_CONFIG_MAP = '/api/v1/namespaces/kube-system/configmaps/kubeadm-config';

/**
 * Returns a target that logs in with the token, so that a join can be refused while the host is untouched. As with
 * kubeadm, the token goes only to a server whose certificate comes from the pinned CA.
 */
export async function invitedTarget(
  context: Context,
  { endpoint, token, caCertHashes }: JoinCredentials,
): Promise<Target & { authorities: string[] }> {
  const { env, runProgram, signal } = context;
  const [server, place] = [new URL(`https://${endpoint}`), { file: 'the join command', dir: '/' }];
  const common = { context: 'join', server, proxy: proxyFor(server, place, env), env, runProgram };
  const stranger = { ...common, cluster: { ...place, 'insecure-skip-tls-verify': true } };
  const id = token.slice(0, 6);

  const { authorities, tokenIds } = await reading(
    { ...context, emit: () => undefined },
    async ({ reader }) => {
      await pollUntil(async () => (await readPublicInfo(reader)).tokenIds.includes(id), SIGNING_MS, signal);
      return readPublicInfo(reader);
    },
    stranger,
  );
  const pinned = authorities.filter(
    ({ hash }) => caCertHashes.length === 0 || caCertHashes.some((pin) => pin.toLowerCase() === hash),
  );
  if (pinned.length === 0) {
    const hint =
      'Check the address, and copy the hash from the join command that init printed. The token was not sent.';
    throw new Refusal('CaMismatch', `The CA of ${endpoint} has none of the hashes given`, hint);
  }
  if (!tokenIds.includes(id)) {
    throw new Refusal(
      'UnknownToken',
      `${endpoint} has no token ${id}; it may have expired`,
      'Have an administrator make one with `yurtctl token create`.',
    );
  }
  const pems = pinned.map(({ pem }) => pem);
  const cluster = { ...place, 'certificate-authority-data': Buffer.from(pems.join('\n')).toString('base64') };
  return { ...common, cluster, user: { ...place, token }, authorities: pems };
}

/** Returns undefined if the cluster is not converted. The right to read the inventory is then missing too. */
export async function readJoinSettings(reader: KubeReader, flags: Partial<Settings>): Promise<Settings | undefined> {
  const inventory = await unlessStatus(readInventory(reader), 403);
  if (!inventory) return undefined;
  requireKnownSettings(inventory.settings);
  requireSupported(releaseNamed(inventory.settings.release), flags);
  return mergeSettings(provenSettings(inventory), flags);
}

/** A new host is not a canary, so it gets the earlier hub settings while the new ones have yet to pass theirs. */
function provenSettings({ settings, hubBefore, trials }: Inventory): Settings {
  const earlier = hubBefore && mergeSettings(settings, asSettings(hubBefore));
  return earlier && hasPassed(trials, hubConfigHash(earlier)) ? earlier : settings;
}

/** Whether a fleet-wide revert has begun. A node may not take the lock, so revert first marks the inventory. */
export async function isFleetLeaving(reader: KubeReader): Promise<boolean> {
  const inventory = await unlessStatus(readInventory(reader), 403);
  return !inventory || inventory.isLeaving === true;
}

/** Writes the node's record. Either a concurrent fleet revert sees it and keeps the components, or we take it back. */
export async function claimNode(client: KubeClient, node: NodeInfo, intent: EdgeRecord): Promise<void> {
  await patchNode(client, node, withRecord(intent));
  if (!(await isFleetLeaving(client))) return;
  await patchNode(client, node, withRecord(recordOf(node)));
  throw fleetIsLeaving();
}

export function fleetIsLeaving(): Refusal {
  return new Refusal(
    'NotConverted',
    'A revert of the whole fleet has begun',
    'Join with --node-type cloud, or have an administrator run `yurtctl convert` first.',
  );
}

/** kubeadm's ClusterConfiguration. It is empty where it cannot be read, which kubeadm will report. */
export async function readClusterConfiguration(reader: KubeReader): Promise<Document> {
  const stored = await unlessStatus(reader.get<ConfigMap>(KUBEADM_CONFIG_MAP), 403, 404);
  try {
    return section(load(stored?.data?.ClusterConfiguration ?? ''));
  } catch {
    return {};
  }
}

export async function requirePool(reader: KubeReader, settings: Settings, labels: Labels): Promise<void> {
  const { nodePoolApi } = releaseNamed(settings.release);
  if (nodePoolApi === undefined) return;
  const pool = poolFor({ labels }, settings);
  if (pool === '') {
    throw usageError(
      `This cluster takes a node's pool from its label ${settings.poolFromLabel}`,
      'Give that in --node-labels, or give --node-pool.',
    );
  }
  const pools = (await listPools(reader, nodePoolApi)).filter(
    ({ spec }) => (spec as { type?: string } | undefined)?.type !== 'Cloud',
  );
  const names = pools.map(({ metadata }) => metadata.name);
  if (names.includes(pool)) return;
  const choices = names.length > 0 ? `Give --node-pool one of: ${shortList(names)}. Or have` : 'Have';
  throw new Refusal(
    'UnknownPool',
    `The cluster has no edge pool ${quoted(pool)}`,
    `${didYouMean(pool, names)}${choices} an administrator run \`${shellLine('yurtctl', 'pool', 'create', pool)}\`.`,
  );
}
