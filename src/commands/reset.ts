import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Command } from '../cli/command.js';
import {
  patchNodeAndDropConditions,
  patchNodeStatus,
  priorOf,
  restorePatch,
  slimNode,
  withRecord,
} from '../cluster/nodes/nodes.js';
import { connect } from '../engine/connect.js';
import { messageOf, Refusal } from '../errors.js';
import { toggle, value, type Values } from '../flags/flag.js';
import { FOLDER } from '../flags/forms.js';
import { keysLeftBy } from '../host/certificates.js';
import { requireRoot } from '../host/fitness.js';
import { hasKubeadmFiles, KUBEADM_CONFIG, kubeadmFlags, KUBELET_KUBECONFIG, runKubeadm } from '../host/kubeadm.js';
import { certifiedNodeName } from '../host/kubelet-identity.js';
import { hasOwnHub, revertThisHost } from '../host/local-servant.js';
import { locate, mustRun } from '../host/machine.js';
import { type Addition, HOST_STATE, readHostRecord, removeAdded } from '../host/record.js';
import { nodePath } from '../kube/paths.js';
import type { Node } from '../kube/types.js';
import { count, shellLine } from '../text.js';
import { changingHost, type HostContext, KUBEADM_ONLY, onThisHost, RUNTIME_FLAGS } from './host-command.js';

const RELEASE_TIMEOUT_MS = 5000;

const FLAGS = {
  force: toggle('force', 'Do not ask', { alias: 'f' }),
  certDir: value('cert-dir', "kubeadm's folder of certificates", FOLDER, { shownDefault: '/etc/kubernetes/pki' }),
  ...RUNTIME_FLAGS,
};

export const resetCommand: Command = {
  name: 'reset',
  summary: 'Take this host out of its cluster, and remove what init or join installed',
  groups: { Options: FLAGS },
  examples: [['--force', 'Without being asked']],
  run: (call) =>
    onThisHost(call, async (context) => {
      const result = await reset(context, call.args.readAll(FLAGS));
      return { document: result, lines: resetLines(result) };
    }),
};

/** `-o json` prints this as it is. */
interface ResetResult {
  /** The Node's name. Undefined if the host never joined, since a Node of that name is then another host's. */
  node?: string;
  hubRemoved: boolean;
  kubeadmReset: boolean;
  removed: Addition[];
}

async function reset(context: HostContext, options: Values<typeof FLAGS>): Promise<ResetResult> {
  const { machine, emit, warn, noEffect, confirm } = context;
  requireRoot(machine);
  const record = await readHostRecord();
  const isNode = hasKubeadmFiles();
  const node = (await certifiedNodeName(KUBELET_KUBECONFIG)) ?? (record?.isMember ? record.nodeName : undefined);
  const leaving = record?.command === 'join' && isNode ? node : undefined;
  if (!isNode)
    noEffect(['cert-dir', 'cri-socket', ...KUBEADM_ONLY], "this host has none of kubeadm's files, so that is not run");
  if (!leaving) noEffect(['request-timeout'], 'only a node that join added tells its cluster');
  if (!record && !isNode && !hasOwnHub()) return { hubRemoved: false, kubeadmReset: false, removed: [] };
  if (isNode && !locate(machine, 'kubeadm'))
    throw new Refusal('HostUnfit', 'This host has no kubeadm on its PATH', 'Install it, then run reset again.');
  const loss = existsSync('/etc/kubernetes/manifests/etcd.yaml')
    ? "its pods, and this control plane's copy of the cluster's data"
    : 'its pods';
  if (!options.force && !(await confirm?.(`Take ${machine.hostname} out of its cluster? That destroys ${loss}.`))) {
    throw new Refusal('Declined', 'Not confirmed, so nothing was changed', 'Answer y on a terminal, or pass --force.');
  }

  return changingHost(async () => {
    emit({ type: 'step', message: 'Resetting the host' });
    const hubRemoved = await revertThisHost(machine);
    if (leaving) {
      await releaseNode(context, leaving).catch((error: unknown) =>
        warn(`The cluster was not told: ${messageOf(error)}`),
      );
    }
    context.signal.throwIfAborted();
    const flags = Object.entries({
      'cri-socket': options.criSocket ?? record?.criSocket,
      'cert-dir': options.certDir,
    }).flatMap(([name, value]) => (value ? [`--${name}=${value}`] : []));
    if (isNode) await runKubeadm(machine, ['kubeadm', 'reset', '--force', ...flags, ...kubeadmFlags(options)], warn);

    const removed = (record?.added ?? []).filter(
      ({ kind, name }) => kind === 'unit' || existsSync(kind === 'link' ? `/sys/class/net/${name}` : name),
    );
    for (const { kind, name } of removed) {
      // A unit whose file an interrupted reset has removed cannot be disabled again.
      if (kind === 'unit') await machine.run(['systemctl', 'disable', '--now', name]);
      if (kind === 'link') await mustRun(machine, ['ip', 'link', 'delete', 'dev', name]);
    }
    await removeAdded(record?.added ?? []);
    const keys = await keysLeftBy(KUBEADM_CONFIG).catch(() => []);
    if (keys.length > 0)
      warn(
        `certificatesDir has keys that init is not known to have made. If they are not wanted: ${shellLine('rm', ...keys)}`,
      );
    await mustRun(machine, ['systemctl', 'daemon-reload']);
    await rm(HOST_STATE, { recursive: true, force: true });
    return { node, hubRemoved, kubeadmReset: isNode, removed };
  });
}

/**
 * A kubelet may not delete its Node, so this ends its autonomy, which would keep its pods for ever, and marks it
 * NotReady, since a Ready Node would block a new join.
 */
async function releaseNode(context: HostContext, name: string): Promise<void> {
  await mustRun(context.machine, ['systemctl', 'stop', 'kubelet.service']);
  const { client, close } = await connect({
    ...context,
    kubeconfig: KUBELET_KUBECONFIG,
    context: undefined,
    requestTimeoutMs: context.requestTimeoutMs ?? RELEASE_TIMEOUT_MS,
  });
  try {
    const node = slimNode(await client.get<Node>(nodePath(name)));
    await patchNodeAndDropConditions(client, node, withRecord(undefined, restorePatch(priorOf(node))));
    const conditions = [
      { type: 'Ready', status: 'False', reason: 'HostReset', message: 'yurtctl reset was run on the host' },
    ];
    await patchNodeStatus(client, node, { conditions });
  } finally {
    close();
  }
}

function resetLines({ node, hubRemoved, kubeadmReset, removed }: ResetResult): string[] {
  const done = [
    hubRemoved && 'Removed the hub.',
    kubeadmReset && 'Ran kubeadm reset.',
    removed.length > 0 && `Removed ${count(removed.length, 'item')} that init or join had added.`,
    kubeadmReset &&
      node !== undefined &&
      `Unless this host joins again, remove its Node: ${shellLine('kubectl', 'delete', 'node', node)}`,
  ].filter((line) => line !== false);
  return done.length > 0 ? done : ['This host belongs to no cluster. Nothing to change.'];
}
