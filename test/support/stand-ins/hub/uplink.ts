import { EventEmitter } from 'node:events';
import { Agent } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Api, type Json } from '../../control-plane/api.js';
import { log, logError } from '../common/program.js';
import type { DiskCache } from './cache.js';
import type { Certificates } from './certificates.js';
import type { HubOptions } from './options.js';

const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';
const LEASE_KEY = {
  agent: 'kubelet',
  group: 'coordination.k8s.io',
  version: 'v1',
  resource: 'leases',
  namespace: '',
  name: '',
};

export interface Backend {
  server: string;
  /** For the hub's own requests. */
  api: Api;
  asNode: Agent;
  /** For requests that bring a token: a client certificate would win over it. */
  asCaller: Agent;
  healthy: boolean;
  successes: number;
}

/** Knows which API servers work, by renewing the node's Lease on the kubelet's behalf. Emits `up` when one returns. */
export class Uplink extends EventEmitter {
  private readonly backends: Backend[];
  private kubeletSeenAt: number | undefined;

  constructor(
    private readonly options: HubOptions,
    { ca, client }: Certificates,
    private readonly cache: DiskCache,
  ) {
    super();
    this.setMaxListeners(0);
    const identity = { ca, cert: client, key: client };
    this.backends = options.servers.map((server) => ({
      server,
      api: connect({
        server,
        ...identity,
        userAgent: 'yurthub',
        timeoutMs: options['heartbeat-timeout-seconds'] * 1000,
      }),
      asNode: new Agent({ keepAlive: true, ...identity }),
      asCaller: new Agent({ keepAlive: true, ca }),
      healthy: false,
      successes: 0,
    }));
  }

  pick(): Backend | undefined {
    return this.backends.find(({ healthy }) => healthy);
  }

  noteKubelet(): void {
    this.kubeletSeenAt = Date.now();
  }

  async start(): Promise<void> {
    await Promise.all(this.backends.map((backend) => this.probe(backend, 1)));
    void this.keepProbing();
  }

  private async keepProbing(): Promise<never> {
    const { 'heartbeat-interval-seconds': interval, 'heartbeat-healthy-threshold': threshold } = this.options;
    for (let pause = sleep(interval * 1000); ;) {
      await pause;
      pause = sleep(interval * 1000);
      for (const backend of this.backends) await this.probe(backend, threshold);
    }
  }

  private async probe(backend: Backend, threshold: number): Promise<void> {
    // Like the real hub, act as if cut off once a kubelet has come and gone, or its node would stay Ready.
    const graceMs = this.options['kubelet-health-grace-period'] * 1000;
    const kubeletIsGone = graceMs > 0 && Date.now() - (this.kubeletSeenAt ?? Infinity) > graceMs;
    const renewed = !kubeletIsGone && (await this.renewWithRetries(backend.api));
    backend.successes = renewed ? backend.successes + 1 : 0;

    const healthy = renewed && (backend.healthy || backend.successes >= threshold);
    if (healthy === backend.healthy) return;
    backend.healthy = healthy;
    log(
      `${backend.server} is ${healthy ? 'healthy' : 'unhealthy'}${kubeletIsGone ? ': the kubelet has gone quiet' : ''}`,
    );
    if (healthy) this.emit('up');
    // Over a cut link nothing else would end the requests in flight.
    else if (!kubeletIsGone) for (const agent of [backend.asNode, backend.asCaller]) agent.destroy();
  }

  private async renewWithRetries(api: Api): Promise<boolean> {
    for (let attempt = 0; attempt < this.options['heartbeat-failed-retry']; attempt++) {
      const lease = await this.renew(api).catch(logError);
      if (!lease) continue;
      this.cache.put(LEASE_KEY, lease);
      return true;
    }
    return false;
  }

  private async renew(api: Api): Promise<Json> {
    const { 'node-name': name, 'kubelet-health-grace-period': leaseDurationSeconds } = this.options;
    const found = await api.tryGet(`${LEASES}/${name}`);
    const lease = found ?? { metadata: { name }, spec: { holderIdentity: name, leaseDurationSeconds } };
    lease.spec.renewTime = new Date().toISOString().replace('Z', '000Z');
    if (!lease.metadata.ownerReferences) {
      const node = await api.tryGet(`/api/v1/nodes/${name}`);
      if (node) lease.metadata.ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name, uid: node.metadata.uid }];
    }
    return found ? api.put(`${LEASES}/${name}`, lease) : api.post(LEASES, lease);
  }
}
