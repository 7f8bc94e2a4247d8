import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { pollUntil } from '../../async.js';
import { edgeRecordOf, isOnHub } from '../../cluster/nodes/conversion.js';
import { labelAsCloud, type NodeInfo, slimNode } from '../../cluster/nodes/nodes.js';
import { type PodInfo, podsOn } from '../../cluster/pods/pods.js';
import { finishConversion, intentOf } from '../../conversion/apply-node.js';
import { convertStep, needsCloudLabel } from '../../conversion/plan-node.js';
import { edgeTargets } from '../../conversion/targets/edge-targets.js';
import { connect, reading } from '../../engine/connect.js';
import { Refusal } from '../../errors.js';
import { caPathOf, holdsOneOf } from '../../host/certificates.js';
import { type Document, section } from '../../host/config/documents.js';
import { readHostConfig } from '../../host/config/file.js';
import { type JoinConfig, joinConfigOf } from '../../host/config/join.js';
import { whyRoomForOneNode } from '../../host/config/ranges.js';
import { requireFit, requireRoot } from '../../host/fitness.js';
import { fetchHub, requireHubSource } from '../../host/images/hub.js';
import { fetchNodejs, requireNodejsSource } from '../../host/images/nodejs.js';
import { inScratch, planInstall } from '../../host/install.js';
import {
  BOOTSTRAP_KUBECONFIG,
  KUBEADM_CONFIG,
  kubeadmSteps,
  KUBELET_KUBECONFIG,
  requireFreeHost,
} from '../../host/kubeadm.js';
import { certifiedNodeName } from '../../host/kubelet-identity.js';
import { convertThisHost } from '../../host/local-servant.js';
import { expectingFlannel, kernelSteps } from '../../host/network.js';
import { HostRecorder, readHostRecord } from '../../host/record.js';
import { running, type Step } from '../../host/steps.js';
import type { KubeClient } from '../../kube/client.js';
import { nodePath } from '../../kube/paths.js';
import type { Node } from '../../kube/types.js';
import type { NodeResult } from '../../results.js';
import { convertTask } from '../../servant/actions.js';
import { featuresAfter } from '../../servant/features.js';
import type { Settings } from '../../settings/core.js';
import { imageOf } from '../../settings/images.js';
import { agentImageOf } from '../../settings/site.js';
import { changingHost, type HostContext, performSteps, waitForNode } from '../host-command.js';
import { warnOfIdleFlags } from './idle-flags.js';
import {
  claimNode,
  fleetIsLeaving,
  invitedTarget,
  isFleetLeaving,
  readClusterConfiguration,
  readJoinSettings,
  requirePool,
} from './invitation.js';
import type { JoinOptions } from './options.js';

const POD_REPORT_MS = 10_000;

export async function join(context: HostContext, options: JoinOptions): Promise<NodeResult> {
  const { machine, warn } = context;
  const config = joinConfigOf(await readHostConfig(options.file), options, machine);
  const identity = { command: 'join', nodeName: config.nodeName, cluster: config.endpoint } as const;
  requireRoot(machine);
  const record = await readHostRecord();
  const certifiedAs = await certifiedNodeName(KUBELET_KUBECONFIG);
  requireFreeHost(identity, record, certifiedAs);
  (await requireFit(machine, config)).forEach(warn);

  // A kubelet with a certificate has joined, even if kubeadm was cut short, and kubeadm would now refuse its Node.
  const isNew = !(record && (certifiedAs ?? (record.isMember && existsSync(KUBELET_KUBECONFIG))));
  const asNode = { ...context, kubeconfig: KUBELET_KUBECONFIG, context: undefined };
  const found = await observeCluster(asNode, config, options, isNew);
  const { settings, node } = found;
  if (!isNew) warn(`This host has joined ${config.endpoint} already, so kubeadm is not run again.`);
  const isDone = node && (options.role === 'edge' ? isOnHub(node) : !settings || !needsCloudLabel(node));
  warnOfIdleFlags(context, options, config, { isNew, isDone, node });
  if (isDone) return { name: node.name, role: options.role, state: 'unchanged', pool: edgeRecordOf(node)?.pool };
  if (settings && options.role === 'edge') {
    context.emit({ type: 'step', message: "Looking for the hub's image" });
    const source = { image: imageOf(settings, 'yurthub'), artifacts: options.artifacts, criSocket: config.criSocket };
    await requireHubSource(machine, source, context.signal);
    const nodejsImage = agentImageOf(settings);
    if (nodejsImage) {
      context.emit({ type: 'step', message: "Looking for the site agent's Node.js" });
      await requireNodejsSource(machine, { ...source, image: nodejsImage }, context.signal);
    }
  }
  // A kubelet registers only when it starts.
  const registering = node ? [] : [running('systemctl', 'restart', 'kubelet.service')];
  const steps = isNew ? await planSteps(context, options, config, found, record !== undefined) : registering;

  return changingHost(async () => {
    const recorder = new HostRecorder(identity, record);
    await recorder.save({ isMember: !isNew, criSocket: config.criSocket ?? record?.criSocket });
    await expectingFlannel(machine, recorder);
    await performSteps(context, recorder, steps);
    // These files hold the bootstrap token.
    for (const path of [KUBEADM_CONFIG, BOOTSTRAP_KUBECONFIG]) await rm(path, { force: true });

    const { client, close } = await connect(asNode);
    try {
      await waitForNode(client, config.nodeName, options.readyTimeoutMs, context);
      const registered = await client.get<Node>(nodePath(config.nodeName));
      if (registered.spec?.podCIDRs?.some((range) => range.includes(':')))
        await performSteps(context, recorder, kernelSteps(true));
      if (section(found.cluster.networking).podSubnet && !registered.spec?.podCIDR)
        warn(
          `${config.nodeName} has no part of the cluster's pod range, which may be used up. With flannel, its pods get no address.`,
        );
      const joined = slimNode(registered);
      if (settings && options.role === 'edge')
        return await becomeEdge(context, client, joined, { config, options, settings });
      if (settings) await labelAsCloud(client, joined);
      return { name: joined.name, role: 'cloud', state: 'converted' };
    } finally {
      close();
    }
  });
}

interface JoinObservation {
  settings?: Settings;
  version: string;
  /** kubeadm's ClusterConfiguration. */
  cluster: Document;
  /** The pinned CAs, for a host that has yet to join. */
  authorities: string[];
  /** The host's Node, once it has joined and registered. */
  node?: NodeInfo;
}

/** Learns the cluster's settings, and refuses what it would not allow. */
async function observeCluster(
  context: HostContext,
  config: JoinConfig,
  { role, settings: flags }: JoinOptions,
  isNew: boolean,
): Promise<JoinObservation> {
  const target = isNew ? await invitedTarget(context, config) : undefined;
  return reading(
    context,
    async ({ reader, version }) => {
      const settings = await readJoinSettings(reader, flags);
      const registered = isNew ? undefined : await reader.find<Node>(nodePath(config.nodeName));
      const node = registered && slimNode(registered);
      const record = node && edgeRecordOf(node);
      if (role === 'cloud' && record) {
        throw new Refusal(
          'HostInUse',
          'This host is an edge node',
          `Have an administrator run \`yurtctl revert --edge-nodes ${config.nodeName}\`.`,
        );
      }
      if (role === 'edge' && !settings) {
        const hint = 'Have an administrator run `yurtctl convert` first, or join with --node-type cloud.';
        throw new Refusal('NotConverted', 'The cluster has no OpenYurt components from yurtctl', hint);
      }
      if (role === 'edge' && !(node && isOnHub(node)) && (await isFleetLeaving(reader))) throw fleetIsLeaving();
      const keepsPool = record && flags.nodePool === undefined;
      if (role === 'edge' && settings && !keepsPool)
        await requirePool(reader, settings, { ...config.labels, ...node?.labels });
      return {
        settings,
        version: /^v[\d.]+/.exec(version.text)?.[0] ?? version.text,
        cluster: await readClusterConfiguration(reader),
        authorities: target?.authorities ?? [],
        node,
      };
    },
    target,
  );
}

async function planSteps(
  { machine, warn }: HostContext,
  options: JoinOptions,
  config: JoinConfig,
  { version: wanted, cluster, authorities }: JoinObservation,
  hasTried: boolean,
): Promise<Step[]> {
  const { version, kubeletVersion, steps, lacks } = await planInstall(machine, wanted, options.artifacts);
  const versions = { kubeadm: version, kubelet: kubeletVersion, cluster: wanted };
  const cramped = whyRoomForOneNode(cluster);
  if (cramped) warn(cramped);
  // A retry is recognised by the CA file, which kubeadm never replaces. A failed kubeadm may remove its bootstrap file.
  const ca = caPathOf(config.document);
  const isRetry = hasTried && (existsSync(ca) ? holdsOneOf(ca, authorities) : existsSync(BOOTSTRAP_KUBECONFIG));
  const documents = { JoinConfiguration: config.document };
  return [
    ...kernelSteps(config.endpoint.startsWith('[')),
    ...steps,
    ...kubeadmSteps({ ...options, verb: 'join', documents, versions, isRetry, warn, lacks }),
  ];
}

/** Converts this node as convert would, but with the node's own credentials. */
async function becomeEdge(
  { machine, emit, warn, signal }: HostContext,
  client: KubeClient,
  node: NodeInfo,
  { config, options, settings }: { config: JoinConfig; options: JoinOptions; settings: Settings },
): Promise<NodeResult> {
  const [planned] = edgeTargets([node], { settings: options.settings }, settings);
  if (!planned) throw new Error('A node has no target');
  // The Node may be left from an earlier installation of this host, so its record says nothing about the hub.
  const target = { ...planned, needsServant: true, record: undefined };
  const [intent, image] = [intentOf(target, settings, client.serverNow()), imageOf(settings, 'yurthub')];

  const { switchedAt, verdict } = await inScratch(async (root) => {
    emit({ type: 'step', message: 'Fetching the hub' });
    const source = { image, artifacts: options.artifacts, criSocket: config.criSocket };
    await fetchHub(machine, source, root);
    const task = convertTask(settings, node.name, target.pool);
    if (task.nodejsImage) {
      emit({ type: 'step', message: 'Fetching Node.js' });
      await fetchNodejs(machine, { ...source, image: task.nodejsImage }, root);
    }
    await claimNode(client, node, intent);
    emit({ type: 'step', message: 'Putting the kubelet behind the hub' });
    return convertThisHost(
      machine,
      { task, token: config.token, timeoutMs: options.readyTimeoutMs, now: client.serverNow() },
      root,
    );
  });

  // The node's first pods start at about the time of the switch, and the kubelet may not have reported them yet.
  const podsNow = (name: string): Promise<PodInfo[]> => podsOn(client, name);
  await pollUntil(
    async () => (await podsNow(node.name)).every(({ started, finished }) => started ?? finished),
    POD_REPORT_MS,
    signal,
  );
  const session = {
    client,
    emit,
    signal,
    podsNow,
    report: { warn },
    options: { jobTimeoutMs: options.readyTimeoutMs },
  };
  const step = convertStep(target, [], undefined);
  const certifiedAt = settings.privateHub ? switchedAt : undefined;
  const record = { ...intent, since: switchedAt, certifiedAt, features: featuresAfter(settings, verdict) };
  return finishConversion(step, settings, record, { switchedAt: switchedAt + 1 }, session);
}
