import { HubCache, keyOfKubelet } from './cache/files.js';
import { CacheKeeper } from './cache/index.js';
import type { Accounts } from './clients/accounts.js';
import type { AgentContext } from './context.js';
import { FlannelWatchdog } from './daemons/flannel.js';
import { readKubelet, restartKubelet } from './daemons/kubelet.js';
import { TunnelWatchdog } from './daemons/tunnel.js';
import { Upstream } from './dns/upstream.js';
import { certificateSaver } from './hub/certificates.js';
import { reachesApiServer } from './hub/client.js';
import { AddressFallback, addressOf } from './lan/address.js';
import { cidrsOfThisHost, lanOfThisHost } from './lan/host.js';
import { ResolverFallback } from './lan/resolver.js';
import { SITE_STATE } from './paths.js';
import { PodKeeper } from './pods/index.js';
import { followPullSecrets } from './pods/pull-records.js';
import { Swaps } from './pods/swaps.js';
import type { BackgroundTasks } from './tasks.js';

const TICKS_PER_PASS = 5;
const PASSES_PER_FULL_PASS = 12;

/** The tasks that prepare this host for an outage, bring it through one, and clean up after it. */
export class OutageTasks {
  readonly cache: HubCache;
  readonly cacheKeeper: CacheKeeper;
  /** `pods`, `swaps` and `lan` are undefined with --no-offline-start. */
  readonly pods?: PodKeeper;
  readonly swaps?: Swaps;
  private readonly lan?: { address: AddressFallback; resolver: ResolverFallback; flannel: FlannelWatchdog };
  private readonly upstream: Upstream;
  private readonly tunnel: TunnelWatchdog;
  private readonly saveCertificates: () => Promise<void>;
  private isKubeletKnown = false;
  private havePodsChanged = true;
  private isNodeNew = true;
  private passes = 0;

  constructor(
    private readonly context: AgentContext,
    private readonly tasks: BackgroundTasks,
    accounts: Accounts,
    {
      onSwaps,
      isUnwatched,
    }: { onSwaps: (report: Record<string, string>) => void; isUnwatched: (service: string) => boolean },
  ) {
    const { config, hub, isBoot, run, log } = context;
    this.cache = new HubCache(config.hubCache, config.nodeName);
    this.cacheKeeper = new CacheKeeper(context, this.cache, {
      sparesFolder: `${SITE_STATE}/spares`,
      ask: hub.ask,
      accounts,
      isUnwatched,
    });
    [this.upstream, this.tunnel] = [new Upstream(context), new TunnelWatchdog(context, this.cache)];
    this.saveCertificates = certificateSaver(context);
    if (!config.features.has('offline-start')) return;
    this.pods = new PodKeeper(context, this.cache);
    const swaps: Swaps = new Swaps(
      { stateFolder: SITE_STATE, isBoot },
      {
        pod: (key) => this.cacheKeeper.podOrSpare(key),
        pods: () => this.cache.pods(),
        putPod: (pod) => this.cacheKeeper.putPod(pod),
        hasHeartbeat: () => this.cacheKeeper.heartbeat.isOnline,
        restartKubelet: () => restartKubelet(run),
        onChange: () => onSwaps(swaps.report()),
        reachesApiServer,
        log,
      },
    );
    this.swaps = swaps;
    onSwaps(swaps.report());
    this.lan = {
      address: new AddressFallback(SITE_STATE, lanOfThisHost(run, log)),
      flannel: new FlannelWatchdog(context),
      resolver: new ResolverFallback(SITE_STATE, log),
    };
  }

  noteKubeletStart(): void {
    this.isKubeletKnown = false;
  }

  /** Repairs the cache and the network, which must happen before the kubelet starts its pods. */
  async prepare(): Promise<void> {
    await Promise.all([this.repairCache(true), this.keepNetwork()]);
  }

  /** Call once a second. */
  tick(count: number, isDnsServing: boolean): void {
    const { status } = this.cacheKeeper;
    if (status.hasNodeChanged()) {
      this.isNodeNew = true;
      void this.tasks.attempt('the Autonomy condition', () => status.keepCondition());
    }
    if (count > 0 && count % TICKS_PER_PASS === 0) this.look(isDnsServing);
  }

  private look(isDnsServing: boolean): void {
    const { tasks, cacheKeeper, pods } = this;
    const isNewRound = ++this.passes % PASSES_PER_FULL_PASS === 0;
    void this.repairCache(isNewRound).then(() => {
      const { isOnline } = cacheKeeper.heartbeat;
      void tasks.attempt("the hub's cache, online", () => cacheKeeper.reconcile(isNewRound, !this.swaps?.areUnderWay));
      void tasks.attempt('nameservers', () => this.upstream.look({ isServing: isDnsServing, isOnline }));
      void tasks.attempt('the tunnel', () => this.tunnel.look(isOnline));
      if (isOnline && (this.isNodeNew || isNewRound)) void tasks.attempt('flannel', () => this.keepFlannel());
    });
    void this.keepNetwork();
    void tasks.attempt('certificates', this.saveCertificates);
    void tasks.attempt('evicted pods', () => pods?.restartStuck());
    void tasks.attempt('replaced pods', () => this.swaps?.look());
    void tasks.attempt('images', () => {
      const { havePodsChanged } = this;
      this.havePodsChanged = false;
      return pods?.keepImages(havePodsChanged);
    });
  }

  private repairCache(isFullPass: boolean): Promise<void> {
    return this.tasks.attempt("the hub's cache", async () => {
      const changed = await this.cacheKeeper.repair(isFullPass);
      const hasChanged = (resource: string): boolean =>
        changed.some((key) => key.startsWith(keyOfKubelet(resource, '')));
      this.havePodsChanged ||= hasChanged('pods');
      const { pods, tasks, context, cache } = this;
      if (pods && (isFullPass || hasChanged('secrets')))
        tasks.guard("the kubelet's pull records", () => followPullSecrets(context.config.kubeletRoot, cache));
      if (this.cacheKeeper.heartbeat.isOnline && (isFullPass || hasChanged('pods')))
        void tasks.attempt("pods' newer fields", () => pods?.newerFields.learn());
    });
  }

  private async keepFlannel(): Promise<void> {
    this.isNodeNew = false;
    await this.lan?.flannel.look(this.cache.node(), cidrsOfThisHost().map(addressOf));
  }

  private async keepNetwork(): Promise<void> {
    const { tasks, lan } = this;
    if (!lan) return;
    const keepResolver = async (): Promise<void> => {
      const kubelet = this.isKubeletKnown ? undefined : await readKubelet(this.context.run);
      if (kubelet) lan.resolver.follow(kubelet.resolvConf);
      this.isKubeletKnown ||= kubelet !== undefined;
      const change = lan.resolver.look();
      if (change) this.upstream.note(change);
    };
    await Promise.all([tasks.attempt('resolv.conf', keepResolver), tasks.attempt('the LAN', () => lan.address.look())]);
  }
}
