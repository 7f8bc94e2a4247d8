import type { Json } from '../control-plane/index.js';
import { waitFor } from '../wait.js';
import { barePod, fetchLine } from '../workloads.js';
import type { KubeadmCluster } from './cluster.js';
import type { Host } from './host.js';

// On each host, and so within reach while its link is cut.
const FOLDER = '/run/shop';
const PORT = 8080;
const LOST = 'lost';

const COLLECTIONS = {
  slices: '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices?labelSelector=kubernetes.io/service-name=shop',
  endpoints: '/api/v1/namespaces/default/endpoints?fieldSelector=metadata.name=shop',
};

/** A Service of pods that answer with their names, and a client that keeps calling its address. */
export class Shop {
  private constructor(
    private readonly rig: KubeadmCluster,
    private readonly servers: Record<string, Host>,
    private readonly clientHost: Host,
  ) {}

  static async open(rig: KubeadmCluster, servers: Record<string, Host>, clientHost: Host): Promise<Shop> {
    const shop = new Shop(rig, servers, clientHost);
    for (const [name, host] of Object.entries(servers))
      await host.sh(`mkdir -p ${FOLDER}/${name}; cd ${FOLDER}/${name}; echo ${name} >name; touch ready`);
    const readinessProbe = {
      httpGet: { path: '/ready', port: PORT },
      periodSeconds: 1,
      timeoutSeconds: 10,
      failureThreshold: 1,
    };
    await rig.apply(
      {
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { name: 'shop' },
        spec: { selector: { app: 'shop' }, ports: [{ port: PORT }] },
      },
      ...Object.entries(servers).map(([name, host]) => ({
        ...shop.pod(name, host, `exec httpd -f -p ${PORT} -h ${FOLDER}/${name}`, { readinessProbe }),
        metadata: { name, labels: { app: 'shop' } },
      })),
    );
    await shop.waitUntilListed(Object.keys(servers));
    const { clusterIP } = (await rig.getJson('/api/v1/namespaces/default/services/shop')).spec;
    const call = `${fetchLine(`http://${clusterIP}:${PORT}/name`, 10)} || echo ${LOST}`;
    await rig.apply(shop.pod('till', clientHost, `while sleep 0.1; do ${call}; done >>${FOLDER}/calls`));
    await shop.waitUntilAnsweredBy(Object.keys(servers));
    return shop;
  }

  /** The server answers calls either way. */
  async setProbe(name: string, passes: boolean): Promise<void> {
    await this.servers[name]!.sh(`${passes ? 'touch' : 'rm'} ${FOLDER}/${name}/ready`);
  }

  /** Who answered each call so far, or `lost`. */
  async calls(): Promise<string[]> {
    return (await this.clientHost.sh(`cat ${FOLDER}/calls`)).split('\n').slice(0, -1);
  }

  /** Waits until the Endpoints and the EndpointSlices both have these pods as ready, and no other. */
  async waitUntilListed(names: string[]): Promise<void> {
    await waitFor(
      `the Service to list ${names.join(', ')}`,
      async () => {
        for (const [kind, path] of Object.entries(COLLECTIONS)) {
          const listed = (await this.rig.getJson(path)).items.flatMap(readyIn).sort().join();
          if (listed !== names.join()) throw new Error(`the ${kind} have ${listed}`);
        }
        return true;
      },
      { timeoutMs: 60_000 },
    );
  }

  /** Waits for a run of new calls that these pods answered, and no other. One pod of three misses 40 once in 10 million. */
  async waitUntilAnsweredBy(names: string[]): Promise<void> {
    const from = (await waitFor('the client to start', () => this.calls())).length;
    await waitFor(`calls to be answered by ${names.join(', ')}`, async () => {
      const run = (await this.calls()).slice(from).slice(-40);
      const answering = [...new Set(run)].sort().join();
      if (answering !== names.join()) throw new Error(`the last were answered by ${answering}`);
      return run.length === 40;
    });
  }

  /** The function that it gives names the pods that were ready in every version of the Service's lists since. */
  async recordListings(): Promise<() => Promise<string[]>> {
    const starts = await Promise.all(
      Object.values(COLLECTIONS).map(async (path) => ({ path, list: await this.rig.getJson(path) })),
    );
    return async () => {
      const versions: Json[] = [];
      for (const { path, list } of starts) {
        const watch = `${path}&watch=true&timeoutSeconds=2&resourceVersion=${list.metadata.resourceVersion}`;
        const events = (await this.rig.kubectl('get', '--raw', watch)).split('\n').filter(Boolean);
        versions.push(...list.items, ...events.map((line) => JSON.parse(line).object));
      }
      return Object.keys(this.servers).filter((name) => versions.every((version) => readyIn(version).includes(name)));
    };
  }

  private pod(name: string, { name: nodeName }: Host, script: string, more: Json = {}): Json {
    const volumeMounts = [{ name: 'shop', mountPath: FOLDER }];
    return barePod(name, {
      nodeName,
      automountServiceAccountToken: false,
      terminationGracePeriodSeconds: 1,
      containers: [{ name, image: this.rig.images.client, command: ['sh', '-c', script], volumeMounts, ...more }],
      volumes: [{ name: 'shop', hostPath: { path: FOLDER, type: 'DirectoryOrCreate' } }],
    });
  }
}

function readyIn({ endpoints, subsets }: Json): string[] {
  return [
    ...(endpoints ?? []).filter(({ conditions }: Json) => conditions.ready),
    ...(subsets ?? []).flatMap(({ addresses = [] }: Json) => addresses),
  ].map(({ targetRef }) => targetRef.name);
}
