import { dump, load, YAML11_SCHEMA } from 'js-yaml';
import * as v from 'valibot';
import type { KubeReader } from '../kube/client.js';
import { objectPath } from '../kube/paths.js';
import type { DaemonSet } from '../kube/types.js';
import { NAMESPACE } from '../releases/keys.js';

// kube-proxy ignores its flags when it has a configuration file, so its feature gates are in this ConfigMap.
export const PROXY_CONFIG = { apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE, name: 'kube-proxy' };
export const PROXY_CONFIG_KEY = 'config.conf';
export const FIRST_MINOR_THAT_STREAMS = 35;

const GATE = 'WatchListClient';
const proxyConfig = v.looseObject({ featureGates: v.nullish(v.record(v.string(), v.boolean())) });

function parse(text: string): v.InferOutput<typeof proxyConfig> | undefined {
  try {
    // YAML 1.1, as Kubernetes reads it, where `yes` is true.
    return v.parse(proxyConfig, load(text, { schema: YAML11_SCHEMA }));
  } catch {
    return undefined;
  }
}

export function gateIn(text: string): boolean | undefined {
  return parse(text)?.featureGates?.[GATE];
}

/** Restores the WatchListClient gate: byte for byte, unless someone has edited the text since. Their edit stays. */
export function restoredConfig(text: string, before: string): string {
  if (text === withGate(before, false)) return before;
  return gateIn(text) === false ? withGate(text, gateIn(before)) : text;
}

/** Sets the gate, or removes it if `value` is undefined. Text that does not parse is returned as it is. */
function withGate(text: string, value: boolean | undefined): string {
  const config = parse(text);
  if (!config || gateIn(text) === value) return text;
  const others = Object.entries(config.featureGates ?? {}).filter(([name]) => name !== GATE);
  const gates = value === undefined ? others : [...others, [GATE, value] as const];
  const featureGates = gates.length > 0 ? Object.fromEntries(gates) : undefined;
  return dump(JSON.parse(JSON.stringify({ ...config, featureGates })), { lineWidth: -1 });
}

/**
 * Returns kube-proxy's minor version by its image tag, or undefined if there is no kube-proxy or the tag does not say.
 */
export async function readProxyMinor(reader: KubeReader): Promise<number | undefined> {
  const found = await reader.find<DaemonSet>(objectPath({ ...PROXY_CONFIG, apiVersion: 'apps/v1', kind: 'DaemonSet' }));
  const minor = /:v?1\.(\d+)\.[^/]*$/.exec(found?.spec?.template.spec?.containers[0]?.image ?? '')?.[1];
  return minor === undefined ? undefined : Number(minor);
}
