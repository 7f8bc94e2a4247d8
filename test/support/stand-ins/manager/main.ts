// A stand-in for yurt-manager v1.7.0 with three of its controllers. It copies no labels or taints from a pool to
// its nodes, and it has no /convert and no metrics.
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { Api } from '../../control-plane/api.js';
import { parseFlags, usage } from '../common/flags.js';
import { fatal, listen, log, orDie, VERSION } from '../common/program.js';
import { admissionHandler, reviewersFor } from './admission.js';
import { createClients } from './clients.js';
import { runCsrApprover } from './csr-approver.js';
import { lead } from './leader.js';
import { POOL_API, runNodePools } from './node-pools.js';
import { MANAGER_FLAGS, validate, type ManagerOptions } from './options.js';
import { runPodBinding } from './pod-binding.js';
import { keepWebhooksSetUp } from './webhook-setup.js';

const WEBHOOK_SETUP_SECONDS = 20;
const FIRST_LIST_SECONDS = 120;

const CONTROLLERS = {
  'csr-approver-controller': runCsrApprover,
  'pod-binding-controller': runPodBinding,
  'nodepool-controller': runNodePools,
};

async function main(): Promise<void> {
  const flags = parseFlags(MANAGER_FLAGS, process.argv.slice(2));
  if (flags.help) return console.log(usage(MANAGER_FLAGS));
  if (flags.version) return console.log(`yurt-manager version: ${VERSION}`);
  const options = validate(flags);
  // As a container's first process, it would otherwise ignore these.
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => process.exit());

  const clients = createClients(options.kubeconfig || process.env.KUBECONFIG);
  if (options.enabled.has('nodepool-controller') && !(await clients.base.tryGet(POOL_API))) {
    throw new Error('the NodePool CRD is not installed');
  }
  await serveWebhooks(options, clients.base);
  // Ready from here on, whether or not the controllers can do their work.
  await serveOk(options['health-probe-addr'], ['/healthz', '/readyz']);
  await serveOk(options['metrics-addr'], ['/metrics']);

  if (options['leader-elect'])
    await lead(clients.base, options['working-namespace'], options['leader-elect-resource-name']);
  const started = [...options.enabled].map((name) => CONTROLLERS[name](clients.base, clients.of(name)));
  await orDie(Promise.all(started), FIRST_LIST_SECONDS, 'the controllers could not list what they watch');
  log('controllers are running');
}

async function serveWebhooks(options: ManagerOptions, api: Api): Promise<void> {
  const reviewers = reviewersFor(options, api);
  if (reviewers.size === 0) return;
  const server = createTlsServer({ keepAliveTimeout: 0 }, admissionHandler(reviewers));
  const setUp = keepWebhooksSetUp(api, options['working-namespace'], reviewers, (pair) =>
    server.setSecureContext(pair),
  );
  await orDie(setUp, WEBHOOK_SETUP_SECONDS, 'the webhook Secret and both configurations could not be filled in');
  await listen(server, '0.0.0.0', Number(process.env.WEBHOOK_PORT || 10273));
}

async function serveOk(address: string, paths: string[]): Promise<void> {
  if (address === '0') return;
  const [, host, port] = /^\[?(.*?)\]?:(\d+)$/.exec(address) ?? [];
  if (!port) throw new Error(`"${address}" is not [HOST]:PORT`);
  const server = createServer(({ url }, response) =>
    paths.includes(url!) ? response.end('ok') : response.writeHead(404).end(),
  );
  await listen(server, host || undefined, Number(port));
}

main().catch(fatal);
