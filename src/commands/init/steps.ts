import { existsSync } from 'node:fs';
import { findJoinToken, randomToken, storeToken, TOKEN_USAGES } from '../../cluster/tokens/bootstrap-tokens.js';
import { joinCommandFor, readPublicInfo } from '../../cluster/tokens/public-info.js';
import { GROUP } from '../../cluster/tokens/servant-tokens.js';
import type { ConvertOptions } from '../../conversion/options.js';
import { connect } from '../../engine/connect.js';
import { Refusal, YurtctlError } from '../../errors.js';
import { type HostConfig, readHostConfig, refuseFaults } from '../../host/config/file.js';
import { type InitConfig, initConfigOf, withWritableFlexVolumeDir } from '../../host/config/init.js';
import { rangeFaults, whyRoomForOneNode } from '../../host/config/ranges.js';
import { requireFit, requireRoot } from '../../host/fitness.js';
import { hasReadOnlyUsr, planInstall } from '../../host/install.js';
import { keepalivedSteps } from '../../host/keepalived.js';
import {
  ADMIN_KUBECONFIG,
  hasKubeadmFiles,
  kubeadmSteps,
  KUBELET_KUBECONFIG,
  requireFreeHost,
} from '../../host/kubeadm.js';
import { certifiedNodeName } from '../../host/kubelet-identity.js';
import type { Machine } from '../../host/machine.js';
import { expectingFlannel, kernelSteps } from '../../host/network.js';
import { HOST_STATE, type HostRecord, HostRecorder, readHostRecord } from '../../host/record.js';
import type { Step, StepSummary } from '../../host/steps.js';
import { minorOf, requireConvertible } from '../../host/versions.js';
import type { KubeClient } from '../../kube/client.js';
import { describeRef, refOf } from '../../kube/paths.js';
import type { RunResult } from '../../results.js';
import { shellLine } from '../../text.js';
import { convert } from '../convert/index.js';
import { changingHost, type HostContext, KUBEADM_ONLY, performSteps, summaryOf, waitForNode } from '../host-command.js';
import type { InitOptions } from './options.js';
import { createMissing, flannelManifests, tellKubeProxyItsNode } from './pod-network.js';

const TOKEN_LIFE_MS = 24 * 3_600_000;

/** `-o json` prints this as it is. */
export interface InitResult {
  node: string;
  /** False where an earlier init had made the cluster. */
  isNew: boolean;
  steps: StepSummary[];
  /** The pod network's objects. */
  objects: string[];
  kubeconfig: string;
  conversion?: RunResult;
  joinCommand?: string;
}

export async function init(context: HostContext, options: InitOptions): Promise<InitResult> {
  const { machine, warn, noEffect } = context;
  const file = await readHostConfig(options.file);
  const config = initConfigOf(file, options, machine);
  const identity = {
    command: 'init',
    nodeName: config.nodeName,
    cluster: config.podRanges.map(({ text }) => text).join(),
  } as const;
  if (!options.dryRun) requireRoot(machine);
  const record = machine.isRoot ? await readHostRecord() : undefined;
  if (machine.isRoot) requireFreeHost(identity, record, await certifiedNodeName(KUBELET_KUBECONFIG));
  requireSpareAddress(config, machine, record);
  if (!options.dryRun) (await requireFit(machine, config)).forEach(warn);

  const isNew = !(record?.isMember && hasKubeadmFiles());
  if (!isNew) {
    warn('This host is a control plane already, so kubeadm is not run again, and its configuration stays as it was.');
    noEffect(['kubernetes-version', ...KUBEADM_ONLY], 'kubeadm is not run');
  }
  if (options.cni === 'none') noEffect(['flannel-registry'], '--cni is none');
  if (options.cni === 'none' && !options.conversion)
    noEffect(['wait-ready-timeout'], 'with no pod network and no --convert, there is nothing to wait for');
  // kubeadm writes admin.conf only after its preflight, so what the preflight finds now is left from our own attempt.
  const isRetry = record !== undefined && existsSync(ADMIN_KUBECONFIG);
  const steps = isNew ? await planSteps(context, options, { file, config, isRetry }) : [];
  const flannel = options.cni === 'flannel' ? flannelManifests(config.podRanges, options.flannelRegistry) : [];
  const result = {
    node: config.nodeName,
    isNew,
    steps: steps.map(summaryOf),
    objects: flannel.map(refOf).map(describeRef),
    kubeconfig: ADMIN_KUBECONFIG,
  };
  if (options.dryRun) return result;

  return changingHost(async () => {
    const recorder = new HostRecorder(identity, record);
    await recorder.save({ isMember: !isNew, criSocket: config.criSocket ?? record?.criSocket });
    if (flannel.length > 0) await expectingFlannel(machine, recorder);
    await performSteps(context, recorder, steps);

    const asAdmin = { ...context, kubeconfig: ADMIN_KUBECONFIG, context: undefined, confirm: undefined };
    const { client, close } = await connect(asAdmin);
    try {
      context.emit({ type: 'step', message: 'Setting up the pod network' });
      await tellKubeProxyItsNode(client);
      const kept = await createMissing(client, flannel);
      if (kept.some(({ kind }) => kind === 'DaemonSet'))
        noEffect(['flannel-registry'], 'flannel is installed already, and stays as it is');
      if (flannel.length > 0 || options.conversion)
        await waitForNode(client, config.nodeName, options.readyTimeoutMs, context);
      const conversion = options.conversion && (await installOpenYurt(asAdmin, options.conversion, config.nodeName));
      return { ...result, conversion, joinCommand: await joinCommand(client, conversion !== undefined) };
    } finally {
      close();
    }
  });
}

/** Refuses a virtual IP that is this host's own address: keepalived removes it on stopping, cutting the host off. */
function requireSpareAddress(
  { vip }: InitConfig,
  { addresses, isRoot }: Machine,
  record: HostRecord | undefined,
): void {
  const mayBeOurs = isRoot ? record?.added.some(({ name }) => name.includes('keepalived')) : existsSync(HOST_STATE);
  if (!vip || mayBeOurs || !Object.values(addresses()).flat().includes(vip.ip)) return;
  throw new Refusal(
    'Config',
    `vipConfiguration.ip is ${vip.ip}, an address of this host`,
    'Give one that no host has.',
  );
}

async function planSteps(
  { machine, signal, warn }: HostContext,
  options: InitOptions,
  { file, config, isRetry }: { file: HostConfig; config: InitConfig; isRetry: boolean },
): Promise<Step[]> {
  const { version, kubeletVersion, steps, lacks } = await planInstall(
    machine,
    config.kubernetesVersion,
    options.artifacts,
  );
  const versions = { kubeadm: version, kubelet: kubeletVersion, cluster: config.kubernetesVersion ?? version };
  // Given no version, kubeadm would ask the internet for one.
  const given = { ...config.documents.ClusterConfiguration, kubernetesVersion: versions.cluster };
  const ClusterConfiguration = hasReadOnlyUsr() ? withWritableFlexVolumeDir(given) : given;
  refuseFaults(file, rangeFaults(ClusterConfiguration, minorOf(version)));
  if (options.conversion) requireConvertible(versions.cluster, options.conversion.settings);
  const cramped = whyRoomForOneNode(ClusterConfiguration);
  if (cramped) warn(cramped);
  return [
    ...kernelSteps(config.podRanges.some(({ family }) => family === 'ipv6')),
    ...steps,
    ...(config.vip ? keepalivedSteps(machine, config.vip, signal) : []),
    ...kubeadmSteps({
      ...options,
      verb: 'init',
      documents: { ...config.documents, ClusterConfiguration },
      versions,
      isRetry,
      warn,
      lacks: (program) => !options.dryRun && lacks(program),
    }),
  ];
}

async function installOpenYurt(context: HostContext, options: ConvertOptions, node: string): Promise<RunResult> {
  const { result, cause } = await convert(context, {
    ...options,
    cloudNodes: [node],
    edgeNodes: [],
    awaitsNodes: true,
  });
  if (!result.error) return result;
  // The hint was written for convert.
  const asConvert = shellLine('yurtctl', 'convert', '--kubeconfig', ADMIN_KUBECONFIG, '--cloud-nodes', node);
  const aside = result.error.hint.includes(' --') ? ` A flag that init lacks goes to \`${asConvert}\`.` : '';
  throw new YurtctlError(
    result.error.code,
    `The cluster is up, but OpenYurt is not: ${result.error.message}`,
    result.error.hint + aside,
    { cause },
  );
}

async function joinCommand(client: KubeClient, isConverted: boolean): Promise<string> {
  const { server, authorities } = await readPublicInfo(client);
  let token = await findJoinToken(client);
  if (token === undefined) {
    const spec = {
      ttlMs: TOKEN_LIFE_MS,
      usages: TOKEN_USAGES,
      groups: [GROUP],
      description: 'Printed by yurtctl init.',
    };
    await storeToken(client, (token = randomToken()), spec);
  }
  return joinCommandFor({ server, authorities }, token, isConverted);
}
