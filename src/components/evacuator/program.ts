import { usageError } from '../../errors.js';
import { toggle } from '../../flags/flag.js';
import { KubeClient } from '../../kube/client.js';
import { podRoute } from '../../kube/pod-route.js';
import { Transport } from '../../kube/transport.js';
import { AS_NODE_HEADER, EVACUATOR } from '../../releases/keys.js';
import { runInPod } from '../run-in-pod.js';
import { EVACUATION_FLAGS, evacuationOptions, NOTICE_FLAGS, readNotice } from './flags.js';
import { watchNotice } from './notice.js';

const CORDON = toggle('cordon', 'Mark the node by a cordon, which it may set itself');

await runInPod({ ...EVACUATION_FLAGS, ...NOTICE_FLAGS, CORDON }, async (args, signal, log) => {
  const options = evacuationOptions(args, process.env.NODE_NAME);
  if (args.read(CORDON)) options.mark = { isCordon: true };
  const notice = readNotice(args);
  if (!notice) throw usageError('There is no notice to wait for', 'Give --on-notice.');
  const connect = (tokenHeader?: string): Transport =>
    new Transport(podRoute(process.env, EVACUATOR, tokenHeader), {
      signal,
      emit: (event) => event.type === 'warning' && log(`warning: ${event.message}`),
    });
  const [asNode, asAccount] = [connect(AS_NODE_HEADER), connect()];
  const [client, tainter] = [new KubeClient(asNode), new KubeClient(asAccount)];
  // A node may evict its own pods, but not change its taints.
  const marker = options.mark.taint && { find: client.find.bind(client), patch: tainter.patch.bind(tainter) };
  await watchNotice({ client, marker, signal, log }, options, notice).finally(() => {
    asNode.close();
    asAccount.close();
  });
});
