// A stand-in for YurtHub v1.7.0 in edge mode. It has no certificate rotation, --join-token, protobuf replies,
// connection upgrades, service topology, cache clean-up, metrics or pod upgrades, and it prefers the first healthy server.
import { appendFileSync, mkdirSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { parseFlags, usage } from '../common/flags.js';
import { fatal, listen, log, orDie, VERSION } from '../common/program.js';
import { DiskCache } from './cache.js';
import { hasExpired, obtainCertificates } from './certificates.js';
import { podAddress } from './filters.js';
import { keepLink } from './link.js';
import { fixedPath, HUB_FLAGS, validate } from './options.js';
import { proxyHandler, type Hub } from './proxy.js';
import { followPrerequisites } from './readiness.js';
import { targetOf } from './request.js';
import { Uplink } from './uplink.js';

const CERTIFICATE_WAIT_SECONDS = 240;

async function main(): Promise<void> {
  const flags = parseFlags(HUB_FLAGS, process.argv.slice(2));
  if (flags.help) return console.log(usage(HUB_FLAGS));
  if (flags.version) return console.log(`yurthub: ${VERSION}`);
  const options = validate(flags);

  let deleteLink: (() => Promise<unknown>) | undefined = undefined;
  for (const signal of ['SIGTERM', 'SIGINT']) {
    process.on(signal, () => void Promise.resolve(deleteLink?.()).finally(() => process.exit()));
  }

  const cache = new DiskCache(options['disk-cache-path']);
  // No port opens before this, so a hub that waits for approval refuses connections.
  const certificates = await orDie(obtainCertificates(options), CERTIFICATE_WAIT_SECONDS, 'no certificates');
  exitOnExpiry(certificates.client, certificates.serving);
  if (options['enable-dummy-if']) deleteLink = await keepLink(options);
  leaveErrorJournal();

  const uplink = new Uplink(options, certificates, cache);
  await uplink.start();
  const hub: Hub = { options, cache, uplink, whyNotReady: () => 'starting' };
  await serve(hub, certificates.serving);
  log('serving');
}

async function serve(hub: Hub, servingPem: string): Promise<void> {
  const { options } = hub;
  const proxy = proxyHandler(hub);
  // Node drops an idle connection after 5 s, which Go clients can race with; the real hub keeps it.
  const plain = () => createServer({ keepAliveTimeout: 0 }, proxy);
  const secure = () => createTlsServer({ keepAliveTimeout: 0, cert: servingPem, key: servingPem }, proxy);
  const pods = podAddress(options);

  await listen(plain(), options['bind-proxy-address'], options['proxy-port']);
  if (options['enable-dummy-if']) await listen(plain(), pods.host, options['proxy-port']);
  await listen(secure(), pods.host, pods.port);
  await listen(secure(), options['node-ip'], options['multiplexer-port']);
  await listen(createServer(healthHandler(hub)), options['bind-address'], options['serve-port']);
  hub.whyNotReady = followPrerequisites(options, hub.cache);
}

const KUBELETS_PODS = targetOf({ url: '/api/v1/pods', headers: { 'user-agent': 'kubelet' } });

function healthHandler(hub: Hub): RequestListener {
  return ({ url }, response) => {
    const problem = url === '/v1/readyz' && hub.whyNotReady();
    if (problem) response.writeHead(500).end(`${problem}\n`);
    else if (url === '/v1/readyz' || url === '/v1/healthz') response.end('OK');
    else if (url === '/pods') response.end(JSON.stringify(hub.cache.answer(KUBELETS_PODS)));
    else response.writeHead(404).end();
  };
}

/** The real hub makes this file whatever --root-dir says, so a revert has to remove it. */
function leaveErrorJournal(): void {
  const dir = fixedPath('/var/lib/yurthub/autonomy');
  mkdirSync(dir, { recursive: true });
  appendFileSync(`${dir}/aof`, '');
}

/** In place of rotation: the next start reads or requests new ones. */
function exitOnExpiry(...pems: string[]): void {
  const check = () => pems.some(hasExpired) && fatal('a certificate has expired');
  check();
  setInterval(check, 10_000);
}

main().catch(fatal);
