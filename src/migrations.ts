// All that yurtctl knows of what its earlier releases stored. The rest of the code sees today's formats alone.
import * as v from 'valibot';
import { shortHash } from './hash.js';

// How a fleet behaved before each setting was introduced.
const BEFORE_0_3_0 = { localDns: false, keepPodIps: false, offlineStart: false };
const BEFORE_0_4_0 = { confineNodes: false, privateHub: false, hubNamespace: 'kube-system' };
const BEFORE_EACH_SETTING = { ...BEFORE_0_3_0, ...BEFORE_0_4_0 };

// From 0.2.0 to 0.5.1 --readiness-keeper was a webhook, which kept a silent node's pods ready.
const KEEPER = 'yurtctl-readiness-keeper';
const RBAC = 'rbac.authorization.k8s.io/v1';

export const FORMER_KEEPER = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  name: KEEPER,
};

export const FORMER_KEEPER_OBJECTS = [
  ...['ClusterRole', 'ClusterRoleBinding'].map((kind) => ({ apiVersion: RBAC, kind, name: KEEPER })),
  ...['ServiceAccount', 'ConfigMap', 'Secret', 'Service', 'Deployment'].map((kind) => ({
    apiVersion: kind === 'Deployment' ? 'apps/v1' : 'v1',
    kind,
    namespace: 'kube-system',
    name: KEEPER,
  })),
  FORMER_KEEPER,
];

// From 0.3.0 to 0.5.1 --offline-start turned off a kube-proxy feature gate. The original text was kept under this key.
const PROXY_EDIT = 'ConfigMap kube-system/kube-proxy config.conf';

/**
 * Whether a host may lack the site agent. Up to 0.5.1 a node's record named no programs.
 * Convert writes them before its servant has run, so a node that is still converting counts too.
 */
export function predatesAgent({ programs, state }: { programs?: object; state?: string }): boolean {
  return programs === undefined || state === 'converting';
}

const inventoryV1 = v.looseObject({
  format: v.literal(1),
  /** The version of the last yurtctl that was given a new setting, or `unknown`. */
  templatesOf: v.string(),
  settings: v.looseObject({}),
  hubBefore: v.optional(v.looseObject({})),
  edits: v.optional(v.record(v.string(), v.string())),
  objects: v.array(v.looseObject({ kind: v.string(), name: v.string() })),
});

type InventoryV1 = v.InferOutput<typeof inventoryV1>;

/** Turns format 1 into format 2. Anything else is left for the reader to accept or refuse. */
export function migrateInventory(stored: unknown): unknown {
  if (!v.is(inventoryV1, stored)) return stored;
  const { templatesOf, settings, hubBefore, objects, edits, ...rest } = stored;
  const { privateHub, hubNamespace } = BEFORE_0_4_0;
  // On OpenYurt v0.6.1, whose hosts have no agent, readinessKeeper was stored as on but had no effect.
  const readinessKeeper = settings.release !== 'v0.6.1' && (settings.readinessKeeper ?? true);
  const nodejsImage = v.is(v.object({ nodejs: v.string() }), settings.images) ? settings.images.nodejs : '';
  return {
    ...rest,
    format: 2,
    version: templatesOf === 'unknown' ? undefined : templatesOf,
    settings: { ...BEFORE_EACH_SETTING, ...settings, readinessKeeper },
    ...choicesIn(stored),
    hubBefore: hubBefore && { ...BEFORE_0_3_0, privateHub, hubNamespace, readinessKeeper, nodejsImage, ...hubBefore },
    proxyConfigBefore: edits?.[PROXY_EDIT],
    // 0.1.0 could list a pool with no name, which was never created.
    objects: objects.filter(({ kind, name }) => kind !== 'NodePool' || name !== ''),
  };
}

/**
 * Infers which settings nobody chose. Format 1 does not record that, and from 0.3.0 any run wrote missing settings as
 * off. So the list of objects, which is in creation order and never shrinks, has to tell how the fleet began.
 */
function choicesIn({ templatesOf, settings, objects }: InventoryV1): { unchosen: string[]; undecided: string[] } {
  const indexOf = (kind: string, name: string): number =>
    objects.findIndex((object) => object.kind === kind && object.name === name);
  const stillAsBefore = (before: object): string[] =>
    Object.entries(before).flatMap(([key, value]) => ((settings[key] ?? value) === value ? [key] : []));
  const [offline, openings] = [stillAsBefore(BEFORE_0_3_0), stillAsBefore(BEFORE_0_4_0)];

  // From 0.4.0 the manager is listed before its approver's account. One that yurtctl did not create is not listed.
  const manager = indexOf('Deployment', 'yurt-manager');
  const account = indexOf('ServiceAccount', 'yurt-manager-csr-approver-controller');
  const beganOpen = account >= 0 && account < manager;
  // From 0.2.0 a first conversion lists the readiness keeper before the servant's script.
  const script = objects.findIndex(({ name }) => name.startsWith('yurtctl-servant-'));
  const keeper = indexOf('Deployment', KEEPER);
  const mayHaveBegunOpen = beganOpen || manager < 0;
  const beganAt010 =
    mayHaveBegunOpen && script >= 0 && (keeper < 0 ? settings.readinessKeeper === true : keeper > script);
  const wasClosed: Record<string, boolean> = {
    confineNodes: indexOf('Deployment', 'yurtctl-approver') >= 0,
    hubNamespace: objects.some(({ name, namespace }) => name === 'yurt-hub-cfg' && namespace === 'kube-public'),
  };
  const neverClosed = openings.filter((key) => !wasClosed[key]);
  const isUntouched = (keys: readonly string[], before: object): boolean => keys.length === Object.keys(before).length;

  const hasNotMetOffline = /^0\.[12]\./.test(templatesOf) || (beganAt010 && isUntouched(offline, BEFORE_0_3_0));
  const hasNotMetSecurity =
    /^0\.[123]\./.test(templatesOf) || ((beganOpen || beganAt010) && isUntouched(neverClosed, BEFORE_0_4_0));
  // A yurt-hub-cfg that yurtctl did not create kept the hubs in kube-system, without the operator choosing that.
  const keptBack = openings.filter((key) => key === 'hubNamespace' && indexOf('ConfigMap', 'yurt-hub-cfg') < 0);
  const unchosen = new Set([
    ...Object.keys(BEFORE_EACH_SETTING).filter((key) => !(key in settings)),
    ...(hasNotMetOffline ? offline : []),
    ...(hasNotMetSecurity ? openings : keptBack),
    // On OpenYurt v0.6.1, yurtctl had no approver of its own.
    ...(settings.release === 'v0.6.1' ? ['confineNodes'] : []),
  ]);
  const undecided = mayHaveBegunOpen ? neverClosed.filter((key) => !unchosen.has(key)) : [];
  return { unchosen: [...unchosen], undecided };
}

/** The digest of a hub's settings in a node record of 0.5.1 or earlier. */
export function formerHubConfigHash(settings: Readonly<Record<string, unknown>>, image: string): string {
  const { release, serverAddr, hubArgs, bootstrapMode } = settings;
  const added = Object.entries(BEFORE_EACH_SETTING).flatMap(([key, before]) =>
    key === 'confineNodes' || settings[key] === before ? [] : [[key, settings[key]]],
  );
  return shortHash([release, image, serverAddr, hubArgs, bootstrapMode, ...added]);
}
