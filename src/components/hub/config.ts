import { appliedHashOf } from '../../cluster/objects/objects.js';
import { Refusal } from '../../errors.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeReader } from '../../kube/client.js';
import { objectPath } from '../../kube/paths.js';
import type { ConfigMap, Manifest } from '../../kube/types.js';
import { HUB_CONFIG, NAMESPACE, PUBLIC_NAMESPACE } from '../../releases/keys.js';
import { agentsIn, agentsOf, uncachedAmong } from '../../settings/cache-agents.js';
import type { Settings } from '../../settings/core.js';
import { quoted, shortList } from '../../text.js';
import { type Component, component } from '../component.js';
import { requireSafeAgents } from './network-agents.js';

export function readHubConfig(reader: KubeReader, namespace: string): Promise<ConfigMap | undefined> {
  return reader.find<ConfigMap>(objectPath({ apiVersion: 'v1', kind: 'ConfigMap', namespace, name: HUB_CONFIG }));
}

/**
 * Returns a refusal if moving the hubs' ConfigMap would lose an operator's entries. The hubs would cache less, and
 * nobody would know until an outage.
 */
async function editsInTheWay(
  reader: KubeReader,
  { hubNamespace, cacheAgents }: Settings,
): Promise<Refusal | undefined> {
  const former = hubNamespace === NAMESPACE ? PUBLIC_NAMESPACE : NAMESPACE;
  if (await readHubConfig(reader, hubNamespace)) return;
  const { cache_agents: agents, ...rest } = (await unlessStatus(readHubConfig(reader, former), 403))?.data ?? {};
  const lost = [
    ...uncachedAmong(agentsIn(agents), cacheAgents.join()).map((agent) => `the cache agent ${quoted(agent)}`),
    ...Object.keys(rest).flatMap((key) => (rest[key] ? [`the key ${key}`] : [])),
  ];
  if (lost.length === 0) return;
  return new Refusal(
    'HubConfigEdited',
    `ConfigMap ${former}/${HUB_CONFIG} has ${shortList(lost)}, which the hubs would lack in ${hubNamespace}`,
    `Give agents with --cache-agents. For keys, first copy it to ${hubNamespace}, with its label and no annotation.`,
  );
}

/** Whether the hubs' ConfigMap has been edited, and --cache-agents asks to undo that. */
export function overrulesCacheAgents({ cacheAgents }: Partial<Settings>, desired: Manifest, live: Manifest): boolean {
  return cacheAgents !== undefined && desired.metadata.name === HUB_CONFIG && agentsOf(desired) !== agentsOf(live);
}

/** The hubs' ConfigMap, and the nodes' right to read it. */
function hubConfigIn(namespace: string, more: Pick<Component, 'rank' | 'precondition'>): Component {
  return component({
    isWanted: ({ hubNamespace }) => hubNamespace === namespace,
    render: ({ settings, release, templates }) =>
      namespace === NAMESPACE || release.isHubConfinable
        ? templates(release.templates.hubConfig, { namespace, cacheAgents: settings.cacheAgents.join() })
        : [],
    async observe(reader, settings) {
      await requireSafeAgents(reader, settings.cacheAgents);
      const refusal = await editsInTheWay(reader, settings);
      if (refusal) throw refusal;
      return undefined;
    },
    warnings({ settings, steps }) {
      if (settings.hubNamespace !== namespace) return [];
      // yurtctl changes no object that someone else created, so its owner must apply a setting that lives in it.
      const theirs = steps.find(({ ref, action }) => action === 'keep' && ref.name === HUB_CONFIG);
      const uncached = theirs ? uncachedAmong(settings.cacheAgents, agentsOf(theirs.live)) : [];
      return [
        uncached.length > 0 &&
          `ConfigMap ${namespace}/${HUB_CONFIG} is someone else's, so add ${uncached.join()} to its cache_agents yourself.`,
      ];
    },
    ...more,
  });
}

async function whyNotPublic(reader: KubeReader, settings: Settings): Promise<string | undefined> {
  const [live, moved] = await Promise.all([
    readHubConfig(reader, NAMESPACE),
    unlessStatus(readHubConfig(reader, PUBLIC_NAMESPACE), 403),
  ]);
  if (moved) return undefined;
  if (live && appliedHashOf(live) === undefined)
    return `ConfigMap ${NAMESPACE}/${HUB_CONFIG} is someone else's. Apply what \`yurtctl manifests\` prints, and convert again`;
  const edits = await editsInTheWay(reader, settings);
  if (edits) return `${edits.message}. ${edits.hint.replace(/\.$/, '')}`;
  const needs = [
    { group: '', resource: 'configmaps' },
    ...['roles', 'rolebindings'].map((resource) => ({ group: 'rbac.authorization.k8s.io', resource })),
  ];
  const answers = await Promise.all(
    needs.map((need) => reader.isAllowed({ ...need, verb: 'create', namespace: PUBLIC_NAMESPACE })),
  );
  // A user who may not create in kube-system either is only planning a run for someone else.
  const isLimited =
    answers.includes(false) && (await reader.isAllowed({ ...needs[0], verb: 'create', namespace: NAMESPACE }));
  return isLimited ? `these credentials may not create objects in ${PUBLIC_NAMESPACE}` : undefined;
}

export const hubConfig = hubConfigIn(NAMESPACE, { rank: 21 });

export const publicHubConfig = hubConfigIn(PUBLIC_NAMESPACE, {
  rank: 22,
  async precondition(reader, { given, settings }) {
    const why = given.hubNamespace ? undefined : await whyNotPublic(reader, settings);
    const warning = `Every node may read the ConfigMaps of ${NAMESPACE}, because ${why ?? ''}. To accept the opening, give --hub-namespace ${NAMESPACE}.`;
    return why === undefined ? undefined : { instead: { hubNamespace: NAMESPACE }, warning, isOpening: true };
  },
});
