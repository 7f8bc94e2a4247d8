import { edgeRecordOf } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { JoinConfig } from '../../host/config/join.js';
import { offeredHub } from '../../host/images/hub.js';
import { shellLine } from '../../text.js';
import { type HostContext, KUBEADM_ONLY } from '../host-command.js';
import type { JoinOptions } from './options.js';

interface Progress {
  isNew: boolean;
  /** The node is already what was asked for. */
  isDone?: boolean;
  node?: NodeInfo;
}

/** Warns about each flag that this run will not act on, and names the command that would. */
export function warnOfIdleFlags(
  { noEffect }: Pick<HostContext, 'noEffect'>,
  { role, settings, artifacts }: JoinOptions,
  { nodeName, caCertHashes, labels }: JoinConfig,
  { isNew, isDone, node }: Progress,
): void {
  const byAdministrator = (...words: string[]): string => `an administrator can run \`${shellLine(...words)}\``;
  const convert = (...flags: string[]): string =>
    byAdministrator('yurtctl', 'convert', '--edge-nodes', nodeName, ...flags);

  if (caCertHashes.length > 0)
    noEffect(['discovery-token-unsafe-skip-ca-verification'], 'a hash is given, and is always checked');
  if (!isNew) {
    noEffect(KUBEADM_ONLY, 'kubeadm is not run');
    const lacking = Object.entries(labels).filter(([key, value]) => node?.labels[key] !== value);
    const label = ['kubectl', 'label', '--overwrite', 'node', nodeName, ...lacking.map((pair) => pair.join('='))];
    if (node && lacking.length > 0)
      noEffect(['node-labels'], `a kubelet sets them only when it registers; ${byAdministrator(...label)}`);
  }

  const [pool, image] = [settings.nodePool, settings.images?.yurthub];
  if (role === 'cloud') {
    noEffect(['yurthub-image'], 'a cloud node has no hub');
  } else if (isDone && node) {
    const record = edgeRecordOf(node);
    if (pool && pool !== record?.pool)
      noEffect(['node-pool'], `join does not move an edge node; ${convert('--node-pool', pool)}`);
    if (image && image !== record?.image)
      noEffect(['yurthub-image'], `join does not replace a hub; ${convert('--yurthub-image', image)}`);
  } else if (offeredHub(artifacts)) {
    noEffect(['yurthub-image'], 'the hub is taken from --artifacts');
  }
}
