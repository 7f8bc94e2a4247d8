import { serveWebhook } from '../../addons/webhook.js';
import { WEBHOOK_FLAGS } from '../add-on-flags.js';
import { webhookOptions } from '../add-on-options.js';
import { runInPod } from './run-in-pod.js';

await runInPod(WEBHOOK_FLAGS, (args, signal, log) => serveWebhook(webhookOptions(args), signal, log));
