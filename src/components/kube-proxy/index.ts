import { type Check, type Finding, onNodes } from '../../checks/check.js';
import { objectPath } from '../../kube/paths.js';
import type { ConfigMap } from '../../kube/types.js';
import { component, type Inspection } from '../component.js';
import { lackOf } from '../site-features.js';
import {
  FIRST_MINOR_THAT_STREAMS,
  FIRST_MINOR_WITH_GATE,
  gateIn,
  PROXY_CONFIG,
  PROXY_CONFIG_KEY,
  readProxyMinor,
  withGate,
} from './gate.js';

const startCheck: Check<Inspection> = {
  name: 'offline-start',
  title: 'the kubelet and kube-proxy would start offline, after an upgrade too',
  problem: 'the kubelet or kube-proxy may not start offline',
  async test(input) {
    const { edgeNodes } = input;
    const streaming = edgeNodes.filter(({ kubeletMinor }) => kubeletMinor >= FIRST_MINOR_THAT_STREAMS);
    const older = edgeNodes.filter(({ kubeletMinor }) => kubeletMinor < FIRST_MINOR_THAT_STREAMS);
    const harm = 'the streaming watch keeps every pod from starting after an offline reboot';
    return [
      ...lackOf({ ...input, edgeNodes: streaming }, 'offlineStart', { harm }),
      ...lackOf({ ...input, edgeNodes: older }, 'offlineStart', {
        harm: `from Kubernetes 1.${FIRST_MINOR_THAT_STREAMS}, ${harm}`,
        severity: 'warning',
      }),
      await streamingProxy(input),
    ];
  },
};

async function streamingProxy({
  reader,
  edgeNodes,
  settings,
  serverMinor,
  mend,
}: Inspection): Promise<Finding | undefined> {
  const [minor, config] = await Promise.all([readProxyMinor(reader), reader.find<ConfigMap>(objectPath(PROXY_CONFIG))]);
  const text = config?.data?.[PROXY_CONFIG_KEY];
  if (text === undefined || !(gateIn(text) ?? (minor ?? serverMinor) >= FIRST_MINOR_THAT_STREAMS)) return undefined;
  const byHand = 'Set featureGates.WatchListClient to false in ConfigMap kube-system/kube-proxy.';
  return onNodes(edgeNodes, {
    severity: 'error',
    message: 'kube-proxy has the streaming watch on, so no Service answers after an offline reboot of',
    ...(minor === undefined || withGate(text, false) === text
      ? { remedy: byHand }
      : { remedy: 'Turn it off:', command: settings.offlineStart ? mend() : 'yurtctl convert --offline-start' }),
  });
}

/** The hub cannot answer a streaming watch from its cache. The servant turns off the kubelet's. */
export const kubeProxy = component({
  rank: 25,
  isWanted: (settings) => settings.offlineStart,
  render: () => [],
  edit: {
    ref: PROXY_CONFIG,
    key: PROXY_CONFIG_KEY,
    purpose: 'its streaming watch is turned off',
    applies: async (reader) => ((await readProxyMinor(reader)) ?? 0) >= FIRST_MINOR_WITH_GATE,
    make: (text) => withGate(text, false),
    undo: (text, prior) => (gateIn(text) === false ? withGate(text, gateIn(prior)) : text),
  },
  checks: { Offline: [startCheck] },
});
