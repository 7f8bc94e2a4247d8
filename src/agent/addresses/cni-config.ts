import { namesIn } from '../processes.js';
import { readText } from '../system.js';

/** The file name, without its extension, of the agent's copy of the CNI configuration. */
export const OWN_CONFIG = '00-00-yurtctl';

export interface CniConfig {
  name: string;
  text: string;
}

/** Returns the CNI configuration that the runtime would choose without the agent's copy: the first by name. */
export function findCniConfig(confDir: string): CniConfig | undefined {
  for (const name of namesIn(confDir)) {
    const text =
      /\.(conf|conflist|json)$/.test(name) && !name.startsWith(`${OWN_CONFIG}.`) && readText(`${confDir}/${name}`);
    if (text) return { name, text };
  }
  return undefined;
}

/** Returns every `type` in a CNI configuration: of plugins, delegates and IPAMs, at any depth. */
export function pluginTypes(text: string): string[] {
  return [...text.matchAll(/"type"\s*:\s*"([\w-]+)"/g)].map(([, type = '']) => type);
}

export function whyNotHookable({ name, text }: CniConfig): string | undefined {
  const types = pluginTypes(text);
  const has = (pattern: RegExp): boolean => types.some((type) => pattern.test(type));
  if (has(/(istio|linkerd|kuma)-cni/)) return "the installer of a service mesh edits the CNI's first file";
  if (has(/multus|(?<!^calico)-ipam$|^(whereabouts|dhcp|static)$/) || !has(/^(flannel|host-local|calico-ipam)$/))
    return `the addresses of ${name} do not come from host-local or calico-ipam`;
  return name < `${OWN_CONFIG}.` ? `no name sorts before that of ${name}` : undefined;
}

/** Returns the plugins that may call the IPAM. flannel's configuration names its delegate too, in any order. */
export function mainPlugins(text: string): string[] {
  const types = pluginTypes(text);
  return types.includes('flannel')
    ? ['flannel']
    : types.filter((type) => !['host-local', 'calico-ipam'].includes(type));
}

export function withWrapper(text: string, type: string): string {
  return text.replace(new RegExp(`("type"\\s*:\\s*")${type}"`, 'g'), `$1yurtctl-${type}"`);
}
