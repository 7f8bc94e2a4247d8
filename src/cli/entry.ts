import { homedir, hostname } from 'node:os';
import { basename } from 'node:path';
import { YurtctlError } from '../errors.js';
import { main } from './main.js';
import { trapSignals } from './signals.js';

const controller = new AbortController();

// A reader that goes away, as `head` does, must not kill a run between two writes to the cluster, but does stop it.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', () => {
    controller.abort(
      new YurtctlError(
        'OutputClosed',
        'Its output was closed, so the run stopped',
        'Run the same command again to finish.',
      ),
    );
  });
}

const { env, stdout, stderr } = process;
const running = main(process.argv.slice(2), {
  programName: basename(process.argv[1] ?? '') === 'kubectl-yurt' ? 'kubectl yurt' : 'yurtctl',
  env,
  get stdin() {
    return process.stdin;
  },
  stdout,
  stderr,
  homeDir: homedir(),
  identity: `${env.USER ?? env.USERNAME ?? 'yurtctl'}@${hostname()} (pid ${process.pid})`,
  trapSignals: () => trapSignals(controller),
});
// No top-level await, since this is also bundled as CommonJS. A run that never settles must not pass for a success.
process.exitCode = 1;
void running.then((code) => (process.exitCode = code));
