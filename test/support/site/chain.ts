import { readFileSync } from 'node:fs';
import type { Json } from '../control-plane/index.js';
import { EdgeCluster } from '../edge-cluster.js';
import type { Host } from '../kubeadm/index.js';
import { waitFor } from '../wait.js';
import { fetchLine, workload } from '../workloads.js';
import { installClusterDns, installPodNetwork } from './cluster-services.js';

// On each host's disk, so it outlasts a cut and a power cycle.
const FOLDER = '/var/lib/shop';
const NODE_PORT = 30080;
const CALLS_IN_A_RUN = 25;
// On a busy machine, three hosts that convert at once come close to the default.
const PATIENT = ['--wait-servant-job-timeout=10m', '--wait-ready-timeout=10m'];
export const LOST = 'lost';

/** `stock` and its NodePort share the servers' first port. `sales` and the headless `db` share the second. */
const URLS = { stock: 'stock.shop', nodePort: `$HOST_IP:${NODE_PORT}`, sales: 'sales.shop', db: 'db.shop:8081' };
export type Target = keyof typeof URLS;

export interface Call {
  /** When it began, by `now`. */
  at: number;
  target: Target;
  /** A host's name, or `lost`. Absent while it is under way. */
  answer?: string;
}

/** Seconds, by the clock that all the hosts share with this machine. */
export const now = (): number => parseFloat(readFileSync('/proc/uptime', 'utf8'));

const SERVER = `echo $NODE >/tmp/index.html; ln -sf ${FOLDER}/ready /tmp/ready
  httpd -p 8081 -h /tmp; exec httpd -f -p 8080 -h /tmp`;
// The calls overlap, so that one which hangs holds up no other.
const till = (patience: number) => `${Object.entries(URLS)
  .map((pair) => pair.join('='))
  .join(' ')}
while sleep 0.25; do
  read -r targets <${FOLDER}/targets; read -r at _ </proc/uptime
  for target in $targets; do
    eval url=\\$$$target
    echo $at $target; echo $at $target $$(${fetchLine('http://$url', patience)} || echo ${LOST}) &
  done >>${FOLDER}/calls
done`;

/** Two stores, north with two boxes and south with one, and a box that is never converted. Each has a till. */
export class Chain {
  readonly north: Host[];
  readonly south: Host;
  readonly plain: Host;
  /** Each has a server too. */
  readonly stores: Host[];

  private constructor(readonly cluster: EdgeCluster) {
    const [first, second, south, plain] = cluster.rig.workers;
    [this.north, this.south, this.plain, this.stores] = [[first, second], south, plain, [first, second, south]];
  }

  /** A call that has no answer after `patience` seconds is lost. */
  static async open({ patience = 15, probeSeconds = 10, withOwnDisk = [] as string[] } = {}): Promise<Chain> {
    const chain = new Chain(
      await EdgeCluster.start(['north-1', 'north-2', 'south-1', 'plain-1'], { hasOwnRanges: true, withOwnDisk }),
    );
    try {
      await chain.furnish(patience, probeSeconds);
      return chain;
    } catch (error) {
      const diagnostics = await chain.cluster.rig.diagnostics();
      await chain.cluster.stop();
      throw new Error(`The chain did not open: ${(error as Error).message}\n${diagnostics}`, { cause: error });
    }
  }

  async convert(...flags: string[]): Promise<void> {
    await this.cluster.run(
      'convert',
      '--selector=store',
      '--pool-from-label=store',
      '--canary=0',
      ...PATIENT,
      ...flags,
    );
    await this.cluster.readyPods('k8s-app=kube-proxy', this.cluster.rig.hosts.length);
    for (const host of this.stores) await this.waitUntilNamesAreLocal(host);
  }

  async waitUntilNamesAreLocal(host: Host): Promise<void> {
    await waitFor(`names to be local on ${host.name}`, () => host.sh('nft list table ip yurtctl'));
  }

  /** Has these tills call these targets, and the others nothing. */
  async dial(tills: Host[], ...targets: Target[]): Promise<void> {
    const lineOf = (host: Host) => (tills.includes(host) ? targets.join(' ') : '');
    await Promise.all(this.cluster.rig.workers.map((host) => host.sh(`echo ${lineOf(host)} >${FOLDER}/targets`)));
  }

  /** A server that fails its probe answers no call either. */
  async setHealth(host: Host, isHealthy: boolean): Promise<void> {
    const server = '/proc/$(pgrep --oldest --full "^httpd -f -p 8080")/root/tmp';
    await host.sh(
      isHealthy
        ? `mv ${server}/kept ${server}/index.html; touch ${FOLDER}/ready`
        : `mv ${server}/index.html ${server}/kept; rm ${FOLDER}/ready`,
    );
  }

  async calls(host: Host, since: number): Promise<Call[]> {
    const lines = await host.sh(`awk '$1 >= ${since}' ${FOLDER}/calls`);
    const calls = new Map<string, Call>();
    for (const [at, target, answer] of lines
      .split('\n')
      .slice(0, -1)
      .map((line) => line.split(' ')))
      calls.set(`${at} ${target}`, { at: Number(at), target: target as Target, answer });
    return [...calls.values()];
  }

  /** Who answered these tills' calls since then. It waits for those that are under way. */
  async answersSince(since: number, tills: Host[]): Promise<string[]> {
    return [...new Set((await this.endedCalls(since, tills)).map(({ answer }) => answer!))].sort();
  }

  async endedCalls(since: number, tills: Host[]): Promise<Call[]> {
    const until = now();
    return waitFor('the calls under way to end', async () => {
      const calls = (await Promise.all(tills.map((host) => this.calls(host, since))))
        .flat()
        .filter(({ at }) => at <= until);
      return calls.every(({ answer }) => answer) && calls;
    });
  }

  /** Waits for each till to have a run of new calls to each target, which had these answers and no other. */
  async waitUntilAnswered(tills: Host[], targets: Target[], answers: (Host | typeof LOST)[]): Promise<void> {
    const [since, wanted] = [now(), answers.map((one) => (one === LOST ? one : one.name)).sort()];
    const isRun = (run: Call[]) =>
      [...new Set(run.map(({ answer }) => answer ?? 'nobody yet'))].sort().join() === wanted.join();
    const hasRuns = async (host: Host) => {
      const all = await this.calls(host, since);
      for (const target of targets) {
        const calls = all.filter((call) => call.target === target);
        const runs = calls.slice(CALLS_IN_A_RUN - 1).map((_, start) => calls.slice(start, start + CALLS_IN_A_RUN));
        if (!runs.some(isRun))
          throw new Error(`${target} had ${calls.slice(-CALLS_IN_A_RUN).map(({ answer }) => answer ?? '?')}`);
      }
      return true;
    };
    const timeoutMs = 180_000;
    await Promise.all(
      tills.map((host) => waitFor(`${wanted} to answer ${host.name}`, () => hasRuns(host), { timeoutMs })),
    );
  }

  private async furnish(patience: number, probeSeconds: number): Promise<void> {
    const { cluster, stores } = this;
    const { rig } = cluster;
    await installPodNetwork(cluster, { isAsShipped: true });
    await installClusterDns(cluster);
    for (const host of rig.workers) await host.sh(`mkdir -p ${FOLDER}; cd ${FOLDER}; touch ready calls targets`);
    for (const { name } of stores) await rig.kubectl('label', 'node', name, `store=${name.split('-')[0]}`);
    await rig.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } });
    // As an operator's would be: every 2 s, and failed after two misses.
    const readinessProbe = {
      httpGet: { path: '/ready', port: 8080 },
      periodSeconds: 2,
      failureThreshold: 2,
      timeoutSeconds: probeSeconds,
    };
    const inStores = { nodeSelectorTerms: [{ matchExpressions: [{ key: 'store', operator: 'Exists' }] }] };
    const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: inStores } };
    const service = (name: string, spec: Json) => ({
      ...{ apiVersion: 'v1', kind: 'Service', metadata: { name, namespace: 'shop' } },
      spec: { selector: { app: 'stock' }, ...spec },
    });
    await rig.apply(
      service('stock', { type: 'NodePort', ports: [{ port: 80, targetPort: 8080, nodePort: NODE_PORT }] }),
      service('sales', { ports: [{ port: 80, targetPort: 8081 }] }),
      service('db', { clusterIP: 'None', ports: [{ port: 8081 }] }),
      workload('DaemonSet', 'stock', { ...this.podSpec(SERVER, { readinessProbe }), affinity }, 'shop'),
      workload('DaemonSet', 'till', this.podSpec(till(patience))),
    );
    await cluster.readyPods('app=stock', stores.length);
    await cluster.readyPods('app=till', rig.workers.length);
  }

  private podSpec(script: string, more: Json = {}): Json {
    const fromField = (name: string, fieldPath: string) => ({ name, valueFrom: { fieldRef: { fieldPath } } });
    const env = [fromField('NODE', 'spec.nodeName'), fromField('HOST_IP', 'status.hostIP')];
    const volumeMounts = [{ name: 'shop', mountPath: FOLDER }];
    return {
      automountServiceAccountToken: false,
      terminationGracePeriodSeconds: 1,
      // A query is sent once, so that a lost one shows.
      dnsConfig: {
        options: [
          { name: 'attempts', value: '1' },
          { name: 'timeout', value: '10' },
        ],
      },
      containers: [
        {
          name: 'main',
          image: this.cluster.rig.images.client,
          command: ['sh', '-c', script],
          env,
          volumeMounts,
          ...more,
        },
      ],
      volumes: [{ name: 'shop', hostPath: { path: FOLDER } }],
    };
  }
}
