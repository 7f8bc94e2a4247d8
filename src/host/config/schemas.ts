import { isIP } from 'node:net';
import { isObjectName } from '../../names.js';
import { parseCidrs } from './cidr.js';
import { isMapping, type Leaf, type Shape } from './documents.js';

// The keys of a configuration file. Below those that are `free`, kubeadm does the checking.

const text = (test: (value: string) => boolean, expected: string): Leaf => ({
  test: (value) => typeof value === 'string' && test(value),
  expected,
});
const whole = (least: number, most: number): Leaf => ({
  test: (value) => Number.isInteger(value) && Number(value) >= least && Number(value) <= most,
  expected: `a whole number from ${least} to ${most}, with no quotes`,
});
const listOf = ({ test, expected }: Leaf): Leaf => ({
  test: (value) => Array.isArray(value) && value.every(test),
  expected: `a list, with each item ${expected}`,
});
const all = (shape: Shape, names: string): Record<string, Shape> =>
  Object.fromEntries(names.split(' ').map((name) => [name, shape]));

export const TOKEN = text(
  (value) => /^[a-z0-9]{6}\.[a-z0-9]{16}$/.test(value),
  '6 lower-case letters or digits, a dot, and 16 more',
);
export const CA_HASH = text((value) => /^sha256:[0-9a-f]{64}$/i.test(value), 'sha256: and 64 hexadecimal digits');
export const ENDPOINT = text(
  (value) => /^([\w.-]+|\[[\da-f:.]+\]):\d{1,5}$/i.test(value) && URL.canParse(`https://${value}`),
  'HOST:PORT',
);
export const VERSION = text((value) => /^v?1\.\d+\.\d+(-[\w.]+)?$/.test(value), 'a version such as v1.34.3');
export const CIDR: Leaf = {
  test: (value) => parseCidrs(value) !== undefined,
  expected: 'a string that holds a CIDR, such as 10.244.0.0/16',
};

const anyText = text(() => true, 'a string');
const address = text((value) => isIP(value) !== 0 && !value.includes('%'), 'an IP address');
const nodeName = text(isObjectName, 'a name of lower-case letters, digits, dots and dashes');
const toggle: Leaf = { test: (value) => typeof value === 'boolean', expected: 'true or false' };
const free: Leaf = { test: isMapping, expected: 'a mapping' };
const list: Leaf = { test: Array.isArray, expected: 'a list' };
const flags: Leaf = {
  test: (value) => isMapping(value) || listOf(free).test(value),
  expected: 'a mapping of flags, or a list of names and values',
};
const port = whole(1, 65535);

const HEADER = all(anyText, 'apiVersion kind');
const component = { extraArgs: flags, ...all(list, 'extraVolumes extraEnvs') };

const NODE = {
  ...HEADER,
  ...all(free, 'patches timeouts'),
  skipPhases: listOf(anyText),
  nodeRegistration: {
    keys: {
      name: nodeName,
      ...all(anyText, 'criSocket imagePullPolicy'),
      taints: list,
      kubeletExtraArgs: flags,
      ignorePreflightErrors: listOf(anyText),
      imagePullSerial: toggle,
    },
  },
};

export const INIT_KEYS = {
  ...NODE,
  bootstrapTokens: listOf({
    test: (item) => isMapping(item) && (item.token === undefined || TOKEN.test(item.token)),
    expected: `a mapping whose token is ${TOKEN.expected}`,
  }),
  localAPIEndpoint: { keys: { advertiseAddress: address, bindPort: port } },
  certificateKey: anyText,
};

export const CLUSTER_KEYS = {
  ...HEADER,
  networking: { keys: { podSubnet: CIDR, serviceSubnet: CIDR, dnsDomain: anyText } },
  kubernetesVersion: VERSION,
  apiServer: { keys: { ...component, certSANs: listOf(anyText), timeoutForControlPlane: anyText } },
  ...all({ keys: component }, 'controllerManager scheduler'),
  // kubeadm only warns of a key that it does not know, and would then run a local etcd in place of the one meant.
  etcd: { keys: all(free, 'local external') },
  ...all(free, 'dns proxy featureGates'),
  ...all(anyText, 'controlPlaneEndpoint certificatesDir imageRepository clusterName encryptionAlgorithm'),
  ...all(anyText, 'certificateValidityPeriod caCertificateValidityPeriod'),
};

const JOIN_KEYS = {
  ...NODE,
  caCertPath: anyText,
  controlPlane: free,
  discovery: {
    keys: {
      bootstrapToken: {
        keys: {
          token: TOKEN,
          apiServerEndpoint: ENDPOINT,
          caCertHashes: listOf(CA_HASH),
          unsafeSkipCAVerification: toggle,
        },
      },
      tlsBootstrapToken: TOKEN,
      timeout: anyText,
    },
  },
};

export const KUBEADM_KINDS: ReadonlyMap<string, Shape> = new Map<string, Shape>([
  ['InitConfiguration', { keys: INIT_KEYS }],
  ['ClusterConfiguration', { keys: CLUSTER_KEYS }],
  ['JoinConfiguration', { keys: JOIN_KEYS }],
  ['KubeletConfiguration', free],
  ['KubeProxyConfiguration', free],
]);

/** nodeadm passed its sections to the kubeadm of 2018, so they have that one's keys as well as today's. */
export const NODEADM: Shape = {
  keys: {
    masterConfiguration: {
      keys: {
        ...INIT_KEYS,
        ...CLUSTER_KEYS,
        api: { keys: { advertiseAddress: address, bindPort: port, controlPlaneEndpoint: anyText } },
        ...all(flags, 'apiServerExtraArgs controllerManagerExtraArgs schedulerExtraArgs'),
        ...all(list, 'apiServerExtraVolumes controllerManagerExtraVolumes schedulerExtraVolumes'),
        apiServerCertSANs: listOf(anyText),
        ...{ nodeName, token: TOKEN, noTaintMaster: toggle, ...all(anyText, 'criSocket tokenTTL') },
        kubeProxy: { keys: { config: free } },
        kubeletConfiguration: { keys: { baseConfig: free } },
      },
    },
    nodeConfiguration: {
      keys: {
        ...JOIN_KEYS,
        ...all(TOKEN, 'token discoveryToken tlsBootstrapToken'),
        discoveryTokenAPIServers: listOf(ENDPOINT),
        discoveryTokenCACertHashes: listOf(CA_HASH),
        discoveryTokenUnsafeSkipCAVerification: toggle,
        ...{ nodeName, criSocket: anyText },
      },
    },
    vipConfiguration: {
      keys: {
        ip: address,
        routerID: whole(1, 255),
        networkInterface: text((value) => /^[\w.-]{1,15}$/.test(value), "an interface's name"),
      },
    },
  },
};
