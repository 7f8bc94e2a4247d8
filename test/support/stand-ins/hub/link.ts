import { mustRun, run } from '../../run.js';
import { logError } from '../common/program.js';
import type { HubOptions } from './options.js';

const RECHECK_MS = 60_000;

/** Keeps the link that holds the pods' address for the hub, and gives a function that deletes it. */
export async function keepLink({
  'dummy-if-name': name,
  'dummy-if-ip': address,
}: HubOptions): Promise<() => Promise<unknown>> {
  // Any link of that name will do, whatever its type.
  async function ensure() {
    if ((await run('ip', ['link', 'show', name])).code !== 0)
      await mustRun('ip', ['link', 'add', name, 'type', 'dummy']);
    await mustRun('ip', ['address', 'replace', address, 'dev', name]);
  }
  await ensure();
  setInterval(() => ensure().catch(logError), RECHECK_MS);
  return () => run('ip', ['link', 'delete', name]);
}
