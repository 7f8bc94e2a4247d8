import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { messageOf } from '../../errors.js';
import type { OwnPods } from '../endpoints/own-pods.js';
import { serveSlices } from '../endpoints/serve.js';
import type { SliceStore } from '../endpoints/store.js';
import type { Log } from '../system.js';
import type { Forwarder, Tap } from './forward.js';
import { refuse } from './status.js';

const SLICES = /^\/apis\/discovery\.k8s\.io\/v1\/(?:namespaces\/([^/]+)\/)?endpointslices$/;
const POD = /^\/api\/v1\/namespaces\/([^/]+)\/pods\/([^/]+)(\/status)?$/;
// Those whose endpoints the hub's own filter would narrow.
const ROUTING_CLIENTS = /^(kube-proxy|coredns|nginx-ingress-controller)(\/|$)/i;

export interface Routes {
  forwarder: Forwarder;
  slices: SliceStore;
  /** Absent where pods' readiness is left to the API server. */
  ownPods?: OwnPods;
  refusesStreaming: boolean;
  log: Log;
}

/** Everything goes to the hub as it came, but for the few requests named here. */
export function router({ forwarder, slices, ownPods, refusesStreaming, log }: Routes): RequestListener {
  const guarded =
    (read: (body: string) => void) =>
    (body: string): void => {
      try {
        read(body);
      } catch (error) {
        log(`a pod's status cannot be read: ${messageOf(error)}`);
      }
    };

  const tapOf = ({ method, headers }: IncomingMessage, path: string): Tap | undefined => {
    if (!ownPods || !headers['user-agent']?.startsWith('kubelet/')) return undefined;
    // It registers its Node at each start.
    if (method === 'POST' && path === '/api/v1/nodes') ownPods.noteKubeletStart();
    const [, namespace = '', name, isStatus] = POD.exec(path) ?? [];
    if (name === undefined) return undefined;
    const key = `${namespace}/${name}`;
    if (method === 'PATCH' && isStatus) return { onRequest: guarded((body) => ownPods.notePatch(key, body)) };
    if (method !== 'GET') return undefined;
    // The kubelet decodes whichever type comes back.
    const asJson = { accept: 'application/json', 'accept-encoding': 'identity' };
    return { headers: asJson, onResponse: guarded((body) => ownPods.noteRead(key, body)) };
  };

  return (request: IncomingMessage, response: ServerResponse) => {
    const [path = '', search] = (request.url ?? '').split(/\?(.*)/s);
    const query = new URLSearchParams(search);
    if (path === '/yurtctl/healthz') return response.end();
    if (path === '/yurtctl/readyz') return response.writeHead(slices.isOpen ? 200 : 503).end();

    const asked =
      request.method === 'GET' && ROUTING_CLIENTS.test(request.headers['user-agent'] ?? '') && SLICES.exec(path);
    // The hub's cache cannot answer a streaming watch. client-go takes this as an old server's refusal, and lists.
    if (query.get('sendInitialEvents') === 'true' && (refusesStreaming || asked))
      return refuse(response, 422, 'Invalid', 'sendInitialEvents is not supported behind the hub');
    if (asked) return void serveSlices(slices, { namespace: asked[1], query }, response);
    forwarder.forward(request, response, tapOf(request, path));
  };
}
