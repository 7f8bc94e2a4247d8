import type { Container, Pod } from '../../../kube/types.js';

/** What the pods of one workload on the edge nodes depend on. */
export interface EdgeWorkload {
  namespace: string;
  name: string;
  nodes: Set<string>;
  pullsAlways: boolean;
  /** As NAMESPACE/NAME: what its arguments and environment seem to call. Most are no Service. */
  calls: Set<string>;
}

const NAME = '[a-z][a-z0-9-]*';
const QUALIFIED = new RegExp(String.raw`(?<![\w.-])(${NAME})\.([a-z0-9-]+)(?:\.svc\b|(?![\w.-]))`, 'g');
const BARE = new RegExp(String.raw`(?<=://|@)${NAME}(?![\w.@-])|(?<![\w./-])${NAME}(?=:\d+\b)`, 'g');
const CREDENTIALS = /(?<=:\/\/)[^/\s]*@/g;
const NAMES_A_HOST = /HOST|ADDR|SERVER|SERVICE|ENDPOINT|URL/;

/** Only what the pod's own spec says. An address in a ConfigMap or in the image is not seen. */
export function callsOf(namespace: string, { command = [], args = [], env = [] }: Container): string[] {
  const text = [...command, ...args, ...env.map(({ value }) => value)].join(' ').replace(CREDENTIALS, '');
  const hosts = env.flatMap(({ name, value = '' }) => (NAMES_A_HOST.test(name) && /^[\w-]+$/.test(value) ? value : []));
  return [
    ...[...text.matchAll(QUALIFIED)].map(([, name = '', space = '']) => `${space}/${name}`),
    ...[...(text.match(BARE) ?? []), ...hosts].map((name) => `${namespace}/${name}`),
  ];
}

/** A fleet has far fewer workloads than pods, so this stays small. */
export function addToWorkloads(workloads: Map<string, EdgeWorkload>, { metadata, spec }: Pod): void {
  const { namespace = '', labels = {} } = metadata;
  const owner = metadata.ownerReferences?.find(({ controller, kind }) => controller && kind !== 'Node')?.name;
  const name = owner?.replace(`-${labels['pod-template-hash'] ?? '/'}`, '') ?? metadata.name;
  const containers = [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])];
  const pullsAlways = containers.some(({ imagePullPolicy }) => imagePullPolicy === 'Always');
  const calls = containers.flatMap((container) => callsOf(namespace, container));
  if (!pullsAlways && calls.length === 0) return;
  const key = [namespace, name, pullsAlways, ...calls].join(' ');
  const workload = workloads.get(key) ?? { namespace, name, nodes: new Set(), pullsAlways, calls: new Set(calls) };
  workloads.set(key, workload);
  workload.nodes.add(spec?.nodeName ?? '');
}
