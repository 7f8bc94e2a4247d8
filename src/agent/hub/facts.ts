import * as v from 'valibot';
import { pause } from '../../async.js';
import { TOPOLOGY } from '../../cluster/topology.js';
import { hasStatus } from '../../kube/api-error.js';
import type { KubeReader } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import type { Query } from '../../kube/transport.js';
import type { ConfigMap, Metadata, Node } from '../../kube/types.js';
import type { AgentConfig } from '../config.js';
import { MOST_MEMBERS } from '../endpoints/site.js';
import { isRange } from '../network.js';
import { StateFile } from '../state-file.js';
import { WATCHING } from './informers.js';

const SITE_CONFIG = 'yurtctl-site';
const RETRY_MS = 15_000;

const ranges = v.array(v.pipe(v.string(), v.check(isRange)));
const stored = v.object({
  /** The topology annotation of each Namespace that has it. */
  topologies: v.record(v.string(), v.string()),
  /** The nodes of this node's pool. */
  members: v.array(v.string()),
  ownRanges: ranges,
  podRanges: ranges,
  cloudRanges: ranges,
});

/** The Namespaces' topologies, the pool's members, and the CIDRs of this node, all pods and the cloud. */
export type Facts = v.InferOutput<typeof stored>;

const NO_FACTS: Facts = { topologies: {}, members: [], ownRanges: [], podRanges: [], cloudRanges: [] };

const named = (name: string): Query => ({ fieldSelector: `metadata.name=${name}` });

interface NodePool {
  metadata: Metadata;
  status?: { nodes?: string[] };
}

interface Source<T, S> {
  path: string;
  query: Query;
  slim: (object: T) => S;
  read: (found: Record<string, S>) => Partial<Facts>;
  until?: AbortSignal;
}

/** Watches the cluster for `Facts`. The hub caches none of them for the agent, so they are kept on disk. */
export class ClusterFacts {
  value: Facts;
  private readonly stateFile: StateFile<Facts>;
  private readonly hasSavedFacts: boolean;
  private pool = '';
  private areMembersNeeded = false;
  private poolWatch?: AbortController;

  constructor(
    private readonly reader: KubeReader,
    stateFolder: string,
    private readonly onChange: (changed: Partial<Facts>) => void,
  ) {
    this.stateFile = new StateFile(`${stateFolder}/cluster.json`, stored);
    const remembered = this.stateFile.read();
    this.value = remembered ?? NO_FACTS;
    this.hasSavedFacts = remembered !== undefined;
  }

  /** Without saved facts, waits for a first try at each, or site-only Services would be open meanwhile. */
  async start({
    nodeName,
    pool,
    hubNamespace,
  }: Pick<AgentConfig, 'nodeName' | 'pool' | 'hubNamespace'>): Promise<void> {
    this.pool = pool;
    const rangesIn = (text = ''): string[] => text.split(' ').filter(isRange);
    if (!pool) this.update({ members: [] });
    const asked = Promise.all([
      this.follow({
        path: '/api/v1/namespaces',
        query: {},
        slim: ({ metadata }) => metadata.annotations?.[TOPOLOGY] ?? '',
        read: (found) => ({ topologies: Object.fromEntries(Object.entries(found).filter(([, topology]) => topology)) }),
      }),
      this.keepPoolWatch(),
      this.follow({
        path: `/api/v1/namespaces/${hubNamespace}/configmaps`,
        query: named(SITE_CONFIG),
        slim: ({ data }: ConfigMap) => (data?.format === '1' ? data : undefined),
        read: ({ [SITE_CONFIG]: data }) => ({
          podRanges: rangesIn(data?.podRanges),
          cloudRanges: rangesIn(data?.cloudRanges),
        }),
      }),
      // A Node's ranges never change, and a watch of it would bring each of its status reports.
      this.untilAnswered(async () => {
        const { spec } = await this.reader.get<Node>(`/api/v1/nodes/${nodeName}`, { once: true });
        this.update({ ownRanges: spec?.podCIDRs?.filter(isRange) ?? [] });
      }),
    ]);
    if (!this.hasSavedFacts) await asked;
  }

  /** Sets whether some Service is limited to the pool, and so needs its members. */
  setMembersNeeded(areNeeded: boolean): void {
    this.areMembersNeeded = areNeeded;
    void this.keepPoolWatch();
  }

  /** Each change of a NodePool resends all its node names, so a large pool is watched only if that is needed. */
  private async keepPoolWatch(): Promise<void> {
    const { pool } = this;
    const isWanted = pool !== '' && (this.areMembersNeeded || this.value.members.length <= MOST_MEMBERS);
    if (isWanted === (this.poolWatch !== undefined)) return;
    this.poolWatch?.abort();
    this.poolWatch = isWanted ? new AbortController() : undefined;
    if (!this.poolWatch) return;
    await this.follow({
      path: '/apis/apps.openyurt.io/v1beta2/nodepools',
      query: named(pool),
      slim: ({ status }: NodePool) => status?.nodes ?? [],
      read: (found) => ({ members: found[pool] ?? [] }),
      until: this.poolWatch.signal,
    });
  }

  private follow<T extends { metadata: Metadata }, S>({ path, query, slim, read, until }: Source<T, S>): Promise<void> {
    let due: NodeJS.Immediate | undefined;
    const refresh = (): void => {
      due = undefined;
      this.update(read(Object.fromEntries(informer.values().map(({ name, value }) => [name, value]))));
    };
    const informer = new Informer<T, { name: string; value: S }>(this.reader, {
      ...WATCHING,
      path,
      query: { ...WATCHING.query, ...query },
      slim: (object) => ({ name: object.metadata.name, value: slim(object) }),
      onChange: () => (due ??= setImmediate(refresh)),
    });
    until?.addEventListener('abort', () => informer.stop());
    return this.untilAnswered(async () => {
      if (!until?.aborted) await informer.start().then(refresh);
    });
  }

  /** Resolves after the first try, since a host that is offline or lacks a permission must still serve. */
  private untilAnswered(ask: () => Promise<void>): Promise<void> {
    return ask().catch((error: unknown) => {
      void pause(hasStatus(error, 403) ? 4 * RETRY_MS : RETRY_MS).then(() => this.untilAnswered(ask));
    });
  }

  private update(some: Partial<Facts>): void {
    const value = { ...this.value, ...some };
    if (JSON.stringify(value) === JSON.stringify(this.value)) return;
    this.stateFile.write((this.value = value));
    this.onChange(some);
  }
}
