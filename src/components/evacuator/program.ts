import { usageError } from '../../errors.js';
import { KubeClient } from '../../kube/client.js';
import { podRoute } from '../../kube/pod-route.js';
import { Transport } from '../../kube/transport.js';
import { runInPod } from '../run-in-pod.js';
import { EVACUATION_FLAGS, evacuationOptions, NOTICE_FLAGS, readNotice } from './flags.js';
import { watchNotice } from './notice.js';

await runInPod({ ...EVACUATION_FLAGS, ...NOTICE_FLAGS }, async (args, signal, log) => {
  const options = evacuationOptions(args, process.env.NODE_NAME);
  const notice = readNotice(args);
  if (!notice) throw usageError('There is no notice to wait for', 'Give --on-notice.');
  const transport = new Transport(podRoute(process.env, 'yurtctl-evacuator'), {
    signal,
    emit: (event) => event.type === 'warning' && log(`warning: ${event.message}`),
  });
  await watchNotice({ client: new KubeClient(transport), signal, log }, options, notice).finally(() =>
    transport.close(),
  );
});
