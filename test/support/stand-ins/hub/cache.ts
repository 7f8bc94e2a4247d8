import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Json } from '../../control-plane/api.js';
import { isPoolScoped, type Target } from './request.js';

const BUILT_IN_AGENTS = [
  'kubelet',
  'kube-proxy',
  'flanneld',
  'coredns',
  'raven-agent-ds',
  'yurttunnel-agent',
  'yurthub',
];
const NEVER_CACHED = ['certificatesigningrequests', 'subjectaccessreviews'];
const CACHED_PATHS = ['/version', '/apis/discovery.k8s.io/v1'];

export type Key = Pick<Target, 'agent' | 'group' | 'version' | 'resource' | 'namespace' | 'name'>;

/** One JSON file an object, at AGENT/RESOURCE.VERSION.GROUP/[NAMESPACE/]NAME. Each agent sees only its own. */
export class DiskCache {
  /** From `cache_agents` in the hub's ConfigMap. */
  extraAgents: string[] = [];
  private readonly selectors = new Map<string, string>();

  constructor(private readonly root: string) {
    mkdirSync(join(root, '_internal'), { recursive: true });
  }

  covers(target: Target): boolean {
    const { agent, verb, resource, subresource, name, query } = target;
    if (!resource) return verb === 'get' && CACHED_PATHS.includes(target.path);
    if (target.reshaped || verb === 'delete' || NEVER_CACHED.includes(resource)) return false;
    if (subresource && subresource !== 'status') return false;
    if (isPoolScoped(target)) return true;
    if (![...BUILT_IN_AGENTS, ...this.extraAgents].some((known) => known === agent || known === '*')) return false;
    if (verb !== 'list' || name) return true;
    // A second selector on one collection would overwrite the first one's items.
    const selector = `${query.get('labelSelector')} ${query.get('fieldSelector')}`;
    if (!this.selectors.has(this.pathOf(target))) this.selectors.set(this.pathOf(target), selector);
    return this.selectors.get(this.pathOf(target)) === selector;
  }

  get(key: Key): Json {
    return this.read(this.pathOf(key));
  }

  put(key: Key, object: Json): void {
    if (!object.metadata?.name) return;
    const path = this.pathOf(keyOf(key, object));
    if (versionOf(object) >= versionOf(this.read(path))) this.write(path, object);
  }

  remove(key: Key, object: Json): void {
    rmSync(this.pathOf(keyOf(key, object)), { force: true });
  }

  /** Keeps the reply to any request but a watch. */
  record(target: Target, body: Json): void {
    if (!target.resource) return this.write(this.internalPath(target.path), body);
    if (target.verb !== 'list') return this.put(target, body);

    const { apiVersion, kind, items } = body;
    this.write(this.internalPath(folderOf(target)), { apiVersion, kind });
    if (!target.query.get('continue')) {
      const kept = new Set(items.map((item: Json) => this.pathOf(keyOf(target, item))));
      for (const file of filesAt(this.pathOf(target))) if (!kept.has(file)) rmSync(file);
    }
    if (!target.name) mkdirSync(this.pathOf(target), { recursive: true });
    for (const item of items) this.put(target, { apiVersion, kind: kind.replace(/List$/, ''), ...item });
  }

  /** Undefined if the cache holds no answer. Selectors other than a name are ignored. */
  answer(target: Target): Json {
    if (!target.resource) return this.read(this.internalPath(target.path));
    if (target.verb !== 'list') return this.get(target);

    const type = this.read(this.internalPath(folderOf(target)));
    if (!type || (!target.name && !existsSync(this.pathOf(target)))) return undefined;
    const items = filesAt(this.pathOf(target)).map((file) => this.read(file));
    // An empty list would make the kubelet kill every pod.
    if (items.length === 0 && target.agent === 'kubelet' && target.resource === 'pods') return undefined;
    return { ...type, metadata: { resourceVersion: String(Math.max(0, ...items.map(versionOf))) }, items };
  }

  private pathOf(key: Key): string {
    return join(this.root, ...[key.agent || 'unknown', folderOf(key), key.namespace, key.name].map(asFileName));
  }

  private internalPath(name: string): string {
    return join(this.root, '_internal', asFileName(name));
  }

  private read(path: string): Json {
    return statSync(path, { throwIfNoEntry: false })?.isFile() ? JSON.parse(readFileSync(path, 'utf8')) : undefined;
  }

  private write(path: string, body: Json): void {
    const draft = this.internalPath('draft');
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(draft, JSON.stringify(body), { mode: 0o600 });
    renameSync(draft, path);
  }
}

const asFileName = (part: string) => part.replace(/\/|^\.(?=\.?$)/g, '_');

const folderOf = ({ resource, version, group }: Key) => `${resource}.${version}.${group || 'core'}`;

const keyOf = (key: Key, { metadata }: Json): Key => ({
  ...key,
  namespace: metadata.namespace ?? '',
  name: metadata.name,
});

const versionOf = (object: Json) => Number(object?.metadata.resourceVersion ?? 0);

function filesAt(path: string): string[] {
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found) return [];
  return found.isFile() ? [path] : readdirSync(path).flatMap((entry) => filesAt(join(path, entry)));
}
