import { EVACUATION_FLAGS, NOTICE_FLAGS } from '../../cli/add-on-flags.js';
import { evacuationOptions, noticeOf } from '../../cli/add-on-options.js';
import { usageError } from '../../errors.js';
import { KubeClient } from '../../kube/client.js';
import { podRoute } from '../../kube/pod-route.js';
import { Transport } from '../../kube/transport.js';
import { runInPod } from '../run-in-pod.js';
import { watchNotice } from './notice.js';

await runInPod({ ...EVACUATION_FLAGS, ...NOTICE_FLAGS }, async (args, signal, log) => {
  const options = evacuationOptions(args, process.env.NODE_NAME);
  const notice = noticeOf('on-notice', args.raw('on-notice'), args.given('notice-header'));
  if (!notice) throw usageError('There is no notice to wait for', 'Give --on-notice.');
  const transport = new Transport(podRoute(process.env, 'yurtctl-evacuator'), {
    signal,
    emit: (event) => event.type === 'warning' && log(`warning: ${event.message}`),
  });
  await watchNotice({ client: new KubeClient(transport), signal, log }, options, notice).finally(() =>
    transport.close(),
  );
});
