import { CORE_SCHEMA, mergeTag } from 'js-yaml';
import { Refusal } from '../../errors.js';
import { causeOf, LocalFiles } from '../../kube/config/local-files.js';
import { didYouMean } from '../../text.js';
import { pastingFault, readYaml } from '../../yaml.js';
import { type Document, isMapping, merged, section } from './documents.js';
import { CLUSTER_KEYS, INIT_KEYS, KUBEADM_KINDS, NODEADM } from './schemas.js';
import { faultsIn } from './shapes.js';

const MOST_FAULTS = 20;

/** A configuration file as kubeadm documents, whether it was written in kubeadm's format or in nodeadm's. */
export interface HostConfig {
  path?: string;
  /** The documents, by kind. */
  documents: Readonly<Record<string, Document>>;
  vip?: Document;
  /** Whether the file is in kubeadm's format and not nodeadm's, which decides how an error names a missing key. */
  isPlain: boolean;
  faults: readonly string[];
  /** A sentence on what may have caused the faults. */
  clue?: string;
}

export async function readHostConfig(path: string | undefined): Promise<HostConfig> {
  if (path === undefined) return { documents: {}, isPlain: false, faults: [] };
  const source = await new LocalFiles().read(path).catch((error: unknown) => {
    throw new Refusal('Config', `Cannot read ${path}: ${causeOf(error)}`, 'Check the path given to --cfg.');
  });
  const refuse = (message: string, clue: string): Refusal => new Refusal('Config', message, `${clue}Correct the file.`);
  const parsed = readYaml(path, source, { schema: CORE_SCHEMA.withTags(mergeTag) }, refuse);
  const plain = parsed.filter((document) => isMapping(document) && 'kind' in document).map(section);
  const nodeadm = parsed.filter((document) => !plain.includes(document as Document)).map(withUsualVipKeys);

  const faults = [...nodeadm.flatMap((document) => faultsIn(document, NODEADM, '')), ...plain.flatMap(faultsOfPlain)];
  const { masterConfiguration, nodeConfiguration, vipConfiguration } = merged(...nodeadm);
  const documents = merged(
    fromMaster(section(masterConfiguration)),
    { JoinConfiguration: fromNode(section(nodeConfiguration)) },
    ...plain.map((document) => ({ [String(document.kind)]: document })),
  ) as HostConfig['documents'];
  return {
    path,
    documents,
    vip: vipConfiguration === undefined ? undefined : section(vipConfiguration),
    isPlain: plain.length > 0 && !masterConfiguration && !nodeConfiguration,
    faults,
    clue: faults.length > 0 ? pastingFault(source) : '',
  };
}

/** Refuses with every fault at once. */
export function refuseFaults(
  { path, faults, clue = '' }: HostConfig,
  more: readonly (string | false | undefined)[],
): void {
  const found = [...faults, ...more].filter((fault) => typeof fault === 'string');
  if (found.length === 0) return;
  const listed =
    found.length === 1 ? found : found.slice(0, MOST_FAULTS).map((fault, index) => `(${index + 1}) ${fault}`);
  if (found.length > MOST_FAULTS) listed.push(`and ${found.length - MOST_FAULTS} more`);
  throw new Refusal(
    'Config',
    `${path ?? 'The configuration'}: ${listed.join('; ')}`,
    `${clue}Correct that. Nothing was changed.`,
  );
}

/** Normalizes the keys of vipConfiguration. nodeadm ignored their case, and its own examples have IP and RouterID. */
function withUsualVipKeys(document: unknown): unknown {
  if (!isMapping(document) || !isMapping(document.vipConfiguration)) return document;
  const usual = (key: string): string =>
    ['ip', 'routerID', 'networkInterface'].find((name) => name.toLowerCase() === key.toLowerCase()) ?? key;
  const entries = Object.entries(document.vipConfiguration).map(([key, value]) => [usual(key), value] as const);
  return { ...document, vipConfiguration: Object.fromEntries(entries) };
}

function faultsOfPlain(document: Document): string[] {
  const kind = String(document.kind);
  const schema = KUBEADM_KINDS.get(kind);
  return schema
    ? faultsIn(document, schema, kind)
    : [`kind ${kind} is unknown. ${didYouMean(kind, [...KUBEADM_KINDS.keys()])}`.trim()];
}

function fromMaster(master: Document): Record<string, Document> {
  const only = (keys: object): Document =>
    Object.fromEntries(Object.entries(master).filter(([key]) => Object.hasOwn(keys, key)));
  const { advertiseAddress, bindPort, controlPlaneEndpoint } = section(master.api);
  const component = (name: string): Document => ({
    extraArgs: master[`${name}ExtraArgs`],
    extraVolumes: master[`${name}ExtraVolumes`],
  });
  const { token, tokenTTL: ttl, nodeName: name, criSocket } = master;
  const init = {
    localAPIEndpoint: { advertiseAddress, bindPort },
    nodeRegistration: { name, criSocket, taints: master.noTaintMaster === true ? [] : undefined },
    bootstrapTokens: (token ?? ttl) ? [merged({ token, ttl })] : undefined,
  };
  const cluster = {
    controlPlaneEndpoint,
    apiServer: { ...component('apiServer'), certSANs: master.apiServerCertSANs },
    controllerManager: component('controllerManager'),
    scheduler: component('scheduler'),
  };
  return merged({
    InitConfiguration: merged(init, only(INIT_KEYS)),
    ClusterConfiguration: merged(cluster, only(CLUSTER_KEYS)),
    KubeProxyConfiguration: section(master.kubeProxy).config,
    KubeletConfiguration: section(master.kubeletConfiguration).baseConfig,
  }) as Record<string, Document>;
}

function fromNode(node: Document): Document {
  const { token, discoveryToken, tlsBootstrapToken, nodeName: name, criSocket, ...others } = node;
  const {
    discoveryTokenAPIServers: servers,
    discoveryTokenCACertHashes: caCertHashes,
    discoveryTokenUnsafeSkipCAVerification,
    ...modern
  } = others;
  const bootstrapToken = {
    token: discoveryToken ?? token,
    // Today's kubeadm takes only one server.
    apiServerEndpoint: Array.isArray(servers) ? (servers[0] as unknown) : undefined,
    caCertHashes,
    unsafeSkipCAVerification: discoveryTokenUnsafeSkipCAVerification,
  };
  return merged({ discovery: { bootstrapToken, tlsBootstrapToken }, nodeRegistration: { name, criSocket } }, modern);
}
