import type { Metadata } from '../../kube/types.js';
import type { AskHub } from '../hub/client.js';
import { type HubCache, keyOfKubelet, parseKey } from './files.js';
import { PodReferences, READ_BY_NAME } from './prune.js';
import type { Spares } from './spares.js';

const metadataOnly = (kind: string): { accept: string } => ({
  accept: `application/json;as=${kind};v=v1;g=meta.k8s.io,application/json`,
});

type Stored = { metadata?: Metadata } | undefined;

type Live = { version: string } | 'gone' | 'forbidden' | 'offline';

const liveOf = (object: Stored): Live => (object ? { version: object.metadata?.resourceVersion ?? '' } : 'gone');

/** `settled` needs no more checks. `fetched` has the version that the hub fetched, which may not be on disk yet. */
export type Verdict = 'offline' | 'settled' | { fetched: string };

/** Compares the cache with the API server. The hub does the writing, so that its filters apply. */
export class Verifier {
  constructor(
    private readonly cache: HubCache,
    private readonly spares: Spares,
    private readonly ask: AskHub,
  ) {}

  /** The keys of the pods that differ, or that only one side has. Returns undefined offline. */
  async differingPods(): Promise<string[] | undefined> {
    const items = await this.listPods('/api/v1/pods?resourceVersion=0&fieldSelector=');
    if (!items) return undefined;
    const live = new Map(
      items.map(({ metadata }) => [
        keyOfKubelet('pods', `${metadata.namespace ?? ''}/${metadata.name}`),
        metadata.resourceVersion,
      ]),
    );
    const keys = new Set([...live.keys(), ...this.cache.keysOf('pods')]);
    return [...keys].filter((key) => live.get(key) !== this.versionOf(key));
  }

  async verify(key: string): Promise<Verdict> {
    const parts = parseKey(key);
    if (!parts) return 'settled';
    const { client, resource, collection, name } = parts;
    const cached = this.versionOf(key);
    // No pod uses the object, so the node may no longer read it, and it will be pruned.
    if (READ_BY_NAME.includes(resource) && new PodReferences(this.cache).isUnused(key)) {
      if (cached === undefined) await this.spares.restore(key);
      return 'settled';
    }
    const path = `${collection}/${name}`;
    const live = await (resource === 'pods' ? this.findPod(collection, name) : this.find(path));
    if (live === 'offline') return live;
    if (live === 'gone') this.spares.drop(key);
    // A 403 proves nothing: an API server that has just started refuses a node even its pods' Secrets.
    if (live === 'forbidden' && cached === undefined) {
      if (READ_BY_NAME.includes(resource)) await this.spares.restore(key);
      else this.spares.drop(key);
    }
    if (typeof live === 'string' || live.version === cached) return 'settled';

    // The hub never overwrites a higher version, as a cluster that was restored from a backup leaves.
    if (Number(cached) > Number(live.version)) this.spares.setAside(key);
    if (resource === 'leases') return 'settled';
    // The hub answers the kubelet's GET of a Node from memory, so a Node is fetched by a list.
    const fresh = resource === 'nodes' ? `${collection}?fieldSelector=metadata.name%3D${name}` : path;
    const answer = await this.ask({ path: fresh, headers: { 'user-agent': `${client}/yurtctl-agent` } });
    return answer.isFromCloud ? { fetched: live.version } : 'offline';
  }

  private async find(path: string): Promise<Live> {
    const { isFromCloud, status, body } = await this.ask({ path, headers: metadataOnly('PartialObjectMetadata') });
    if (isFromCloud && status === 200) return liveOf(JSON.parse(body.toString()) as Stored);
    return !isFromCloud ? 'offline' : status === 404 ? 'gone' : status === 403 ? 'forbidden' : 'offline';
  }

  /** Finds the pod by a list, since a node's GET of a deleted pod gets a 403. */
  private async findPod(collection: string, name: string): Promise<Live> {
    const items = await this.listPods(`${collection}?fieldSelector=metadata.name%3D${name},`);
    return items ? liveOf(items[0]) : 'offline';
  }

  /** `start` is a URL that ends where one more field selector can be appended. */
  private async listPods(start: string): Promise<{ metadata: Metadata }[] | undefined> {
    const path = `${start}spec.nodeName%3D${this.cache.nodeName}`;
    const { isFromCloud, status, body } = await this.ask({ path, headers: metadataOnly('PartialObjectMetadataList') });
    if (!isFromCloud || status !== 200) return undefined;
    return (JSON.parse(body.toString()) as { items: { metadata: Metadata }[] | null }).items ?? [];
  }

  private versionOf(key: string): string | undefined {
    return (this.cache.object(key) as Stored)?.metadata?.resourceVersion;
  }
}
