import type { RequestListener } from 'node:http';
import { logError } from '../common/program.js';
import { answerNodeRead } from './autonomy.js';
import type { DiskCache } from './cache.js';
import { rewriteFor } from './filters.js';
import { answerLocally } from './local.js';
import type { HubOptions } from './options.js';
import { forward } from './remote.js';
import { refuse, targetOf, type Exchange } from './request.js';
import type { Uplink } from './uplink.js';

export interface Hub {
  options: HubOptions;
  cache: DiskCache;
  uplink: Uplink;
  whyNotReady(): string | undefined;
}

export function proxyHandler(hub: Hub): RequestListener {
  return async (request, response) => {
    try {
      await route({ request, response, target: targetOf(request) }, hub);
    } catch (error) {
      logError(error);
      if (response.headersSent) response.destroy();
      else refuse(response, 500, String(error));
    }
  };
}

async function route(exchange: Exchange, { options, cache, uplink, whyNotReady }: Hub): Promise<void> {
  const { response, target } = exchange;
  const unready = whyNotReady();
  if (unready && !target.agent.startsWith('yurthub')) return refuse(response, 503, unready);

  const backend = uplink.pick();
  const local = { cache, uplink, defaultWatchSeconds: options['min-request-timeout'] };
  if (target.agent === 'kubelet') {
    if (target.resource === 'leases') {
      uplink.noteKubelet();
      return answerLocally(exchange, local);
    }
    if (target.resource === 'nodes' && target.verb === 'get') return answerNodeRead(exchange, cache, backend?.api);
    if (target.resource === 'subjectaccessreviews' && !backend) return void response.writeHead(502).end();
  }
  if (!backend) return answerLocally(exchange, local);
  return forward(exchange, backend, {
    cache: cache.covers(target) ? cache : undefined,
    rewrite: rewriteFor(target, options),
  });
}
