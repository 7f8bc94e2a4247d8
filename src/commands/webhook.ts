import type { Command } from '../cli/command.js';
import { EXIT } from '../cli/exit.js';
import { GUARD_FLAGS, serveGuard } from '../components/volume-guard/review.js';
import { LISTENER_FLAGS } from '../components/webhooks/flags.js';

export const webhookCommand: Command = {
  name: 'webhook',
  summary: 'Run the admission server that keeps cloud disks off edge nodes',
  note: '`convert --volume-guard` runs it in the cluster for you.',
  groups: { Options: { ...LISTENER_FLAGS, ...GUARD_FLAGS } },
  examples: [['--tls-cert-file tls.crt --tls-private-key-file tls.key', 'Serve on port 2730']],
  async run(call) {
    call.ignoreFormat();
    await serveGuard(call.args, call.io.trapSignals(), call.log);
    return EXIT.ok;
  },
};
