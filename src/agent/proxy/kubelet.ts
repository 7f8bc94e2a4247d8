import type { IncomingMessage } from 'node:http';
import { FIRST_MINOR_WITH_STABLE_HASH } from '../../cluster/pods/images.js';
import { messageOf } from '../../errors.js';
import type { PodTokens } from '../clients/tokens.js';
import type { OwnPods } from '../endpoints/own-pods.js';
import type { HubAnswer } from '../hub/client.js';
import type { NewerFields } from '../pods/newer-fields.js';
import { withoutPulls } from '../pods/pull-policy.js';
import type { StuckPods } from '../pods/stuck.js';
import type { Swaps } from '../pods/swaps.js';
import type { Log } from '../system.js';
import { Deadline } from './deadline.js';
import { AS_JSON, type Forwarder } from './forward.js';
import { failureAnswer, jsonAnswer, type RequestHandler } from './status.js';

const POD = /^\/api\/v1\/namespaces\/([^/]+)\/pods\/([^/]+)(\/status)?$/;
const NODE = /^\/api\/v1\/nodes\/([^/]+)(\/status)?$/;
const TOKEN = /^\/api\/v1\/namespaces\/([^/]+)\/serviceaccounts\/[^/]+\/token$/;
// The prefix of a token that is signed with a shared key (HS256), which the API server never issues.
const MADE_UP_TOKEN = btoa('{"alg":"HS256",');
// The hub logs six errors for each read of the Node that it fails.
const NODE_READ_BACKOFF_MS = 30_000;

export interface KubeletLinks {
  forwarder: Forwarder;
  /** The text of an object in the hub's cache, by its resource and `NAMESPACE/NAME` or name. */
  cached: (resource: 'pods' | 'nodes', name: string) => string | undefined;
  /** Undefined if pods' readiness is left to the API server. */
  ownPods?: OwnPods;
  /** `newerFields`, `stuckPods` and `swaps` are undefined with --no-offline-start. */
  newerFields?: Pick<NewerFields, 'restoreIn'>;
  stuckPods?: StuckPods;
  swaps?: Pick<Swaps, 'notePodPatch'>;
  tokens: Pick<PodTokens, 'answerOffline'>;
  onStart: () => void;
  log: Log;
}

/** The kubelet's requests about its pods, their tokens and its Node, which the agent reads, and offline may answer. */
export class KubeletRequests {
  private nodeFailedAt = -Infinity;

  constructor(
    private readonly links: KubeletLinks,
    private readonly deadline = new Deadline(),
  ) {}

  /** Returns undefined for a request that goes to the hub unchanged. */
  handlerOf(request: IncomingMessage, path: string, query: URLSearchParams): RequestHandler | undefined {
    const { method, headers } = request;
    const client = /^kubelet\/(?:v1\.(\d+))?/.exec(headers['user-agent'] ?? '');
    if (!client) return undefined;
    // The kubelet registers its Node at each start.
    if (method === 'POST' && path === '/api/v1/nodes') this.links.onStart();
    const isList = method === 'GET' && path === '/api/v1/pods' && !query.has('watch');
    if (isList && this.links.stuckPods && Number(client[1]) >= FIRST_MINOR_WITH_STABLE_HASH)
      return (body) => this.listPods(request, body);

    const [, namespace = '', pod, ofPod] = POD.exec(path) ?? [];
    if (pod && method === 'GET' && !ofPod) return (body) => this.readPod(request, body, `${namespace}/${pod}`);
    if (pod && method === 'PATCH' && ofPod) return (body) => this.patchPod(request, body, `${namespace}/${pod}`);
    const [, ofAccount] = TOKEN.exec(path) ?? [];
    if (ofAccount && method === 'POST') return (body) => this.requestToken(request, body, ofAccount);
    const [, node, ofNode] = NODE.exec(path) ?? [];
    if (node && method === 'GET' && !ofNode) return (body) => this.readNode(request, body, node);
    if (node && method === 'PATCH' && ofNode) return (body) => this.patchNode(request, body);
    return undefined;
  }

  private async listPods(request: IncomingMessage, body: Buffer): Promise<HubAnswer> {
    const isCached = ({ status, isFromCloud }: HubAnswer): boolean => status === 200 && !isFromCloud;
    const first = await this.links.forwarder.ask(request, body);
    if (!isCached(first)) return first;
    const answer = await this.links.forwarder.ask(request, body, AS_JSON);
    const edited = isCached(answer) && this.guarded(() => this.forOfflineStart(answer.body.toString()));
    return edited ? jsonAnswer(200, edited) : answer;
  }

  private forOfflineStart(list: string): string {
    const whole = this.links.newerFields?.restoreIn(list) ?? list;
    return withoutPulls(whole) ?? whole;
  }

  private async readPod(request: IncomingMessage, body: Buffer, key: string): Promise<HubAnswer> {
    const { forwarder, cached, ownPods } = this.links;
    if (!ownPods) return forwarder.ask(request, body);
    const asked = forwarder.ask(request, body, AS_JSON);
    const inTime = await this.deadline.race(asked, { hasStandby: true });
    const kept = inTime ? undefined : cached('pods', key);
    const answer = kept ? jsonAnswer(200, kept) : await asked;
    if (answer.status === 200) this.guarded(() => ownPods.noteRead(key, answer.body.toString()));
    return answer;
  }

  /** The kubelet reports one pod at a time, and the hub takes a minute to notice a cut. So no report may hang. */
  private async patchPod(request: IncomingMessage, body: Buffer, key: string): Promise<HubAnswer> {
    const { forwarder, ownPods, stuckPods, swaps } = this.links;
    this.guarded(() => swaps?.notePodPatch(key, body.toString()));
    this.guarded(() => ownPods?.notePatch(key, body.toString()));
    const asked = forwarder.ask(request, body);
    const answer = await (ownPods ? this.deadline.race(asked) : asked);
    if (!answer) return failureAnswer(504, 'Timeout', 'the API server has not answered');
    if (answer.isFromCloud) stuckPods?.noteOnline();
    else if (answer.status === 200) this.guarded(() => stuckPods?.notePodPatch(key, body.toString()));
    return answer;
  }

  /** Replaces the token that the hub makes up offline, whose signing key anyone can read in the hub's source. */
  private async requestToken(request: IncomingMessage, body: Buffer, namespace: string): Promise<HubAnswer> {
    const answer = await this.links.forwarder.ask(request, body);
    if (answer.isFromCloud || !answer.body.includes(MADE_UP_TOKEN)) return answer;
    const own = this.guarded(() => this.links.tokens.answerOffline(namespace, body));
    return own ? jsonAnswer(201, JSON.stringify(own)) : answer;
  }

  /**
   * Falls back to the cached Node. Offline the hub fails the read while the Autonomy condition is not as it would set
   * it.
   */
  private async readNode(request: IncomingMessage, body: Buffer, name: string): Promise<HubAnswer> {
    const { forwarder, cached } = this.links;
    const isBackingOff = performance.now() - this.nodeFailedAt < NODE_READ_BACKOFF_MS;
    const answer = isBackingOff ? undefined : await forwarder.ask(request, body);
    if (answer && answer.status !== 500) return answer;
    const kept = cached('nodes', name);
    if (!kept) return answer ?? forwarder.ask(request, body);
    if (answer) this.nodeFailedAt = performance.now();
    return jsonAnswer(200, kept);
  }

  private patchNode(request: IncomingMessage, body: Buffer): Promise<HubAnswer> {
    this.guarded(() => this.links.stuckPods?.noteNodePatch(body.toString()));
    return this.links.forwarder.ask(request, body);
  }

  /** Logs a parse error and returns undefined, so that the request or response is still passed on. */
  private guarded<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      this.links.log(`a request of the kubelet's, or its answer, cannot be read: ${messageOf(error)}`);
      return undefined;
    }
  }
}
