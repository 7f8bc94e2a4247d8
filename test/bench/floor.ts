// floor.ts KUBECONFIG NODES CONCURRENCY: a plain client that only runs one Job on each node. Prints its seconds.
import { readFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { mapConcurrently } from '../../src/async.js';
import { DEFAULT_SETTINGS } from '../../src/engine/settings.js';
import { convertTask } from '../../src/servant/actions.js';
import { jobManifest } from '../../src/servant/job.js';
import type { Json } from '../support/control-plane/api.js';
import { linesOf } from '../support/control-plane/follow.js';
import { JOBS } from '../support/fleet.js';
import { edgeNames } from '../support/large-fleet.js';

const [kubeconfig, count, concurrency] = process.argv.slice(2);
const { clusters, users } = JSON.parse(readFileSync(kubeconfig, 'utf8'));
const [{ cluster }, { user }] = [clusters[0], users[0]];
const agent = new https.Agent({
  keepAlive: true,
  ca: atob(cluster['certificate-authority-data']),
  cert: atob(user['client-certificate-data']),
  key: atob(user['client-key-data']),
});

async function open(method: string, path: string, body?: string): Promise<IncomingMessage> {
  const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
  const headers = { 'content-type': type, 'content-length': Buffer.byteLength(body ?? '') };
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    https
      .request(cluster.server + path, { method, agent, headers }, resolve)
      .on('error', reject)
      .end(body);
  });
  if (reply.statusCode! >= 300) throw new Error(`${method} ${path}: ${reply.statusCode}`);
  return reply;
}
const send = async (method: string, path: string, body?: string): Promise<Json> => json(await open(method, path, body));

const attempt = { serverMinor: Number((await send('GET', '/version')).minor), timeoutMs: 300_000, now: Date.now() };
const jobs = edgeNames(Number(count)).map((node) => {
  const manifest = jobManifest(convertTask(DEFAULT_SETTINGS, node, 'edge'), attempt);
  return { node, name: manifest.metadata.name, text: JSON.stringify(manifest) };
});

const startedAt = performance.now();
const waiting = new Map<string, () => void>();
const { metadata } = await send('GET', JOBS);
const watch = await open('GET', `${JOBS}?watch=true&resourceVersion=${metadata.resourceVersion}`);
void (async () => {
  for await (const line of linesOf(watch.setEncoding('utf8'))) {
    const { metadata, status } = JSON.parse(line).object;
    if (status.conditions?.some(({ type }: Json) => type === 'Complete')) waiting.get(metadata.name)?.();
  }
  throw new Error('The watch ended');
})();

// A patch that changes nothing is not stored, so each floor on a cluster needs a value of its own.
const patch = JSON.stringify({ metadata: { labels: { floor: `${attempt.now}` } } });
await mapConcurrently(jobs, Number(concurrency), async ({ node, name, text }) => {
  const completed = new Promise<void>((resolve) => waiting.set(name, resolve));
  await send('POST', JOBS, text);
  await completed;
  await send('PATCH', `/api/v1/nodes/${node}`, patch);
  await send('DELETE', `${JOBS}/${name}`, '{"propagationPolicy":"Background"}');
});
console.log((performance.now() - startedAt) / 1000);
process.exit();
