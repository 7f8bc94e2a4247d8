import { Interruption } from './errors.js';

/** The first signal aborts the controller, and the second ends the process. */
export function trapSignals(controller: AbortController): AbortSignal {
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
