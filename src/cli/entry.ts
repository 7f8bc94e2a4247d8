import { homedir, hostname } from 'node:os';
import { basename } from 'node:path';
import { YurtctlError } from '../errors.js';
import { Interruption } from './exit.js';
import { main } from './main.js';

const controller = new AbortController();

function trapSignals(): AbortSignal {
  let wasSignalled = false;
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      const interruption = new Interruption(name);
      if (wasSignalled) process.exit(interruption.exitCode);
      wasSignalled = true;
      controller.abort(interruption);
    });
  }
  return controller.signal;
}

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
process.exitCode = await main(process.argv.slice(2), {
  programName: basename(process.argv[1] ?? '') === 'kubectl-yurt' ? 'kubectl yurt' : 'yurtctl',
  env,
  get stdin() {
    return process.stdin;
  },
  stdout,
  stderr,
  homeDir: homedir(),
  identity: `${env.USER ?? env.USERNAME ?? 'yurtctl'}@${hostname()} (pid ${process.pid})`,
  trapSignals,
});
