import {
  FIRST_MINOR_THAT_STREAMS,
  gateIn,
  PROXY_CONFIG,
  PROXY_CONFIG_KEY,
  readProxyMinor,
} from '../../cluster/kube-proxy.js';
import { commandForNodes } from '../../cluster/nodes/repairs.js';
import { type Check, type Finding, findingForNodes } from '../../findings/check.js';
import { objectPath } from '../../kube/paths.js';
import type { ConfigMap } from '../../kube/types.js';
import { predatesAgent } from '../../migrations.js';
import { releaseNamed } from '../../releases/index.js';
import { isProxyBehindAgent } from '../../servant/features.js';
import type { CheckInput } from '../component.js';
import { missingFeatureOf } from '../site-features.js';

export const startCheck: Check<CheckInput> = {
  name: 'offline-start',
  title: 'the kubelet and kube-proxy would start offline, after an upgrade too',
  problem: 'the kubelet or kube-proxy may not start offline',
  async test(input) {
    const { edgeNodes } = input;
    const streaming = edgeNodes.filter(({ kubeletMinor }) => kubeletMinor >= FIRST_MINOR_THAT_STREAMS);
    const older = edgeNodes.filter(({ kubeletMinor }) => kubeletMinor < FIRST_MINOR_THAT_STREAMS);
    const harm = 'the streaming watch keeps every pod from starting after an offline reboot';
    return [
      ...missingFeatureOf({ ...input, edgeNodes: streaming }, 'offlineStart', { harm }),
      ...missingFeatureOf({ ...input, edgeNodes: older }, 'offlineStart', {
        harm: `from Kubernetes 1.${FIRST_MINOR_THAT_STREAMS}, ${harm}`,
        severity: 'warning',
      }),
      ...(await streamingProxy(input)),
    ];
  },
};

/** The hub cannot answer a streaming watch from its cache, so kube-proxy needs a site agent or WatchListClient off. */
async function streamingProxy({
  reader,
  edgeNodes,
  settings,
  serverMinor,
}: CheckInput): Promise<(Finding | undefined)[]> {
  const exposed = edgeNodes.filter(({ record }) => !isProxyBehindAgent(record));
  if (exposed.length === 0) return [];
  const [minor, config] = await Promise.all([readProxyMinor(reader), reader.find<ConfigMap>(objectPath(PROXY_CONFIG))]);
  const text = config?.data?.[PROXY_CONFIG_KEY];
  if (text === undefined || !(gateIn(text) ?? (minor ?? serverMinor) >= FIRST_MINOR_THAT_STREAMS)) return [];
  const finding = {
    severity: 'error',
    message: 'kube-proxy has the streaming watch on, so no Service answers after an offline reboot',
  } as const;
  const isRepairable = ({ record }: (typeof exposed)[number]): boolean =>
    releaseNamed(settings.release).servesSites &&
    (predatesAgent(record) || record.features?.offlineStart === undefined);
  return [
    findingForNodes(
      exposed.filter(isRepairable),
      { ...finding, remedy: 'Have the site agent answer it:' },
      settings.offlineStart ? commandForNodes('convert') : () => 'yurtctl convert --offline-start',
    ),
    findingForNodes(
      exposed.filter((node) => !isRepairable(node)),
      { ...finding, remedy: 'Set featureGates.WatchListClient to false in ConfigMap kube-system/kube-proxy.' },
    ),
  ];
}
