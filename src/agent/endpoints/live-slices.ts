import { ANY_SITE, declaredReach, isClusterDns, isClusterService, SLICE_OF, TOPOLOGY } from '../../cluster/topology.js';
import type { EndpointSlice, Service } from '../../kube/types.js';
import { type SliceTemplate, sliceTemplate } from './backends.js';
import type { Site } from './site.js';
import type { StandIns } from './stand-ins.js';
import { pack, type PackedSlice, type SliceStore, unpack } from './store.js';
import {
  dependsOnUplink,
  type ServiceAtSite,
  serviceAtSite,
  type ServiceRules,
  slicesAtSite,
  withLocalDns,
} from './table.js';

/** The fields of a Service that the agent keeps. `name` is NAMESPACE/NAME. */
export interface SlimService extends Omit<ServiceRules, 'reach'> {
  name: string;
  namespace: string;
  topology: string | undefined;
  isClusterDns: boolean;
  clusterIps?: string[];
  template?: SliceTemplate;
}

/** An EndpointSlice as the agent keeps it. `name` and `service` are NAMESPACE/NAME. */
export interface SlimSlice extends PackedSlice {
  name: string;
  service: string;
}

export function slimService(service: Service): SlimService {
  const { namespace = '', name, annotations } = service.metadata;
  const { spec } = service;
  return {
    name: `${namespace}/${name}`,
    namespace,
    topology: annotations?.[TOPOLOGY] ?? (isClusterService(service) ? ANY_SITE : undefined),
    isClusterDns: isClusterDns(service),
    clusterIps: spec?.clusterIPs,
    template: sliceTemplate(service),
    isHeadless: spec?.clusterIP === 'None',
    publishesNotReady: spec?.publishNotReadyAddresses ?? false,
  };
}

export function slimSlice(slice: EndpointSlice): SlimSlice {
  const packed = pack(slice);
  const within = (name = ''): string => `${packed.namespace}/${name}`;
  return { ...packed, name: within(slice.metadata.name), service: within(packed.labels[SLICE_OF]) };
}

/** The cluster and site state from which LiveSlices computes the slices to serve. */
export interface Inputs {
  service: (key: string) => SlimService | undefined;
  slices: () => SlimSlice[];
  slicesOf: (service: string) => SlimSlice[];
  /** Returns a Namespace's topology annotation. */
  topologyOf: (namespace: string) => string | undefined;
  site: () => Site;
  standIns?: StandIns;
}

/** Keeps the store at what `slicesAtSite` returns, and recomputes only the Services that may have changed. */
export class LiveSlices {
  /** The Services for which it matters whether the uplink is up. */
  readonly spanning = new Set<string>();
  /** The Services that have a pod at the site. */
  readonly atSite = new Map<string, ServiceAtSite>();
  private readonly due = new Set<string>();
  /** By Service: the keys of its slices in the store. */
  private readonly stored = new Map<string, string[]>();
  private readonly dnsServices = new Set<string>();
  private siteNodes: string[] = [];
  private localDns: readonly string[] = [];
  private isSiteDue = false;
  private isScheduled = false;

  constructor(
    private readonly inputs: Inputs,
    private readonly store: SliceStore,
    private readonly onUpdate: () => void,
  ) {}

  open(): void {
    this.noteEverything();
    this.update();
    this.store.open();
    this.onUpdate();
  }

  noteSlice({ name, service }: SlimSlice, isGone: boolean): void {
    if (isGone) this.store.delete(name);
    this.noteService(service);
  }

  noteService(key: string): void {
    this.due.add(key);
    this.schedule();
  }

  /** Call when a pod, a peer or the uplink has changed. */
  noteSite(): void {
    this.isSiteDue = true;
    this.schedule();
  }

  /** The addresses of this host's DNS pods. */
  setLocalDns(addresses: readonly string[]): void {
    if (addresses.join() === this.localDns.join()) return;
    this.localDns = addresses;
    for (const { service } of this.inputs.slices())
      if (this.inputs.service(service)?.isClusterDns) this.noteService(service);
  }

  /** The addresses of the cluster's own DNS pods, those that are ready first. */
  clusterDnsPods(): string[] {
    const endpoints = [...this.dnsServices]
      .flatMap((key) => this.inputs.slicesOf(key))
      .flatMap((slice) => unpack(slice).endpoints ?? [])
      .filter(({ conditions }) => !conditions?.terminating);
    const addresses = (isReady: boolean): string[] =>
      endpoints.flatMap((one) => ((one.conditions?.ready ?? true) === isReady ? one.addresses : [])).sort();
    return [...addresses(true), ...addresses(false)];
  }

  /** Call when the pool's members have changed. */
  noteMembers(): void {
    for (const { service } of this.inputs.slices())
      if (this.rulesOf(service)?.reach === 'pool') this.noteService(service);
    this.noteSite();
  }

  noteEverything(): void {
    for (const { service } of this.inputs.slices()) this.noteService(service);
    this.noteSite();
  }

  rulesOf(key: string): ServiceRules | undefined {
    const service = this.inputs.service(key);
    return (
      service && {
        ...service,
        reach: declaredReach(service.topology, this.inputs.topologyOf(service.namespace)) ?? 'cluster',
      }
    );
  }

  /** The cluster's slices that have an endpoint on one of these nodes. Searching their text avoids an index. */
  slicesOn(nodes: readonly string[]): SlimSlice[] {
    const marks = nodes.map((node) => `"nodeName":${JSON.stringify(node)}`);
    return this.inputs.slices().filter(({ json }) => marks.some((mark) => json.includes(mark)));
  }

  private schedule(): void {
    if (this.isScheduled || !this.store.isOpen) return;
    this.isScheduled = true;
    setImmediate(() => {
      this.isScheduled = false;
      this.update();
      this.onUpdate();
    });
  }

  private update(): void {
    const site = this.inputs.site();
    if (this.isSiteDue) {
      const nodes = [...site.nodes.keys()];
      for (const { service } of this.slicesOn([...new Set([...nodes, ...this.siteNodes])])) this.due.add(service);
      for (const service of this.inputs.standIns?.services() ?? []) this.due.add(service);
      [this.siteNodes, this.isSiteDue] = [nodes, false];
    }
    for (const key of this.due) this.updateService(key, site);
    this.due.clear();
  }

  private updateService(key: string, site: Site): void {
    const sources = this.inputs.slicesOf(key);
    const slices = this.inputs.standIns?.addTo(key, sources.map(unpack), site) ?? sources.map(unpack);
    const rules = this.rulesOf(key);
    // Until its Service has come, nobody knows whether a slice is site-only.
    const live = rules ? slicesAtSite(slices, rules, site) : slices.map((slice) => ({ ...slice, endpoints: [] }));
    this.dnsServices[this.inputs.service(key)?.isClusterDns ? 'add' : 'delete'](key);
    const told = this.dnsServices.has(key) ? withLocalDns(live, this.localDns) : live;
    this.spanning[rules && dependsOnUplink(slices, rules, site) ? 'add' : 'delete'](key);
    const atSite = serviceAtSite(live, site);
    if (atSite) this.atSite.set(key, atSite);
    else this.atSite.delete(key);
    for (const [index, source] of sources.entries()) {
      const packed = pack(told[index] as EndpointSlice);
      // Reuse the source's JSON if it is unchanged, to save memory.
      this.store.put(source.name, packed.json === source.json ? source : packed);
    }
    const added = told.slice(sources.length).map(slimSlice);
    for (const slice of added) this.store.put(slice.name, slice);
    // Deletions come last, or kube-proxy would see a Service without endpoints as its slices are replaced.
    const names = new Set([...sources, ...added].map(({ name }) => name));
    for (const name of this.stored.get(key) ?? [])
      if (!names.has(name) && key.endsWith(`/${this.store.get(name)?.labels[SLICE_OF] ?? ''}`)) this.store.delete(name);
    if (names.size > 0) this.stored.set(key, [...names]);
    else this.stored.delete(key);
  }
}
