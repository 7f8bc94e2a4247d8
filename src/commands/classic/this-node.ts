import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import type { Io } from '../../cli/io.js';

const DROP_INS = ['/etc', '/usr/lib'].map((root) => `${root}/systemd/system/kubelet.service.d/10-kubeadm.conf`);

/** The node that `edgenode` means with no -e: $NODE_NAME, the kubelet's --hostname-override, or the host's name. */
export function thisNodeName(env: Io['env'], dropInPath: string | undefined): string {
  if (env.NODE_NAME) return env.NODE_NAME;
  const named = dropInPath || env.KUBELET_SVC;
  const dropIn = (named ? [named] : DROP_INS).map(settingsIn).find(Boolean) ?? '';
  const environment = [...dropIn.matchAll(/^EnvironmentFile=-?(.+)$/gm)].map(([, path = '']) =>
    settingsIn(path.trim()),
  );
  const overrides = [...[dropIn, ...environment].join('\n').matchAll(/--hostname-override[= ]["']?([\w.-]+)/g)];
  // The kubelet takes the last, and lowers its case.
  return (overrides.at(-1)?.[1] ?? hostname()).toLowerCase();
}

function settingsIn(path: string): string {
  try {
    return readFileSync(path, 'utf8').replace(/^\s*[#;].*$/gm, '');
  } catch {
    return '';
  }
}
