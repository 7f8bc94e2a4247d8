import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer, request } from 'node:https';
import { type AddressInfo, createServer as createListener, type Server, type Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { CalicoPlugin } from '../../src/agent/calico/plugin.js';
import { CalicoRequests } from '../../src/agent/calico/requests.js';
import { Accounts } from '../../src/agent/clients/accounts.js';
import { authorizeClients } from '../../src/agent/clients/authorizer.js';
import { KubeletSockets } from '../../src/agent/clients/kubelet.js';
import { Reviews } from '../../src/agent/clients/reviews.js';
import { PodTokens } from '../../src/agent/clients/tokens.js';
import { SliceStore } from '../../src/agent/endpoints/store.js';
import { HubClient } from '../../src/agent/hub/client.js';
import { Connections } from '../../src/agent/proxy/connections.js';
import { Forwarder } from '../../src/agent/proxy/forward.js';
import { KubeletRequests } from '../../src/agent/proxy/kubelet.js';
import { router } from '../../src/agent/proxy/router.js';
import { clientListener, kubeletListener, tlsServer } from '../../src/agent/proxy/servers.js';
import { allows } from '../../src/kube/rbac.js';
import type { Json } from './control-plane/index.js';
import { createAuthority } from './control-plane/pki.js';

export const authority = await createAuthority('cluster');
export const serving = await authority.issue({ commonName: 'hub', hosts: ['kubernetes'] });

const READS = ['get', 'list', 'watch'];
/** By name. Each has an account of that name. */
const PODS: Record<string, Json> = {
  proxy: { priority: 2e9, rules: [{ verbs: READS, apiGroups: [''], resources: ['services', 'nodes'] }] },
  dns: { priority: 1e9, rules: [{ verbs: READS, apiGroups: [''], resources: ['nodes'] }] },
  monitor: { rules: [{ verbs: READS, apiGroups: [''], resources: ['nodes'] }] },
  till: { inOwnNamespace: [{ verbs: ['get', 'create'], apiGroups: [''], resources: ['configmaps', 'pods/exec'] }] },
  'calico-node': { priority: 2e9, rules: [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'] }] },
  'yurtctl-evacuator': { namespace: 'kube-system' },
};

const namespaceOf = (name: string): string => PODS[name].namespace ?? 'shop';
const encoded = (part: Json) => Buffer.from(JSON.stringify(part)).toString('base64url');

export const tokenOf = (name: string, signature = 'signed'): string =>
  `${encoded({ alg: 'RS256' })}.${encoded({ 'kubernetes.io': { namespace: namespaceOf(name), pod: { name } } })}.${signature}`;
export const tokenFileOf = (name: string, path = 'token') =>
  `pods/${name}-uid/volumes/kubernetes.io~projected/api/${path}`;
export const TOKEN_FILES = Object.fromEntries(Object.keys(PODS).map((name) => [tokenFileOf(name), tokenOf(name)]));

function podAt(key: string): Json {
  const [namespace, name] = key.split('/');
  if (!Object.hasOwn(PODS, name) || namespace !== namespaceOf(name)) return undefined;
  const sources = [{ path: 'token' }, { path: 'vault', audience: 'vault' }].map((one) => ({
    serviceAccountToken: one,
  }));
  const volumes = [{ name: 'api', projected: { sources } }];
  return {
    metadata: { namespace, name, uid: `${name}-uid` },
    spec: { serviceAccountName: name, priority: PODS[name].priority, volumes },
  };
}

/** The agent's listeners on ports of their own, before a hub that does whatever it is asked. This process is the kubelet. */
export class AgentFront {
  isOnline = true;
  isFelixReady = true;
  time = 0;
  kubeletPid = process.pid;
  /** The pods whose rights the API server has taken away. */
  readonly revoked = new Set<string>();
  /** What has reached the hub, but for reviews. */
  readonly passed: IncomingMessage[] = [];
  reviews = 0;
  ports = { kubelet: 0, clients: 0 };
  private readonly servers: Server[] = [];
  private readonly sockets = new Set<Socket>();

  async start(folders: { kubelet: string; state: string; memory: string }, hubIdentity = serving): Promise<this> {
    const hubServer = createServer(hubIdentity, async (asked, response) => {
      const [status, body] = this.answer(asked, await text(asked).catch(() => ''));
      response.writeHead(status, this.isOnline ? { 'audit-id': '1' } : {}).end(JSON.stringify(body));
    }).on('upgrade', (asked, socket) => {
      this.passed.push(asked);
      // A server that declines goes on reading requests.
      const status =
        asked.headers.upgrade === 'echo'
          ? '101 Switching\r\nConnection: Upgrade\r\nUpgrade: echo'
          : '400 No\r\nContent-Length: 0';
      socket.on('error', () => {}).write(`HTTP/1.1 ${status}\r\n\r\n`);
      socket.pipe(socket);
    });
    const hub = new HubClient({ host: '127.0.0.1', port: await this.listen(hubServer) }, { ca: authority.cert });
    const [forwarder, reviews] = [new Forwarder(hub.open), new Reviews(hub.ask)];
    const tokens = new PodTokens({ pod: podAt }, folders.kubelet, folders.memory);
    const accounts = new Accounts(folders.state, reviews, () => this.time);
    const kubelet = new KubeletRequests({ forwarder, tokens, cached: () => undefined, onStart() {}, log() {} });
    const calico = new CalicoRequests(forwarder, { isReady: async () => this.isFelixReady, timeoutMs: 0 });
    const calicoPlugin = new CalicoPlugin(`${folders.state}/calico-kubeconfig`);
    const handler = router({
      forwarder,
      kubelet,
      calico,
      slices: new SliceStore(folders.memory),
      refusesStreaming: true,
    });
    const connections = new Connections({ unknown: 32, ofAnAccount: 32 });
    const [own, shared] = [
      tlsServer(handler),
      tlsServer(authorizeClients({ tokens, accounts, reviews, connections, calicoPlugin }, handler)),
    ];
    for (const server of [own, shared]) server.setSecureContext(serving);
    const { isKubelet } = new KubeletSockets(async () => this.kubeletPid);
    this.ports = {
      kubelet: await this.listen(createListener({ pauseOnConnect: true }, kubeletListener(own, isKubelet))),
      clients: await this.listen(createListener({ pauseOnConnect: true }, clientListener(shared, connections))),
    };
    return this;
  }

  stop(): void {
    for (const server of this.servers) server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  open(port: number, options: Json) {
    return request({ host: '127.0.0.1', port, ca: authority.cert, servername: 'kubernetes', agent: false, ...options });
  }

  async call(port: number, { body, ...options }: Json): Promise<{ status: number; body: Json }> {
    const [answer] = await once(this.open(port, options).end(body), 'response');
    return { status: answer.statusCode, body: JSON.parse((await text(answer)) || 'null') };
  }

  private async listen(server: Server): Promise<number> {
    this.servers.push(server.on('connection', (socket) => this.sockets.add(socket)));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return (server.address() as AddressInfo).port;
  }

  private answer(asked: IncomingMessage, body: string): [number, Json] {
    const { url = '', headers } = asked;
    if (!url.startsWith('/apis/authorization.k8s.io/')) {
      this.passed.push(asked);
      const madeUp = `${encoded({ alg: 'HS256', typ: 'JWT' })}.e30.known`;
      if (url.endsWith('/token')) return [201, { status: { token: this.isOnline ? 'real' : madeUp } }];
      if (url.endsWith('/networkpolicies') && !this.isOnline) return [404, {}];
      return [200, { as: headers.authorization ?? 'node', cache: headers['user-agent']!.split('/')[0] }];
    }
    this.reviews++;
    if (!this.isOnline) return [201, { status: { allowed: true } }];
    const name = Object.keys(PODS).find((one) => headers.authorization!.startsWith(`Bearer ${tokenOf(one)}`));
    if (!name)
      return headers.authorization === 'Bearer administrator' ? [201, { status: { allowed: true } }] : [401, {}];
    const { namespace, resourceAttributes: need } = JSON.parse(body).spec;
    const { rules = [], inOwnNamespace = [] } = this.revoked.has(name) ? {} : PODS[name];
    const resourceRules = [...rules, ...((namespace ?? need?.namespace) === namespaceOf(name) ? inOwnNamespace : [])];
    const allowed = !!need && !headers['impersonate-user'] && resourceRules.some((rule) => allows(rule, need));
    return [201, { status: { resourceRules, allowed } }];
  }
}
