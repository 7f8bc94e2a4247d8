import { WEBHOOK_FLAGS } from '../../cli/add-on-flags.js';
import { webhookOptions } from '../../cli/add-on-options.js';
import { runInPod } from '../run-in-pod.js';
import { serveWebhook } from './review.js';

await runInPod(WEBHOOK_FLAGS, (args, signal, log) => serveWebhook(webhookOptions(args), signal, log));
