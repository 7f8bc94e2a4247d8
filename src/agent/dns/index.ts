import type { Socket } from 'node:net';
import * as v from 'valibot';
import { pause } from '../../async.js';
import type { AgentContext } from '../context.js';
import { reachesApiServer } from '../hub/client.js';
import { probe } from '../network.js';
import { unitPid } from '../processes.js';
import { StateFile } from '../state-file.js';
import { dnsPods, type DnsRoute, routeTo } from './pods.js';
import { type RelayedPod, Relays } from './relay.js';
import { forgetFlows, nameRules } from './rules.js';

// An address that no pod has yet answers nothing, so only the pod that is in use is worth a wait.
const PATIENCE = { inUse: { answerMs: 3000 }, other: { answerMs: 3000, connectMs: 200 } };
// When to delete conntrack entries for the previous DNS server. A new query that reuses an entry's port would go to a
// pod that is gone. A query in flight would lose its answer, so unanswered entries stay until resolvers give up.
const SWEEPS = [
  { afterMs: 300, isAnsweredOnly: true },
  { afterMs: 2500, isAnsweredOnly: true },
  { afterMs: 10_000, isAnsweredOnly: false },
];
const FAST_POLLS_AFTER_BOOT = 60;
const [HURRIED_LOOKS, HURRIED_PAUSE_MS] = [4, 170];

export interface NameLinks {
  /** Hands the agent's TLS server a connection from a DNS pod. */
  serveTls: (socket: Socket, pod: RelayedPod) => void;
  /** Gets the addresses of this host's DNS pods, before any query is redirected there. */
  onAddresses: (addresses: string[]) => void;
  /** The addresses of the cluster's own DNS pods. Undefined until the agent has listed the EndpointSlices. */
  clusterDnsPods: () => string[] | undefined;
}

/** Redirects this host's DNS queries to its local DNS pod, while that pod is ready. */
export class LocalDns {
  /** Why this host cannot have local DNS. */
  whyUnsupported: string;
  private readonly relays?: Relays;
  private readonly clusterPodsFile: StateFile<string[]>;
  private clusterPods: string[];
  private route?: DnsRoute;
  private hasLooked = false;
  private podCount = 0;
  private looks = 0;
  /** containerd's pid, while a boot's first DNS pod is awaited. */
  private runtime?: number;

  constructor(
    private readonly context: AgentContext,
    stateFolder: string,
    private readonly links: NameLinks,
    private readonly asks = { probe, reachesApiServer },
    private readonly sweeps = SWEEPS,
  ) {
    this.whyUnsupported = context.config.whyNoRedirect;
    this.clusterPodsFile = new StateFile(`${stateFolder}/cluster-dns-pods.json`, v.array(v.string()));
    this.clusterPods = this.clusterPodsFile.read() ?? [];
    if (context.config.apiService) this.relays = new Relays(`${context.home}/nodejs/node`, links.serveTls);
    // kube-proxy must find the pods in its first list.
    this.findPods();
  }

  get isServing(): boolean {
    return this.route !== undefined;
  }

  /** Whether no DNS pod is expected to come or go, so that polling can slow down. */
  get isSettled(): boolean {
    return this.route ? this.podCount === 1 : !this.context.config.features.has('local-dns');
  }

  /** Finds the DNS pod and updates the rules. Polls faster after a boot, when offline no name resolves without it. */
  async look(): Promise<void> {
    const { config, isBoot, run } = this.context;
    if (config.whyNoRedirect) return;
    const isHurried =
      isBoot && config.features.has('local-dns') && ++this.looks <= FAST_POLLS_AFTER_BOOT && !this.route;
    this.runtime = isHurried ? (this.runtime ?? (await unitPid(run, 'containerd.service'))) : undefined;
    await this.lookOnce();
    for (let more = 0; isHurried && more < HURRIED_LOOKS && !this.route; more++)
      await pause(HURRIED_PAUSE_MS).then(() => this.lookOnce());
  }

  private findPods(): { pods: string[]; routes: DnsRoute[] } {
    const { config } = this.context;
    const pods = config.features.has('local-dns') ? dnsPods(config) : [];
    this.podCount = pods.length;
    const routes = pods.flatMap((uid) => routeTo(config, uid) ?? []);
    this.links.onAddresses(routes.flatMap(({ pairs }) => pairs.map(({ to }) => to)));
    return { pods, routes };
  }

  /**
   * Returns the addresses of CoreDNS's pods, or after a restart the last known ones. Without an address in the rules,
   * NetworkPolicies would refuse queries until the hub is up.
   */
  private findClusterPods(): string[] {
    const found = this.links.clusterDnsPods();
    if (found && found.join() !== this.clusterPods.join()) this.clusterPodsFile.write((this.clusterPods = found));
    return this.clusterPods;
  }

  private async lookOnce(): Promise<void> {
    const { ruleset, log } = this.context;
    const { pods, routes } = this.findPods();
    const [route] = await Promise.all([this.findRoute(routes), this.relays?.follow(pods, this.runtime)]);
    // If nft refused the rules last time, try again: the failure may have been transient.
    const isSameRoute = this.hasLooked && !this.whyUnsupported && JSON.stringify(route) === JSON.stringify(this.route);
    const errorText = await ruleset.set(nameRules(route, this.findClusterPods()));
    this.whyUnsupported = errorText && `nft refuses the rules: ${errorText}`;
    if (errorText) {
      // The previous route's rules would otherwise stay.
      await ruleset.set(nameRules(undefined));
      return;
    }
    if (isSameRoute) return;
    const before = this.route;
    [this.route, this.hasLooked] = [route, true];
    if (route) log(`names are answered on this host, at ${route.pairs.map(({ to }) => to).join(' and ')}`);
    else if (before) log('no DNS pod on this host is ready');
    for (const { afterMs, isAnsweredOnly } of this.sweeps)
      setTimeout(() => void this.forgetStaleFlows(before, isAnsweredOnly), afterMs).unref();
  }

  private async findRoute(routes: readonly DnsRoute[]): Promise<DnsRoute | undefined> {
    for (const route of routes) {
      // After a restart of the agent, the rules that it left may still lead to this pod.
      const isInUse = this.hasLooked ? route.probe === this.route?.probe : !this.context.isBoot;
      const outcome = await this.asks.probe(route.probe, isInUse ? PATIENCE.inUse : PATIENCE.other);
      // In an outage a slow pod is better than the cluster's DNS, which is out of reach.
      if (outcome === 'ok' || (outcome === 'silent' && isInUse && !(await this.asks.reachesApiServer()))) return route;
    }
    return undefined;
  }

  private async forgetStaleFlows(before: DnsRoute | undefined, isAnsweredOnly: boolean): Promise<void> {
    const { route } = this;
    for (const { from, to } of (route ?? before)?.pairs ?? [])
      await forgetFlows(this.context.run, { to: from, isAnsweredOnly }, (server) =>
        route ? server !== to : server === to,
      );
  }
}
