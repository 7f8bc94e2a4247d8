import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { uptime } from 'node:os';
import { dirname } from 'node:path';
import { pause } from '../async.js';
import { AddressKeeper } from './addresses/index.js';
import { prepareBoot } from './boot.js';
import { keyOfKubelet } from './cache/files.js';
import { CalicoLists, hubCachesCalico } from './calico/lists.js';
import { CalicoPlugin } from './calico/plugin.js';
import { CalicoRequests } from './calico/requests.js';
import { Accounts } from './clients/accounts.js';
import { Reviews } from './clients/reviews.js';
import { PodTokens } from './clients/tokens.js';
import type { AgentConfig } from './config.js';
import type { AgentContext } from './context.js';
import { KubeProxyWatchdog } from './daemons/kube-proxy.js';
import { LocalDns } from './dns/index.js';
import { SiteEndpoints } from './endpoints/index.js';
import { FlushRepair } from './flush.js';
import { historyOfThisHost } from './history/on-host.js';
import { rememberHost, VIEW_PATH, viewOfAgent } from './history/view.js';
import { CaDelivery } from './host-ca/delivery.js';
import { certificatePresenter } from './hub/certificates.js';
import { HubClient, isHubReady, reachesApiServer, waitForHub } from './hub/client.js';
import { OutageTasks } from './outages.js';
import {
  AGENT_HEALTH,
  AGENT_HEARTBEAT,
  AGENT_RUN_DIR,
  BOOT_IS_OVER,
  HOST_CA,
  HUB_SERVING_PEM,
  SITE_STATE,
  UNSUPPORTED_FEATURES,
} from './paths.js';
import { trustInCluster } from './peers/index.js';
import { Forwarder } from './proxy/forward.js';
import { Listeners } from './proxy/index.js';
import { KubeletRequests } from './proxy/kubelet.js';
import { NodeWatch } from './proxy/nodes.js';
import { hasApiRoute, redirectRules, routeApiService } from './proxy/redirect.js';
import { router } from './proxy/router.js';
import { heldUntil, serveHealth } from './proxy/servers.js';
import { Ruleset } from './ruleset.js';
import { type Log, readText, run, writeFileAtomic } from './system.js';
import { BackgroundTasks } from './tasks.js';

const TICK_MS = 1000;
const LAST_WRITES_MS = 20;
const LONGEST_BOOT_HOLD_MS = 15_000;
const TICKS_IN_A_HEARTBEAT = 10;
// The tasks that cost the most run once in a round.
const TICKS_IN_A_ROUND = 30;

/** Runs until the signal fires. */
export async function runAgent(config: AgentConfig, home: string, log: Log, signal: AbortSignal): Promise<void> {
  const isBoot = !existsSync(BOOT_IS_OVER);
  mkdirSync(dirname(BOOT_IS_OVER), { recursive: true, mode: 0o700 });
  mkdirSync(BOOT_IS_OVER, { recursive: true });
  const hostCa = config.features.has('private-hub') ? readFileSync(HOST_CA, 'utf8') : undefined;
  const hub = new HubClient(config.hubTls, hostCa ? { ca: hostCa } : trustInCluster());
  const context: AgentContext = { config, isBoot, home, hub, ruleset: new Ruleset(run), run, log };
  const tasks = new BackgroundTasks(log);
  const attempt = tasks.attempt.bind(tasks);
  if (isBoot) void attempt('the boot', () => prepareBoot(context));

  const endpoints = new SiteEndpoints(context);
  const reviews = new Reviews(hub.ask);
  const accounts = new Accounts(SITE_STATE, reviews);
  const outages = new OutageTasks(context, tasks, accounts, {
    onSwaps: (swaps) => endpoints.noteSwaps(swaps),
    isUnwatched: (service) => endpoints.cluster.unwatched.has(service),
  });
  const tokens = new PodTokens(
    { pod: (name) => outages.cacheKeeper.podOrSpare(name) },
    config.kubeletRoot,
    AGENT_RUN_DIR,
  );
  const forwarder = new Forwarder(hub.open);
  const folders = { kubelet: config.kubeletRoot, memory: AGENT_RUN_DIR };
  const delivery = hostCa ? new CaDelivery(hostCa, folders) : undefined;
  const calicoLists = new CalicoLists(() => hubCachesCalico(outages.cache, config.hubNamespace));
  const handler = router({
    calicoLists,
    forwarder,
    delivery,
    swaps: outages.swaps,
    slices: endpoints.store,
    kubelet: new KubeletRequests({
      ...{ forwarder, tokens, ownPods: endpoints.ownPods, stuckPods: outages.pods?.stuck, swaps: outages.swaps, log },
      newerFields: outages.pods?.newerFields,
      cached: (resource, name) => outages.cache.text(keyOfKubelet(resource, name)),
      onStart() {
        endpoints.ownPods?.noteKubeletStart();
        outages.noteKubeletStart();
      },
    }),
    calico: new CalicoRequests(forwarder),
    nodes: new NodeWatch(config, SITE_STATE, forwarder),
    onSharedSlices: () => endpoints.cluster.share(),
    refusesStreaming: config.features.has('offline-start'),
    onRequest: (...request) => tasks.guard('a request', () => outages.cacheKeeper.noteRequest(...request)),
  });
  const hubIsReady = outages.prepare().then(waitForHub);
  // A kubelet that meets a hub which is not ready fails its pods for want of Services, which costs them 10 to 20 s.
  const bootHoldEnds = Promise.race([hubIsReady, pause(LONGEST_BOOT_HOLD_MS, signal)]);
  const listeners = new Listeners(context, isBoot ? heldUntil(bootHoldEnds, handler) : handler, {
    tokens,
    accounts,
    reviews,
    delivery,
    slices: endpoints.store,
    calicoPlugin: new CalicoPlugin(),
  });
  const presentToClients = certificatePresenter(HUB_SERVING_PEM, listeners.servers);
  const presentToPeers = certificatePresenter(config.identity, endpoints.peers ? [endpoints.peers.listener] : []);
  const presentCertificates = (): Promise<unknown> =>
    Promise.all([
      attempt("the hub's certificate", presentToClients),
      attempt("the node's certificate", presentToPeers),
    ]);
  await presentCertificates();
  await listeners.open();
  const history = historyOfThisHost(context, outages.cache, endpoints);
  rememberHost(config);
  await serveHealth(AGENT_HEALTH, {
    [VIEW_PATH]: () => viewOfAgent(endpoints, history),
    '/healthz': () => true,
    '/readyz': () => endpoints.store.isOpen && isHubReady(),
    '/hub': isHubReady,
    '/uplink': reachesApiServer,
  });
  const names = new LocalDns(context, SITE_STATE, {
    serveTls: listeners.serveDnsPod,
    onAddresses: (found) => endpoints.live.setLocalDns(found),
    clusterDnsPods: () => (endpoints.store.isOpen ? endpoints.live.clusterDnsPods() : undefined),
  });
  void hubIsReady.then(() => endpoints.start());
  if (!config.whyNoRedirect) await attempt('the rules', () => redirectClients(context));

  const addresses = new AddressKeeper(context);
  const flush = new FlushRepair(context, new KubeProxyWatchdog(context), (address) =>
    endpoints.isServiceAddress(address),
  );
  let unsupported: string | undefined;
  // Names and addresses are separate tasks, so that slow work on addresses cannot keep queries at a DNS pod that is ending.
  const syncNamesAndAddresses = async (isNewRound: boolean): Promise<void> => {
    await Promise.all([attempt('names', () => names.look()), attempt('addresses', () => addresses.look(isNewRound))]);
    const found = printUnsupported(config, names.whyUnsupported, addresses.whyUnsupported);
    if (found !== unsupported)
      await attempt('unsupported features', () => {
        writeFileAtomic(UNSUPPORTED_FEATURES, found);
        unsupported = found;
      });
  };
  // One timer serves all tasks, since each wake-up costs an idle host more than the work does.
  for (let count = 0; !signal.aborted; count++) {
    const isNewRound = count % TICKS_IN_A_ROUND === 0;
    void attempt('peers', () => endpoints.peers?.tick(count));
    if (count % TICKS_IN_A_HEARTBEAT === 0 || !endpoints.store.isOpen) void presentCertificates();
    if (count % TICKS_IN_A_HEARTBEAT === 0 && endpoints.store.isOpen) void attempt('heartbeat', writeHeartbeat);
    if (isNewRound && count > 0)
      void attempt('pods', () =>
        endpoints.ownPods?.forgetDeparted(config.kubeletRoot, (key) => !!outages.cache.pod(key)),
      );
    if (isNewRound && !config.whyNoRedirect) void attempt('the rules', () => repairRules(context, flush));
    void attempt('stale flows', () => flush.sweep());
    if (count % 2 === 0 || !names.isSettled) void syncNamesAndAddresses(isNewRound);
    tasks.guard('outages', () => outages.tick(count, names.isServing));
    tasks.guard("Calico's lists", () => calicoLists.look());
    tasks.guard('the history', () => history.lookAtSite());
    void attempt("the uplink's history", () => history.look().then(() => history.report()));
    await pause(TICK_MS, signal);
  }
  endpoints.ownPods?.release();
  endpoints.store.expireWatches();
  await pause(LAST_WRITES_MS);
}

async function writeHeartbeat(): Promise<void> {
  if (await isHubReady()) writeFileSync(AGENT_HEARTBEAT, `${Math.floor(uptime())}\n`);
}

async function redirectClients({ config, ruleset, run }: AgentContext): Promise<void> {
  const [errorText] = await Promise.all([ruleset.set(redirectRules(config)), routeApiService(config, run)]);
  if (errorText) throw new Error(errorText);
}

async function repairRules({ config, run }: AgentContext, flush: FlushRepair): Promise<void> {
  const errorText = await flush.repair();
  if (config.apiService && !hasApiRoute(config, readText('/proc/net/route') ?? '')) await routeApiService(config, run);
  if (errorText) throw new Error(errorText);
}

function printUnsupported(
  { features, whyHubIsOpen, whyNoRedirect }: AgentConfig,
  whyNoLocalDns: string,
  whyNoAddresses: string,
): string {
  const unsupported = [
    ['private-hub', whyHubIsOpen],
    ['local-dns', whyNoLocalDns],
    ['keep-pod-ips', whyNoAddresses],
    ['readiness-keeper', whyNoRedirect],
    ['offline-start', whyNoRedirect],
    ['isolated-sites', whyNoRedirect],
  ] as const;
  return unsupported.map(([feature, why]) => (why && features.has(feature) ? `${feature} ${why}\n` : '')).join('');
}
