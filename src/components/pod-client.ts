import { KubeClient } from '../kube/client.js';
import { podRoute } from '../kube/pod-route.js';
import { Transport } from '../kube/transport.js';

/** Runs `work` with a client that connects as the pod's ServiceAccount, and logs the API server's warnings. */
export function withPodClient(
  userAgent: string,
  signal: AbortSignal,
  log: (line: string) => void,
  work: (client: KubeClient) => Promise<void>,
): Promise<void> {
  const transport = new Transport(podRoute(process.env, userAgent), {
    signal,
    emit: (event) => event.type === 'warning' && log(`warning: ${event.message}`),
  });
  return work(new KubeClient(transport)).finally(() => transport.close());
}
