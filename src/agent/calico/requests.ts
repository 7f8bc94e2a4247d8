import type { IncomingMessage } from 'node:http';
import { pause } from '../../async.js';
import { offlineTokenAnswer } from '../clients/tokens.js';
import type { HubAnswer } from '../hub/client.js';
import { answersOk } from '../network.js';
import type { Forwarder } from '../proxy/forward.js';
import { failureAnswer, jsonAnswer, type RequestHandler } from '../proxy/status.js';
import { CALICO_NODE, LENT_TOKEN_SUFFIX, PLUGIN_USER_AGENT } from './plugin.js';

const CALICO_API = '/apis/crd.projectcalico.org/v1';
const IPAM = new RegExp(`^${CALICO_API}/(ipamblocks|ipamhandles|blockaffinities)(/|$)`);
const PLUGIN_TOKEN = /^\/api\/v1\/namespaces\/[^/]+\/serviceaccounts\/(calico-cni-plugin|calico-node|canal)\/token$/;
const POLICIES = new RegExp(`^(/apis/networking.k8s.io/v1|${CALICO_API})/(global)?networkpolicies$`);
// The plugin reads this first, before it starts or stops a pod.
const FIRST_READ = `${CALICO_API}/clusterinformations/default`;
const FELIX_READINESS = 'http://127.0.0.1:9099/readiness';
const FELIX_POLL_MS = 200;

const unavailable = (why: string): HubAnswer =>
  failureAnswer(503, 'ServiceUnavailable', `the API server is out of reach, and ${why}`);

/** Handles Calico's requests that the hub would answer wrongly offline. Online, they pass unchanged. */
export class CalicoRequests {
  constructor(
    private readonly forwarder: Pick<Forwarder, 'ask'>,
    private readonly felix = { isReady: () => answersOk(FELIX_READINESS, 1000), timeoutMs: 60_000 },
  ) {}

  /** Returns undefined for a request that needs no special handling. */
  handlerOf(request: IncomingMessage, path: string, query: URLSearchParams): RequestHandler | undefined {
    const offline = this.offlineAnswerTo(request, path, query);
    return (
      offline &&
      (async (body) => {
        const answer = await this.forwarder.ask(request, body);
        return answer.isFromCloud ? answer : offline(answer);
      })
    );
  }

  private offlineAnswerTo(
    { method, headers }: IncomingMessage,
    path: string,
    query: URLSearchParams,
  ): ((ofHub: HubAnswer) => HubAnswer | Promise<HubAnswer>) | undefined {
    const { 'user-agent': userAgent = '', authorization = '' } = headers;
    const token = authorization.replace(/^Bearer /, '');
    // Offline the hub reports a write as successful, so Calico would believe that it had claimed an address.
    if (method !== 'GET' && IPAM.test(path)) return () => unavailable('only it can allocate an address');
    // calico-node does not start without a token for its plugin. Offline, its own is the only one that is known here.
    if (method === 'POST' && PLUGIN_TOKEN.test(path) && !userAgent.startsWith('kubelet/'))
      return () => jsonAnswer(201, JSON.stringify(offlineTokenAnswer(token + LENT_TOKEN_SUFFIX)));
    if (userAgent === PLUGIN_USER_AGENT && path === FIRST_READ) return (ofHub) => this.onceFelixIsReady(ofHub);
    // The hub says 404 for a list that it has not cached. Felix would conclude that there are no policies.
    if (userAgent.startsWith(`${CALICO_NODE}/`) && POLICIES.test(path) && !query.has('watch'))
      return (ofHub) => (ofHub.status === 404 ? unavailable('the hub has not cached these policies') : ofHub);
    return undefined;
  }

  /** After a boot, a pod that started before Felix would be open to every caller. */
  private async onceFelixIsReady(answer: HubAnswer): Promise<HubAnswer> {
    const deadline = performance.now() + this.felix.timeoutMs;
    while (!(await this.felix.isReady())) {
      if (performance.now() > deadline) return unavailable('Felix does not enforce the policies yet');
      await pause(FELIX_POLL_MS);
    }
    return answer;
  }
}
