import type { Metadata } from '../../kube/types.js';
import type { AskHub } from '../hub/client.js';
import { type HubCache, keyOfKubelet, parseKey } from './files.js';
import type { Spares } from './spares.js';

const metadataOnly = (kind: string): { accept: string } => ({
  accept: `application/json;as=${kind};v=v1;g=meta.k8s.io,application/json`,
});

type Stored = { metadata?: Metadata } | undefined;

/** `fetched` has the object's version, and is not yet known to have reached the disk. */
export type Verdict = 'offline' | 'settled' | { fetched: string };

/** Holds the cache against the API server. The hub does the writing, so that its filters apply. */
export class Verifier {
  constructor(
    private readonly cache: HubCache,
    private readonly spares: Spares,
    private readonly ask: AskHub,
  ) {}

  /** The keys of the pods that differ, or that only one side has. Nothing offline. */
  async differingPods(): Promise<string[] | undefined> {
    const path = `/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName%3D${this.cache.nodeName}`;
    const { isFromCloud, status, body } = await this.ask({ path, headers: metadataOnly('PartialObjectMetadataList') });
    if (!isFromCloud || status !== 200) return undefined;
    const { items } = JSON.parse(body.toString()) as { items: { metadata: Metadata }[] | null };
    const live = new Map(
      (items ?? []).map(({ metadata }) => [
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
    const path = `${collection}/${name}`;
    const { isFromCloud, status, body } = await this.ask({ path, headers: metadataOnly('PartialObjectMetadata') });
    if (!isFromCloud || ![200, 403, 404].includes(status)) return 'offline';
    // A 403 proves nothing: an API server that has just started refuses a node even its pods' Secrets.
    if (status === 403 && cached === undefined) await this.spares.restore(key);
    if (status === 404) this.spares.drop(key);
    const live = status === 200 ? (JSON.parse(body.toString()) as Stored)?.metadata?.resourceVersion : cached;
    if (live === undefined || live === cached) return 'settled';

    // The hub never overwrites a higher version, as a cluster that was restored from a backup leaves.
    if (Number(cached) > Number(live)) this.spares.setAside(key);
    if (resource === 'leases') return 'settled';
    // It answers the kubelet's GET of a Node from its memory.
    const fresh = resource === 'nodes' ? `${collection}?fieldSelector=metadata.name%3D${name}` : path;
    const answer = await this.ask({ path: fresh, headers: { 'user-agent': `${client}/yurtctl-agent` } });
    return answer.isFromCloud ? { fetched: live } : 'offline';
  }

  private versionOf(key: string): string | undefined {
    return (this.cache.object(key) as Stored)?.metadata?.resourceVersion;
  }
}
