import { nodesBehindHubs } from '../../cluster/nodes/conversion.js';
import { whyUnsupported } from '../../cluster/nodes/distributions.js';
import { mayTokensRequestCertificates, TOKEN_RBAC_HINT } from '../../cluster/tokens/servant-tokens.js';
import { foreignManagerFaults } from '../../components/manager/foreign.js';
import { NODE_POOL_CRD } from '../../components/pools/index.js';
import { latestAmong } from '../../engine/recovered-settings.js';
import { type Check, findingForNodes } from '../../findings/check.js';
import { describeRef, objectPath } from '../../kube/paths.js';
import type { CustomResourceDefinition } from '../../kube/types.js';
import { NAMESPACE } from '../../releases/keys.js';
import { hasHubSettings } from '../../settings/hub-hash.js';
import { shortList } from '../../text.js';
import { admissionCheck, webhooksCheck } from './admission.js';
import type { PreflightInput } from './input.js';
import { cloudNodesCheck } from './scheduling.js';

const distribution: Check<PreflightInput> = {
  name: 'distribution',
  title: "the nodes' distribution can be converted",
  problem: "some nodes' distribution cannot be converted",
  test({ toConvert }) {
    const found = toConvert.find((node) => node.distribution !== undefined)?.distribution;
    if (found === undefined) return undefined;
    const names = toConvert.filter((node) => node.distribution === found).map(({ name }) => name);
    return {
      severity: 'error',
      message: `${found} nodes cannot be converted, because ${whyUnsupported(found)}: ${shortList(names)}`,
      remedy: 'Leave them out with --cloud-nodes, or use nodes that kubeadm joined.',
    };
  },
};

const nodeNames: Check<PreflightInput> = {
  name: 'node-names',
  title: "node names fit the hub's cache",
  problem: "some node names are too long for the hub's cache",
  test({ toConvert, release: { longestCacheableNodeName: longest } }) {
    const names = toConvert.map(({ name }) => name).filter((name) => name.length > longest);
    if (names.length === 0) return undefined;
    return {
      severity: 'warning',
      message: `the hub cannot start offline on a node whose name has over ${longest} characters: ${shortList(names, 2)}`,
      remedy: 'Join them again under shorter names if they must survive a reboot in an outage.',
    };
  },
};

const inventory: Check<PreflightInput> = {
  name: 'inventory',
  title: 'the settings of a converted cluster are known',
  problem: 'the settings of this converted cluster were lost',
  test({ found, nodes, settings }) {
    if (!found?.isRecovered) return undefined;
    const { poolFromLabel, nodePool } = settings;
    const pool = poolFromLabel ? `the pool that their label ${poolFromLabel} names` : nodePool && `pool ${nodePool}`;
    return [
      findingForNodes(
        latestAmong(nodesBehindHubs(nodes), ({ record }) => record).filter(
          ({ record }) => !hasHubSettings(record, settings),
        ),
        {
          severity: 'error',
          message: 'the inventory was lost, and these hubs have other settings than those recovered and given',
          remedy:
            'Give the --server-addr, --hub-arg and --yurthub-image that they were converted with. To replace their settings, add --ignore-preflight-errors=inventory.',
        },
      ),
      {
        severity: 'warning',
        message: `the inventory is missing, so the settings are read back from the cluster. New nodes would get ${pool && `${pool}, and `}autonomy ${settings.autonomy}, which is a guess`,
        remedy:
          'If it is wrong, give --node-pool, --pool-from-label or --autonomy-duration. Convert records them all again.',
      },
    ];
  },
};

const foreignManager: Check<PreflightInput> = {
  name: 'foreign-manager',
  title: 'no other manager is in the way',
  problem: 'another manager is in the way',
  test({ foreignManager: manager, settings }) {
    const faults = manager ? foreignManagerFaults(manager, settings) : [];
    if (!manager || faults.length === 0) return undefined;
    return {
      severity: 'error',
      message: `the yurt-manager that someone else installed in ${manager.namespace} ${faults.join(', and ')}`,
      remedy:
        'Give its Helm chart the values `controllers: "-nodelifecycle,-yurtnodeconversion,*"` and `disableIndependentWebhooks: "node,endpoints,endpointslice"`.',
    };
  },
};

const nodePools: Check<PreflightInput> = {
  name: 'node-pools',
  title: 'no NodePool is in the way',
  problem: 'a NodePool or its CRD is in the way',
  test({ release, pools, live, foreignManager }) {
    const api = release.nodePoolApi;
    if (api === undefined) return undefined;
    const crd = live.get(describeRef(NODE_POOL_CRD)) as CustomResourceDefinition | undefined;
    const isServed = crd?.spec.versions.some(({ name, served }) => served && api.endsWith(`/${name}`));
    if (crd ? !isServed : foreignManager) {
      const message = `the OpenYurt in this cluster does not serve NodePools as ${api}`;
      return { severity: 'error', message, remedy: `Upgrade it to ${release.version}, or remove it.` };
    }
    const typeOf = (name: string): unknown =>
      (live.get(describeRef({ kind: 'NodePool', name }))?.spec as { type?: string } | undefined)?.type;
    const cloudPools = pools.filter((name) => typeOf(name) === 'Cloud');
    if (cloudPools.length === 0) return undefined;
    const message = `edge nodes cannot join a pool of type Cloud: ${shortList(cloudPools)}`;
    return { severity: 'error', message, remedy: 'Pass another --node-pool.' };
  },
};

const bootstrapToken: Check<PreflightInput> = {
  name: 'bootstrap-token',
  title: 'hubs can get their certificates',
  problem: 'hubs could not get their certificates',
  async test({ reader, settings, toConvert }) {
    if (settings.bootstrapMode !== 'token' || settings.confineNodes || toConvert.length === 0) return undefined;
    if (await mayTokensRequestCertificates(reader)) return undefined;
    return { severity: 'error', message: 'bootstrap tokens may not request certificates', remedy: TOKEN_RBAC_HINT };
  },
};

const imagePullSecret: Check<PreflightInput> = {
  name: 'image-pull-secret',
  title: 'no image pull Secret is missing',
  problem: 'the image pull Secret is missing',
  async test({ reader, settings: { imagePullSecret: name } }) {
    if (
      name === '' ||
      (await reader.find(objectPath({ apiVersion: 'v1', kind: 'Secret', namespace: NAMESPACE, name })))
    ) {
      return undefined;
    }
    return {
      severity: 'error',
      message: `there is no Secret ${NAMESPACE}/${name}`,
      remedy: `Create it with \`kubectl -n ${NAMESPACE} create secret docker-registry\`, or correct --image-pull-secret.`,
    };
  },
};

const managerImage: Check<PreflightInput> = {
  name: 'manager-image',
  title: "the manager's image suits the server",
  problem: "the manager's image may not suit the server",
  test({ release: { manager, version, oldestForStockManager: oldest = 0 }, settings, serverMinor }) {
    if (serverMinor >= oldest) return undefined;
    return {
      severity: settings.images[manager] === undefined ? 'error' : 'warning',
      message: `before Kubernetes 1.${oldest}, the stock ${manager} ${version} crashes at the first certificate request`,
      remedy: `Upgrade the cluster, or give --${manager}-image a build that copes with a request that names no signer.`,
    };
  },
};

const nodeController: Check<PreflightInput> = {
  name: 'node-controller',
  title: 'no node lifecycle controller is in the way',
  problem: 'the stock node lifecycle controller is in the way',
  test({ release, controllerManagers }) {
    if (!release.replacesNodeController) return undefined;
    if (controllerManagers.length === 0) {
      return {
        severity: 'warning',
        message: 'kube-controller-manager is no static pod, so yurtctl cannot switch off its node lifecycle controller',
        remedy: 'Add -nodelifecycle to its --controllers yourself, or it evicts the pods of autonomous nodes too.',
      };
    }
    const down = controllerManagers.filter(({ node, runsNodeController }) => runsNodeController && !node.ready);
    if (down.length === 0) return undefined;
    return {
      severity: 'error',
      message: `the stock node lifecycle controller cannot be switched off on nodes that are not Ready: ${shortList(down.map(({ node }) => node.name))}`,
      remedy: 'Run the same command again when they are back, or delete their Nodes if they are gone for good.',
    };
  },
};

export const CONVERT_CHECKS = [
  managerImage,
  nodeController,
  distribution,
  nodeNames,
  inventory,
  cloudNodesCheck,
  foreignManager,
  nodePools,
  bootstrapToken,
  imagePullSecret,
  admissionCheck,
  webhooksCheck,
];
