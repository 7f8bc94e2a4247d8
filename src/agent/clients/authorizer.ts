import type { IncomingMessage } from 'node:http';
import { isUrl, type Permission } from '../../kube/rbac.js';
import { AS_NODE_HEADER, EVACUATOR, NAMESPACE } from '../../releases/keys.js';
import {
  CALICO_NODE,
  type CalicoPlugin,
  isCalicoNode,
  isPodSetup,
  LENT_TOKEN_SUFFIX,
  PLUGIN_USER_AGENT,
} from '../calico/plugin.js';
import type { Connections } from '../proxy/connections.js';
import type { Handler } from '../proxy/servers.js';
import { refuse } from '../proxy/status.js';
import type { Accounts } from './accounts.js';
import { requiredAccessOf } from './required-access.js';
import type { Reviews } from './reviews.js';
import { type Caller, type PodTokens, userOf } from './tokens.js';

const BEARER = /^bearer +([!-~]+)$/i;
// The paths that Kubernetes serves to anonymous clients.
const PUBLIC = /^\/(healthz|livez|readyz|version\/?)$/;
// The hub gives these client names special treatment, whatever the token, so no pod may use them.
const RESERVED_CLIENT_NAMES = /^(kubelet$|yurthub|yurtctl-agent|multiplexer-proxy-)/;
const CACHE_NAME = /^[a-z0-9][\w.-]{0,62}$/;
const EVACUATION_REQUESTS = [
  ...['list pods', 'watch pods', 'delete pods', 'create pods/eviction'],
  ...['get nodes', 'patch nodes', 'create events'],
];
// For a client without a cache, the hub passes these verbs to the API server, and fails them offline.
const SINGLE_OBJECT_VERBS = ['get', 'update', 'patch', 'delete'];
const OTHER_TOKENS = 'others';
const JUST_NOW_MS = 5000;

export interface AuthorizerLinks {
  tokens: Pick<PodTokens, 'callerOf'>;
  accounts: Pick<Accounts, 'allows' | 'claim'>;
  reviews: Pick<Reviews, 'access'>;
  connections: Pick<Connections, 'assign'>;
  calicoPlugin: Pick<CalicoPlugin, 'hasToken'>;
}

type Refusal = [code: number, reason: string, message: string];

const UNAUTHORIZED: Refusal = [401, 'Unauthorized', "this node's site agent needs a valid bearer token"];

/**
 * Authenticates and authorizes every client but the kubelet, before `serve`. The hub checks no token when it answers by
 * itself, as it does offline and for any list of Services, and it takes the User-Agent for the client's name.
 */
export function authorizeClients(links: AuthorizerLinks, serve: Handler): Handler {
  return (request, response, isUpgrade) => {
    admit(links, request)
      .then((refusal) => {
        if (refusal) refuse(response, ...refusal);
        else if (!request.socket.destroyed) serve(request, response, isUpgrade);
      })
      .catch(() => response.destroy());
  };
}

/** Returns why the request is refused, if it is. Also rewrites its headers into those that the hub may see. */
async function admit(links: AuthorizerLinks, request: IncomingMessage): Promise<Refusal | undefined> {
  const { tokens, accounts, reviews, connections, calicoPlugin } = links;
  const { method = '', url = '', headers, socket } = request;
  const { 'user-agent': userAgent = '', authorization = '', [AS_NODE_HEADER]: proof } = headers;
  const need = requiredAccessOf(method, url);
  if (!need) return [400, 'BadRequest', "this node's site agent cannot read the request's method or URL"];
  // With no name before the slash, the hub neither reads nor writes its cache.
  headers['user-agent'] = `/${userAgent}`;
  Reflect.deleteProperty(headers, AS_NODE_HEADER);
  const impersonation = Object.entries(headers).filter(([name]) => name.startsWith('impersonate-'));

  const [, shown] = BEARER.exec(authorization) ?? [];
  if (shown === undefined) {
    const isPublic = need.verb === 'get' && PUBLIC.test(need.resource);
    const isLent = typeof proof === 'string' && mayActAsNode(tokens.callerOf(proof), need);
    if (isLent) connections.assign(socket, EVACUATOR);
    return (isPublic || isLent) && !authorization && impersonation.length === 0 ? undefined : UNAUTHORIZED;
  }
  const token = shown.endsWith(LENT_TOKEN_SUFFIX) ? shown.slice(0, -LENT_TOKEN_SUFFIX.length) : shown;
  const caller = impersonation.length === 0 ? tokens.callerOf(token) : undefined;
  headers.authorization = `Bearer ${caller?.token ?? token}`;
  const isPodsOwn = caller !== undefined && token === shown;
  if (!isPodsOwn && impersonation.length === 0 && isPodSetup(need) && calicoPlugin.hasToken(shown)) {
    headers['user-agent'] = PLUGIN_USER_AGENT;
    return undefined;
  }
  if (caller) connections.assign(socket, caller.account);
  else if (!isUrl(need) && SINGLE_OBJECT_VERBS.includes(need.verb)) return undefined;
  // The only non-resource URLs that the hub serves are version and discovery, which every account may read.
  if (caller && isUrl(need) && need.verb === 'get') return undefined;

  let isKnownRight = caller && (await accounts.allows(caller, need));
  if (!isKnownRight) {
    const verdict = await reviews.access(
      { ...Object.fromEntries(impersonation), authorization: headers.authorization },
      need,
    );
    if (verdict === 'refused') return UNAUTHORIZED;
    if (verdict === 'silent') return [503, 'ServiceUnavailable', 'the API server is out of reach'];
    if (!verdict.allowed) return [403, 'Forbidden', denialOf(need, caller)];
    connections.assign(socket, OTHER_TOKENS);
    isKnownRight = caller && (await accounts.allows(caller, need, JUST_NOW_MS));
  }
  if (!caller || !isPodsOwn || !isKnownRight) return undefined;
  const named = isCalicoNode(caller.account, userAgent) ? `${CALICO_NODE}/${userAgent}` : userAgent;
  const [name = ''] = named.toLowerCase().split('/');
  if (CACHE_NAME.test(name) && !RESERVED_CLIENT_NAMES.test(name) && accounts.claim(caller, name))
    headers['user-agent'] = named;
  return undefined;
}

/** The evacuator may use the node's identity, since that confines it to the node's pods, as RBAC cannot. */
function mayActAsNode(caller: Caller | undefined, { verb, group, resource }: Permission): boolean {
  return (
    caller?.account === `${NAMESPACE}/${EVACUATOR}` &&
    group === '' &&
    EVACUATION_REQUESTS.includes(`${verb} ${resource}`)
  );
}

/** Words a denial as the API server does, since `yurtctl check rbac` looks for that text in pod logs. */
function denialOf(need: Permission, caller: Caller | undefined): string {
  const { verb, resource, group, namespace } = need;
  const user = `User "${caller ? userOf(caller.account) : 'unknown'}"`;
  if (isUrl(need)) return `forbidden: ${user} cannot ${verb} path "${resource}"`;
  const scope = namespace === undefined ? 'at the cluster scope' : `in the namespace "${namespace}"`;
  return `${resource} is forbidden: ${user} cannot ${verb} resource "${resource}" in API group "${group}" ${scope}`;
}
