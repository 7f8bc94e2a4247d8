import { beforeAnyChange } from '../errors.js';
import type { Emit } from '../events.js';
import { KubeClient, KubeReader } from '../kube/client.js';
import { Connection } from '../kube/config/connection.js';
import { resolveTarget } from '../kube/config/kubeconfig.js';
import type { KubeconfigSource, Target } from '../kube/config/target.js';
import { Transport } from '../kube/transport.js';
import { parseServerVersion, type ServerVersion, type VersionInfo } from '../kube/version.js';

/** All that a command may use of the world outside the cluster. */
export interface Context extends KubeconfigSource {
  requestTimeoutMs?: number;
  emit: Emit;
  /** Asks the user a yes-or-no question. Undefined if there is no terminal. */
  confirm?: (question: string) => Promise<boolean>;
  /** Fires on Ctrl-C and SIGTERM. */
  signal: AbortSignal;
  /** Who is running this, for other runs that find the lock held. */
  identity: string;
  /** Pins the cluster for a long run, so that a change to the kubeconfig cannot redirect it. */
  target?: Target;
}

export interface Cluster {
  context: string;
  /** The namespace that kubectl would use without -n. */
  namespace: string;
  server: string;
  version: ServerVersion;
  reader: KubeReader;
}

/** The --kubeconfig and --context flags for a suggested command, which would otherwise act on the default cluster. */
export function clusterFlagsOf({ kubeconfig, context }: Pick<Context, 'kubeconfig' | 'context'>): string[] {
  return Object.entries({ kubeconfig, context }).flatMap(([name, text]) => (text ? [`--${name}=${text}`] : []));
}

interface ConnectOptions {
  /** Overrides the cluster that the kubeconfig names. */
  target?: Target;
  /** How many small requests to make at once. */
  concurrency?: number;
}

/** Planning gets the `cluster`, which can only read. The `client` is handed out under the lock. */
export async function connect(
  context: Context,
  { target: given, concurrency }: ConnectOptions = {},
): Promise<{ cluster: Cluster; client: KubeClient; close: () => void }> {
  const target = given ?? context.target ?? (await resolveTarget(context));
  const { emit, signal, requestTimeoutMs } = context;
  const transport = new Transport(new Connection(target), { emit, signal, timeoutMs: requestTimeoutMs });
  try {
    const reader = new KubeReader(transport, concurrency);
    const version = parseServerVersion(await reader.get<VersionInfo>('/version'));
    const cluster = {
      context: target.context,
      namespace: target.namespace || 'default',
      server: transport.server,
      version,
      reader,
    };
    emit({ type: 'connected', context: cluster.context, server: cluster.server, version: version.text });
    return { cluster, client: new KubeClient(transport, concurrency), close: () => transport.close() };
  } catch (error) {
    transport.close();
    throw error;
  }
}

/** Connects, runs `work` and disconnects, for a command that only reads. */
export async function reading<T>(
  context: Context,
  work: (cluster: Cluster) => Promise<T>,
  target?: Target,
): Promise<T> {
  const { cluster, close } = await beforeAnyChange(() => connect(context, { target }));
  return beforeAnyChange(() => work(cluster)).finally(close);
}

/** Connects, runs `work` and disconnects, for a command that writes but needs no lock. */
export async function connected<T>(
  context: Context,
  work: (client: KubeClient, cluster: Cluster) => Promise<T>,
): Promise<T> {
  const { cluster, client, close } = await beforeAnyChange(() => connect(context));
  return work(client, cluster).finally(close);
}
