import { withPodClient } from '../pod-client.js';
import { runInPod } from '../run-in-pod.js';
import { POLICY_CONTROLLER, POLICY_CONTROLLER_FLAGS } from './policy.js';
import { syncPolicy } from './sync-policy.js';

await runInPod(POLICY_CONTROLLER_FLAGS, (args, signal, log) => {
  const { labels, hubPort } = args.readAll(POLICY_CONTROLLER_FLAGS);
  const coreDnsLabels = Object.fromEntries(labels.map((label) => label.split('=') as [string, string]));
  return withPodClient(POLICY_CONTROLLER, signal, log, (client) =>
    syncPolicy(client, { coreDnsLabels, hubPort }, signal, log),
  );
});
