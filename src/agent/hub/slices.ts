import * as v from 'valibot';
import { SLICE_OF } from '../../cluster/topology.js';
import type { KubeReader, Listing } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import type { EndpointSlice } from '../../kube/types.js';
import type { AgentContext } from '../context.js';
import { type SlimSlice, slimSlice } from '../endpoints/live-slices.js';
import { unitPid } from '../processes.js';
import { toAgent } from '../proxy/redirect.js';
import { StateFile } from '../state-file.js';
import { WATCHING } from './informers.js';
import { Outage } from './outage.js';
import { eventsOf, listAtHub, sliceOf } from './protobuf.js';

const PATH = '/apis/discovery.k8s.io/v1/endpointslices';
const [MANAGED_BY, CONTROLLER] = ['endpointslice.kubernetes.io/managed-by', 'endpointslice-controller.k8s.io'];
// Under this name, an open hub puts itself in the API server's place in the Service default/kubernetes.
const SHARING_CLIENT = 'kube-proxy/yurtctl-agent';

export interface SliceLinks {
  reachesApiServer: () => Promise<boolean>;
  onSlice: (slice: SlimSlice, isGone: boolean) => void;
  /** Called when `unwatched`, `canExclude` or `hasCustomSlice` may have changed. */
  onScope: () => void;
}

/**
 * The cluster's EndpointSlices. The watch that the hub shares among its clients is JSON, and takes no selector. But a
 * request with that watch's own User-Agent goes to the API server as it is, and is cached. The hub caches lists of one
 * selector only, so each list is whole, and only the watch leaves Services out.
 */
export class ClusterSlices {
  readonly informer: Informer<EndpointSlice, SlimSlice>;
  /** The names of the Services whose slices have been left out since the API server last gave a list. */
  unwatched: ReadonlySet<string>;
  private excluded: readonly string[] = [];
  private readonly stateFile: StateFile<string[]>;
  private readonly reader: KubeReader;
  /** Whether another client has started this hub's shared watch. */
  private hasOtherClient = false;
  private listed?: { userAgent: string; hub: Promise<number | undefined> };
  private customWatch?: Informer<EndpointSlice, SlimSlice>;
  /** The excluded Services that have been given a slice by hand, or by another controller. */
  private readonly customised = new Set<string>();

  constructor(
    private readonly context: Pick<AgentContext, 'hub' | 'config' | 'run'>,
    stateFolder: string,
    private readonly links: SliceLinks,
    private readonly outage = new Outage(),
  ) {
    const { hub } = context;
    this.stateFile = new StateFile(`${stateFolder}/unwatched.json`, v.array(v.string()));
    this.unwatched = new Set(this.stateFile.read());
    this.reader = hub.reader(() => this.userAgent);
    this.informer = new Informer(this.reader, {
      ...{ ...WATCHING, path: PATH, slim: this.slim, unpack: eventsOf(sliceOf) },
      list: () => this.list(),
      isOutdated: () => this.isOutdated(),
      watchQuery: () => (this.excluded.length > 0 ? { labelSelector: this.selector('notin') } : {}),
      groupOf: ({ service }) => service,
      onChange: links.onSlice,
    });
  }

  get canExclude(): boolean {
    return !this.isShared;
  }

  /** Switches to the hub's shared watch once another client has started it, since it runs until the hub exits. */
  share(): void {
    if (this.isShared) return;
    this.hasOtherClient = true;
    this.exclude([]);
    this.informer.renew();
    this.links.onScope();
  }

  /** Whether the Service (NAMESPACE/NAME) has a slice that the EndpointSlice controller does not manage. */
  hasCustomSlice(service: string): boolean {
    return (
      this.customised.has(service) ||
      this.informer.inGroup(service).some(({ labels }) => labels[MANAGED_BY] !== CONTROLLER)
    );
  }

  /**
   * Stops the watch of the Services that have these names, in any namespace. One that is watched again costs a list.
   */
  exclude(names: readonly string[]): void {
    if (names.join() === this.excluded.join()) return;
    this.excluded = names;
    this.setUnwatched([...this.unwatched, ...names]);
    this.informer.renew();
    this.watchCustomSlices();
  }

  private readonly slim = (slice: EndpointSlice): SlimSlice => slimSlice(toAgent(slice, this.context.config));

  private get isShared(): boolean {
    const { features, whyNoRedirect } = this.context.config;
    return this.hasOtherClient || !features.has('private-hub') || whyNoRedirect !== '';
  }

  /** The shared watch is used only once `unwatched` is empty, since its responses do not show if they are current. */
  private get userAgent(): string {
    const isSharing = this.isShared && this.unwatched.size === 0;
    return isSharing ? SHARING_CLIENT : `multiplexer-proxy-${this.context.config.nodeName}`;
  }

  private selector(operator: 'in' | 'notin'): string {
    return `${SLICE_OF} ${operator} (${this.excluded.join()})`;
  }

  private hubProcess(): Promise<number | undefined> {
    return unitPid(this.context.run, 'yurthub.service');
  }

  private async list(): Promise<Listing<SlimSlice>> {
    const { userAgent, slim } = this;
    this.listed = { userAgent, hub: this.hubProcess() };
    const listing = await listAtHub(this.context.hub.ask, { path: PATH, userAgent, decode: sliceOf, slim });
    this.outage.note(listing.isFromCloud);
    if (listing.isFromCloud) {
      this.customised.clear();
      this.setUnwatched(this.excluded);
      if (this.userAgent !== userAgent) this.informer.renew();
    }
    return listing;
  }

  /** A hub that has restarted may filter differently, and may have lost its cache. */
  private async isOutdated(): Promise<boolean> {
    const isNewHub = (await this.listed?.hub) !== (await this.hubProcess());
    if (isNewHub) this.hasOtherClient = false;
    const hasNewScope = this.listed?.userAgent !== this.userAgent || this.unwatched.size > this.excluded.length;
    return isNewHub || hasNewScope || this.isBackOnline();
  }

  private async isBackOnline(): Promise<boolean> {
    if (this.isShared) return false;
    // One late answer is no outage.
    const isOnline = (await this.links.reachesApiServer()) || (await this.links.reachesApiServer());
    if (isOnline && this.outage.isWorthAList) return true;
    this.outage.note(isOnline);
    return false;
  }

  private setUnwatched(names: readonly string[]): void {
    this.unwatched = new Set(names);
    this.stateFile.write([...this.unwatched].sort());
    this.links.onScope();
  }

  /** Watches for custom slices of excluded Services. From version 0, the watch begins with those that exist. */
  private watchCustomSlices(): void {
    this.customWatch?.stop();
    if (this.excluded.length === 0) return;
    this.customWatch = new Informer(this.reader, {
      ...{ ...WATCHING, path: PATH, slim: this.slim },
      query: { labelSelector: `${this.selector('in')},${MANAGED_BY}!=${CONTROLLER}` },
      list: () => Promise.resolve({ items: [], resourceVersion: '0' }),
      onChange: ({ service }) => {
        this.customised.add(service);
        this.links.onScope();
      },
    });
    void this.customWatch.start();
  }
}
