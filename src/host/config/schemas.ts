import { isIP } from 'node:net';
import * as v from 'valibot';
import { isObjectName } from '../../names.js';
import { parseCidrs } from '../../cluster/cidr.js';
import { isMapping } from './documents.js';
import { listOf, mapping, onlyKeys, textBy, type TextRule, whole } from './shapes.js';

// The keys of a configuration file. Below a plain `mapping`, kubeadm does the checking.

const all = (schema: v.GenericSchema, names: string): v.ObjectEntries =>
  Object.fromEntries(names.split(' ').map((name) => [name, schema]));

export const TOKEN: TextRule = {
  test: (text) => /^[a-z0-9]{6}\.[a-z0-9]{16}$/.test(text),
  expected: '6 lower-case letters or digits, a dot, and 16 more',
};
export const CA_HASH: TextRule = {
  test: (text) => /^sha256:[0-9a-f]{64}$/i.test(text),
  expected: 'sha256: and 64 hexadecimal digits',
};
export const ENDPOINT: TextRule = {
  test: (text) => /^([\w.-]+|\[[\da-f:.]+\]):\d{1,5}$/i.test(text) && URL.canParse(`https://${text}`),
  expected: 'HOST:PORT',
};
export const KUBERNETES_VERSION: TextRule = {
  test: (text) => /^v?1\.\d+\.\d+(-[\w.]+)?$/.test(text),
  expected: 'a version such as v1.34.3',
};
export const CIDR: TextRule = {
  test: (text) => parseCidrs(text) !== undefined,
  expected: 'a string that holds a CIDR, such as 10.244.0.0/16',
};

const [token, cidr] = [textBy(TOKEN), textBy(CIDR)];
const texts = listOf({ test: () => true, expected: 'a string' });
const anyText = v.string('must be a string');
const address = textBy({ test: (text) => isIP(text) !== 0 && !text.includes('%'), expected: 'an IP address' });
const nodeName = textBy({ test: isObjectName, expected: 'a name of lower-case letters, digits, dots and dashes' });
const toggle = v.boolean('must be true or false');
const list = v.array(v.unknown(), 'must be a list');
const flags = v.custom(
  (given) => isMapping(given) || v.is(v.array(mapping), given),
  'must be a mapping of flags, or a list of names and values',
);
const port = whole(1, 65535);

const HEADER = all(anyText, 'apiVersion kind');
const component = { extraArgs: flags, ...all(list, 'extraVolumes extraEnvs') };

const NODE = {
  ...HEADER,
  ...all(mapping, 'patches timeouts'),
  skipPhases: texts,
  nodeRegistration: onlyKeys({
    name: nodeName,
    ...all(anyText, 'criSocket imagePullPolicy'),
    taints: list,
    kubeletExtraArgs: flags,
    ignorePreflightErrors: texts,
    imagePullSerial: toggle,
  }),
};

export const INIT_KEYS = {
  ...NODE,
  bootstrapTokens: v.array(v.pipe(mapping, v.looseObject({ token: v.optional(token) })), 'must be a list of mappings'),
  localAPIEndpoint: onlyKeys({ advertiseAddress: address, bindPort: port }),
  certificateKey: anyText,
};

export const CLUSTER_KEYS = {
  ...HEADER,
  networking: onlyKeys({ podSubnet: cidr, serviceSubnet: cidr, dnsDomain: anyText }),
  kubernetesVersion: textBy(KUBERNETES_VERSION),
  apiServer: onlyKeys({ ...component, certSANs: texts, timeoutForControlPlane: anyText }),
  ...all(onlyKeys(component), 'controllerManager scheduler'),
  // kubeadm only warns of a key that it does not know, and would then run a local etcd in place of the one meant.
  etcd: onlyKeys(all(mapping, 'local external')),
  ...all(mapping, 'dns proxy featureGates'),
  ...all(anyText, 'controlPlaneEndpoint certificatesDir imageRepository clusterName encryptionAlgorithm'),
  ...all(anyText, 'certificateValidityPeriod caCertificateValidityPeriod'),
};

const JOIN_KEYS = {
  ...NODE,
  caCertPath: anyText,
  controlPlane: mapping,
  discovery: onlyKeys({
    bootstrapToken: onlyKeys({
      token,
      apiServerEndpoint: textBy(ENDPOINT),
      caCertHashes: listOf(CA_HASH),
      unsafeSkipCAVerification: toggle,
    }),
    file: v.never('is not supported. Give a bootstrapToken, or join with kubeadm itself and then convert'),
    tlsBootstrapToken: token,
    timeout: anyText,
  }),
};

export const KUBEADM_KINDS: ReadonlyMap<string, v.GenericSchema> = new Map<string, v.GenericSchema>([
  ['InitConfiguration', onlyKeys(INIT_KEYS)],
  ['ClusterConfiguration', onlyKeys(CLUSTER_KEYS)],
  ['JoinConfiguration', onlyKeys(JOIN_KEYS)],
  ['KubeletConfiguration', mapping],
  ['KubeProxyConfiguration', mapping],
]);

/** nodeadm's file format. nodeadm passed its sections to the kubeadm of 2018, so they have its keys and today's. */
export const NODEADM: v.GenericSchema = onlyKeys({
  masterConfiguration: onlyKeys({
    ...INIT_KEYS,
    ...CLUSTER_KEYS,
    api: onlyKeys({ advertiseAddress: address, bindPort: port, controlPlaneEndpoint: anyText }),
    ...all(flags, 'apiServerExtraArgs controllerManagerExtraArgs schedulerExtraArgs'),
    ...all(list, 'apiServerExtraVolumes controllerManagerExtraVolumes schedulerExtraVolumes'),
    apiServerCertSANs: texts,
    ...{ nodeName, token, noTaintMaster: toggle, ...all(anyText, 'criSocket tokenTTL') },
    kubeProxy: onlyKeys({ config: mapping }),
    kubeletConfiguration: onlyKeys({ baseConfig: mapping }),
  }),
  nodeConfiguration: onlyKeys({
    ...JOIN_KEYS,
    ...all(token, 'token discoveryToken tlsBootstrapToken'),
    discoveryTokenAPIServers: listOf(ENDPOINT),
    discoveryTokenCACertHashes: listOf(CA_HASH),
    discoveryTokenUnsafeSkipCAVerification: toggle,
    ...{ nodeName, criSocket: anyText },
  }),
  vipConfiguration: onlyKeys({
    ip: address,
    routerID: whole(1, 255),
    networkInterface: textBy({ test: (text) => /^[\w.-]{1,15}$/.test(text), expected: "an interface's name" }),
  }),
});
