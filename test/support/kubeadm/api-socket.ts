import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { waitFor } from '../wait.js';
import type { Sandbox } from './sandbox.js';

/** Reads the API through one `kubectl proxy`, since a kubectl for each look would use more CPU than the cluster. */
export async function openApiSocket(
  { dir, enter }: Sandbox,
  kubectl: readonly string[],
): Promise<(path: string) => Promise<string>> {
  const socketPath = join(dir, 'api.sock');
  // It ends with the sandbox.
  spawn(enter[0], [...enter.slice(1), ...kubectl, 'proxy', `--unix-socket=${socketPath}`], { stdio: 'ignore' }).unref();
  const read = async (path: string) => {
    const [response] = (await once(get({ socketPath, path, agent: false }), 'response')) as [IncomingMessage];
    const body = await text(response);
    if (response.statusCode !== 200) throw new Error(`GET ${path}: ${response.statusCode} ${body}`);
    return body;
  };
  await waitFor('kubectl proxy', () => read('/version'));
  return read;
}
