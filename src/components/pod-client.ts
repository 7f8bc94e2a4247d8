import { KubeClient } from '../kube/client.js';
import type { Route } from '../kube/route.js';
import { Transport } from '../kube/transport.js';

/** Runs `work` with a client on the pod's route, which logs the API server's warnings. */
export function withPodClient(
  route: Route,
  signal: AbortSignal,
  log: (line: string) => void,
  work: (client: KubeClient) => Promise<void>,
): Promise<void> {
  const transport = new Transport(route, {
    signal,
    emit: (event) => event.type === 'warning' && log(`warning: ${event.message}`),
  });
  return work(new KubeClient(transport)).finally(() => transport.close());
}
