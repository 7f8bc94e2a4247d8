import type { AgentContext } from '../context.js';
import { reachesApiServer } from '../hub/client.js';
import { ClusterFacts, type Facts } from '../hub/facts.js';
import { serviceInformer, startInformer } from '../hub/informers.js';
import { SelectedPods } from '../hub/selected-pods.js';
import { ClusterSlices } from '../hub/slices.js';
import { isAddress, isInRange } from '../network.js';
import { AGENT_RUN_DIR, SITE_STATE } from '../paths.js';
import { Peers } from '../peers/index.js';
import type { SocketAddress } from '../peers/probe.js';
import { LiveSlices } from './live-slices.js';
import { OwnPods } from './own-pods.js';
import { siteOnlyRules } from './site-only-rules.js';
import { SiteOnlySlices } from './site-only.js';
import type { NodeReport, NodeView, Site } from './site.js';
import { StandIns } from './stand-ins.js';
import { SliceStore, unpack } from './store.js';
import { Uplink } from './uplink.js';

const MOST_PROBED = 4;
// A rollout changes slices many times a second, but hardly ever the firewall rules of site-only Services.
const FENCE_DELAY_MS = 500;

/** Merges the API server's, the kubelet's and the peers' data into the EndpointSlices that this host's clients get. */
export class SiteEndpoints {
  readonly store = new SliceStore(AGENT_RUN_DIR);
  /** `ownPods` and `peers` are undefined with --no-readiness-keeper. Site-only Services are still enforced. */
  readonly ownPods?: OwnPods;
  readonly peers?: Peers;
  readonly cluster: ClusterSlices;
  private readonly services: ReturnType<typeof serviceInformer>;
  private readonly siteOnly: SiteOnlySlices;
  private readonly facts: ClusterFacts;
  private readonly uplink: Uplink;
  readonly live: LiveSlices;
  private members = new Set<string>();
  private swaps: NodeReport['swaps'] = {};
  private fenceTimer?: NodeJS.Timeout;
  private isReviewDue = false;

  constructor(private readonly context: AgentContext) {
    const { config, hub, isBoot, log } = context;
    const hasPeers = config.features.has('readiness-keeper');
    const review = (): void => this.scheduleReview();
    const services = (this.services = serviceInformer(hub, (key) => {
      review();
      this.live.noteService(key);
    }));
    this.cluster = new ClusterSlices(context, SITE_STATE, {
      onSlice: (slice, isGone) => this.live.noteSlice(slice, isGone),
      onScope: review,
      reachesApiServer,
    });
    this.siteOnly = new SiteOnlySlices(SITE_STATE, {
      cluster: this.cluster,
      pods: hasPeers ? new SelectedPods(hub.reader(), config.nodeName, review) : undefined,
      services: () => services.values(),
      reachOf: (key) => this.live.rulesOf(key)?.reach,
      site: () => this.site(),
      isAddressOf: (peer, address) => this.isAddressOf(peer, address),
      onService: (key) => this.live.noteService(key),
    });
    this.facts = new ClusterFacts(hub.reader(), SITE_STATE, (changed) => this.noteFacts(changed));
    const inputs = {
      service: (key: string) => services.get(key),
      slices: () => this.siteOnly.all(),
      slicesOf: (key: string) => this.siteOnly.of(key),
      topologyOf: (namespace: string) => new Map(Object.entries(this.facts.value.topologies)).get(namespace),
      site: () => this.site(),
      standIns: new StandIns(SITE_STATE),
    };
    this.live = new LiveSlices(inputs, this.store, () => this.afterUpdate());
    const onChange = (): void => this.live.noteSite();
    this.uplink = new Uplink({ memoryFolder: AGENT_RUN_DIR, isBoot }, reachesApiServer, onChange, log);
    if (hasPeers) {
      const onPeer = (): void => {
        review();
        onChange();
      };
      this.peers = new Peers(config, { socketsOn: (node) => this.socketsOn(node), onChange: onPeer, log });
      this.ownPods = new OwnPods(AGENT_RUN_DIR, isBoot, () => {
        this.tellPeers();
        onChange();
      });
    }
    this.noteFacts({});
  }

  /** Call once the hub is ready. */
  async start(): Promise<void> {
    const { log, config } = this.context;
    await Promise.all([
      startInformer(this.services, log),
      startInformer(this.cluster.informer, log),
      this.facts.start(config),
    ]);
    this.review();
    this.live.open();
    log(`serving ${this.store.all().length} EndpointSlices`);
  }

  isServiceAddress(address: string): boolean {
    return this.services.values().some(({ clusterIps }) => clusterIps?.includes(address));
  }

  noteSwaps(swaps: NodeReport['swaps']): void {
    if (JSON.stringify(swaps) === JSON.stringify(this.swaps)) return;
    this.swaps = swaps;
    this.tellPeers();
    this.live.noteSite();
  }

  private site(): Site {
    const { nodeName } = this.context.config;
    const nodes = new Map<string, NodeView>(
      [...(this.peers?.table.peers ?? [])].map(([name, { view }]) => [name, view]),
    );
    if (this.ownPods) nodes.set(nodeName, { ...this.ownPods.report(), swaps: this.swaps });
    return {
      nodeName,
      podRanges: this.facts.value.ownRanges,
      members: this.members,
      nodes,
      isUplinkUp: this.uplink.isUp,
    };
  }

  private noteFacts(changed: Partial<Facts>): void {
    this.members = new Set(this.facts.value.members);
    this.scheduleReview();
    if (changed.members) this.live.noteMembers();
    else this.live.noteEverything();
    this.tellPeers();
  }

  private scheduleReview(): void {
    if (this.isReviewDue || !this.store.isOpen) return;
    this.isReviewDue = true;
    setImmediate(() => this.review());
  }

  private review(): void {
    this.isReviewDue = false;
    this.facts.setMembersNeeded(this.services.values().some(({ name }) => this.live.rulesOf(name)?.reach === 'pool'));
    this.siteOnly.review();
    this.tellPeers();
  }

  /**
   * A peer may name its own address, or one in the pod range that it claims, but none of this node's or the cloud's.
   */
  private isAddressOf(name: string, address: string): boolean {
    const peer = this.peers?.table.peers.get(name);
    const { podRanges, ownRanges, cloudRanges } = this.facts.value;
    const isIn = (ranges: readonly string[] = []): boolean => ranges.some((range) => isInRange(address, range));
    return (
      address === peer?.address || (isIn(peer?.podRanges) && isIn(podRanges) && !isIn([...ownRanges, ...cloudRanges]))
    );
  }

  private tellPeers(): void {
    if (!this.ownPods) return;
    const backends = this.siteOnly.reportOf(this.context.config.nodeName);
    this.peers?.say({ ...this.ownPods.report(), swaps: this.swaps, backends }, this.facts.value.ownRanges);
  }

  private afterUpdate(): void {
    this.uplink.setNeeded(this.live.spanning.size > 0);
    if (!this.context.config.whyNoRedirect)
      this.fenceTimer ??= setTimeout(() => void this.writeFence(), FENCE_DELAY_MS);
  }

  private async writeFence(): Promise<void> {
    this.fenceTimer = undefined;
    const { podRanges: pods, cloudRanges: cloud } = this.facts.value;
    const peers = new Map([...(this.peers?.table.peers ?? [])].map(([name, { podRanges }]) => [name, podRanges]));
    const errorText = await this.context.ruleset.set(siteOnlyRules(this.live, this.site(), { pods, cloud, peers }));
    if (errorText) this.context.log(`nft refuses the rules for site-only Services: ${errorText}`);
  }

  private socketsOn(node: string): SocketAddress[] {
    return this.live
      .slicesOn([node])
      .slice(0, MOST_PROBED)
      .map(unpack)
      .flatMap(({ endpoints, ports }) => {
        const [address] = endpoints?.find(({ nodeName }) => nodeName === node)?.addresses ?? [];
        const port = ports?.find(({ protocol = 'TCP' }) => protocol === 'TCP')?.port;
        return address && port && isAddress(address) ? [{ address, port }] : [];
      });
  }
}
