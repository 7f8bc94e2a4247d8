import { createServer } from 'node:http';
import { KubeClient } from '../../kube/client.js';
import { podRoute } from '../../kube/pod-route.js';
import { Transport } from '../../kube/transport.js';
import { APPROVER } from '../../releases/keys.js';
import { runInPod } from '../run-in-pod.js';
import { APPROVER_FLAGS } from './allowance.js';
import { approveRequests } from './approve.js';

const HEALTH_PORT = 2731;

await runInPod(APPROVER_FLAGS, async (args, signal, log) => {
  const warn = (message: string): void => log(`warning: ${message}`);
  const transport = new Transport(podRoute(process.env, APPROVER), {
    signal,
    emit: (event) => event.type === 'warning' && warn(event.message),
  });
  const health = createServer((_, response) => response.end('ok\n'));
  const onReady = (): void => void health.listen(HEALTH_PORT).unref();
  const approving = { client: new KubeClient(transport), signal, warn, log, onReady };
  await approveRequests(approving, args.readAll(APPROVER_FLAGS)).finally(() => transport.close());
});
