import type { IncomingMessage } from 'node:http';
import { buffer } from 'node:stream/consumers';
import type { CalicoLists } from '../calico/lists.js';
import type { CalicoRequests } from '../calico/requests.js';
import { serveSlices } from '../endpoints/serve.js';
import type { SliceStore } from '../endpoints/store.js';
import { asksForRootCa, type CaDelivery } from '../host-ca/delivery.js';
import type { Swaps } from '../pods/swaps.js';
import type { Forwarder } from './forward.js';
import { isKnownToHub, withoutProtobuf } from './kinds.js';
import type { KubeletRequests } from './kubelet.js';
import type { NodeWatch } from './nodes.js';
import type { Handler } from './servers.js';
import { refuse, refuseForHub } from './status.js';

const SLICES = /^\/apis\/discovery\.k8s\.io\/v1\/(?:namespaces\/([^/]+)\/)?endpointslices$/;
// The User-Agents of the clients whose endpoints the hub would filter. authorizeClients puts a slash before the
// User-Agent of a client that may not use the hub's cache.
const ROUTING_CLIENTS = /^\/?(kube-proxy|coredns|nginx-ingress-controller)(\/|$)/i;

/** The handlers among which the router chooses. */
export interface Routes {
  forwarder: Forwarder;
  slices: SliceStore;
  kubelet: KubeletRequests;
  calico: Pick<CalicoRequests, 'handlerOf'>;
  /** Undefined if the cluster's CA signed the hub's certificate. */
  delivery?: Pick<CaDelivery, 'addTo'>;
  swaps?: Pick<Swaps, 'answersWatch'>;
  nodes?: Pick<NodeWatch, 'answers'>;
  calicoLists?: Pick<CalicoLists, 'answers'>;
  refusesStreaming: boolean;
  /** Called when a client that the agent does not answer itself has asked the hub for slices. */
  onSharedSlices?: () => void;
  /** Called for each request but an upgrade, before it is routed. */
  onRequest?: (request: IncomingMessage, path: string, query: URLSearchParams) => void;
}

/** Forwards requests to the hub unchanged, except for the few handled here. Trusts the User-Agent. */
export function router(routes: Routes): Handler {
  const { forwarder, slices, kubelet, calico, delivery, swaps, nodes, refusesStreaming, onRequest } = routes;
  return (request, response, isUpgrade) => {
    if (isUpgrade) return forwarder.upgrade(request, response);
    const [path = '', search] = (request.url ?? '').split(/\?(.*)/s);
    const query = new URLSearchParams(search);
    const userAgent = request.headers['user-agent'] ?? '';
    onRequest?.(request, path, query);
    if (!isKnownToHub(path)) request.headers.accept = withoutProtobuf(request.headers.accept);
    const asked = request.method === 'GET' && ROUTING_CLIENTS.test(userAgent) && SLICES.exec(path);
    // The hub's cache cannot answer a streaming watch. client-go takes this as an old server's refusal, and lists.
    if (query.get('sendInitialEvents') === 'true' && (refusesStreaming || asked))
      return refuse(response, 422, 'Invalid', 'sendInitialEvents is not supported behind the hub');
    if (asked) return void serveSlices(slices, { namespace: asked[1], query }, response);
    if (request.method === 'GET' && SLICES.test(path)) routes.onSharedSlices?.();
    if (nodes?.answers(request, response, path, query)) return;
    if (routes.calicoLists?.answers(request, response, path, query)) return;
    const isKubeletsRead = request.method === 'GET' && userAgent.startsWith('kubelet/');
    if (isKubeletsRead && path === '/api/v1/pods' && query.has('watch') && swaps?.answersWatch(response)) return;
    if (delivery && isKubeletsRead && asksForRootCa(path, query))
      return forwarder.forwardEdited(request, response, delivery.addTo);
    const handler = kubelet.handlerOf(request, path, query) ?? calico.handlerOf(request, path, query);
    if (!handler) return void forwarder.forward(request, response);
    buffer(request)
      .then(handler)
      .then(({ status, rawHeaders, body }) => response.writeHead(status, rawHeaders).end(body))
      .catch((error: unknown) => refuseForHub(response, error as Error));
  };
}
