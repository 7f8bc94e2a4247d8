import { KubeReader } from '../../kube/client.js';
import { nodePath } from '../../kube/paths.js';
import { podRoute } from '../../kube/pod-route.js';
import { Transport } from '../../kube/transport.js';
import { runInPod } from '../run-in-pod.js';
import { LISTENER_FLAGS, readListener } from '../webhooks/flags.js';
import { serveReviews } from '../webhooks/review-server.js';
import { readinessKeeper } from './review.js';

// The API server waits no longer for the keeper.
const NODE_TIMEOUT_MS = 5000;

await runInPod(LISTENER_FLAGS, async (args, signal, log) => {
  const route = podRoute(process.env, 'yurtctl-readiness-keeper');
  const transport = new Transport(route, { timeoutMs: NODE_TIMEOUT_MS, signal, emit: () => undefined });
  const reader = new KubeReader(transport);
  const keeper = readinessKeeper((name) => reader.get(nodePath(name), { once: true }), log);
  await serveReviews(keeper, readListener(args), signal, log).finally(() => transport.close());
});
