import { createServer } from 'node:http';
import { podRoute } from '../../kube/pod-route.js';
import { APPROVER } from '../../releases/keys.js';
import { withPodClient } from '../pod-client.js';
import { runInPod } from '../run-in-pod.js';
import { APPROVER_FLAGS } from './allowance.js';
import { approveRequests } from './approve.js';

const HEALTH_PORT = 2731;

await runInPod(APPROVER_FLAGS, (args, signal, log) => {
  const warn = (message: string): void => log(`warning: ${message}`);
  const health = createServer((_, response) => response.end('ok\n'));
  const onReady = (): void => void health.listen(HEALTH_PORT).unref();
  return withPodClient(podRoute(process.env, APPROVER), signal, log, (client) =>
    approveRequests({ client, signal, warn, log, onReady }, args.readAll(APPROVER_FLAGS)),
  );
});
