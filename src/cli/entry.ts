import { homedir, hostname } from 'node:os';
import { basename } from 'node:path';
import { Interruption } from './exit.js';
import { main } from './main.js';

function trapSignals(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      const interruption = new Interruption(name);
      if (controller.signal.aborted) process.exit(interruption.exitCode);
      controller.abort(interruption);
    });
  }
  return controller.signal;
}

// A reader that goes away, as `head` does, must not kill a run between two writes to the cluster.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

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
