import { podRoute } from '../../kube/pod-route.js';
import { withPodClient } from '../pod-client.js';
import { runInPod } from '../run-in-pod.js';
import { POLICY_CONTROLLER, POLICY_CONTROLLER_FLAGS } from './policy.js';
import { syncPolicy } from './sync-policy.js';

await runInPod(POLICY_CONTROLLER_FLAGS, (args, signal, log) =>
  withPodClient(podRoute(process.env, POLICY_CONTROLLER), signal, log, (client) =>
    syncPolicy(client, args.readAll(POLICY_CONTROLLER_FLAGS), signal, log),
  ),
);
