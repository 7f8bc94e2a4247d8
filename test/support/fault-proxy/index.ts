import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import https from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TLSSocket } from 'node:tls';
import type { ControlPlane, Json } from '../control-plane/index.js';
import { describeRequest, type ProxiedRequest, type Rule, sendExpiredWatch, sendStatus } from './faults.js';

export type { Fault, ProxiedRequest, Rule } from './faults.js';

/** TLS on loopback in front of the real API server. It passes everything on until told otherwise. */
export class FaultProxy {
  /** Oldest first. */
  requests: ProxiedRequest[] = [];
  /** The TLS handshakes that clients have completed. */
  handshakes = 0;
  /** One round trip. A request takes one, and the first on a connection two more, for TCP and TLS. */
  latencyMs = 0;
  /** Decides each request's fate. While it has not settled, the request waits. */
  rule: Rule | undefined;
  /** The path of the admin's kubeconfig, pointed at the proxy. */
  kubeconfig = '';
  server = '';

  private isAway = false;
  private readonly sockets = new Set<Socket>();
  private readonly usedSockets = new WeakSet<Socket>();
  private readonly watches = new Map<ServerResponse, IncomingMessage>();
  private readonly carried = new WeakMap<ServerResponse, string[]>();
  private kubeconfigs = 0;

  private constructor(
    private readonly cp: ControlPlane,
    private readonly listener: https.Server,
    private readonly agents: { admin: https.Agent; bare: https.Agent },
  ) {}

  static async start(cp: ControlPlane): Promise<FaultProxy> {
    const [ca, cert, key] = await Promise.all(['ca.crt', 'api.crt', 'api.key'].map((it) => readFile(join(cp.dir, it))));
    const { user } = JSON.parse(await readFile(cp.kubeconfig, 'utf8')).users[0];
    const admin = { cert: atob(user['client-certificate-data']), key: atob(user['client-key-data']) };
    const listener = https.createServer({ ca, cert, key, requestCert: true, rejectUnauthorized: false });
    // The API server, too, keeps idle connections open.
    listener.keepAliveTimeout = 0;
    const proxy = new FaultProxy(cp, listener, {
      admin: new https.Agent({ keepAlive: true, ca, ...admin }),
      bare: new https.Agent({ keepAlive: true, ca }),
    });
    listener.prependListener('connection', (socket: Socket) => proxy.admit(socket));
    listener.on('secureConnection', () => proxy.handshakes++);
    listener.on('request', (request, response) => proxy.serve(request, response));
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    proxy.server = `https://127.0.0.1:${(listener.address() as AddressInfo).port}`;
    proxy.kubeconfig = await proxy.kubeconfigWith(user);
    return proxy;
  }

  /** A token is passed on for the server to judge. Any certificate of the cluster's counts as the admin's. */
  async kubeconfigWith(user: Json): Promise<string> {
    const config = JSON.parse(await readFile(this.cp.kubeconfig, 'utf8'));
    config.clusters[0].cluster.server = this.server;
    config.users[0].user = user;
    const path = join(this.cp.dir, `proxy-${new URL(this.server).port}-${this.kubeconfigs++}.kubeconfig`);
    await writeFile(path, JSON.stringify(config), { mode: 0o600 });
    return path;
  }

  get openWatches(): number {
    return this.watches.size;
  }

  /** Whether a watch that is still open has passed this text on. Ask before stalling it. */
  hasWatchCarried(text: string): boolean {
    return [...this.watches.keys()].some((response) => this.carried.get(response)?.join('').includes(text));
  }

  /** The watches that are open now, of this path or of any, stay open and carry nothing more. */
  stallWatches(path = '/'): void {
    for (const [response, upstream] of this.watches) {
      if (response.req.url!.startsWith(path)) upstream.unpipe(response).resume();
    }
  }

  /** Ends the open watches in good order, or with a `lastWords` that need not be a whole line. */
  closeWatches(lastWords = ''): void {
    this.stallWatches();
    for (const response of this.watches.keys()) response.end(lastWords);
    this.watches.clear();
  }

  /** Drops every connection, old and new. The port stays ours. */
  goAway(): void {
    this.isAway = true;
    for (const socket of this.sockets) socket.destroy();
  }

  comeBack(): void {
    this.isAway = false;
  }

  /** Back to no faults and an empty record. */
  reset(): void {
    Object.assign(this, { requests: [], handshakes: 0, latencyMs: 0, rule: undefined, isAway: false });
  }

  async stop(): Promise<void> {
    this.goAway();
    for (const agent of Object.values(this.agents)) agent.destroy();
    await once(this.listener.close(), 'close');
  }

  private admit(socket: Socket): void {
    this.sockets.add(socket);
    socket.on('close', () => this.sockets.delete(socket));
    if (this.isAway) process.nextTick(() => socket.destroy());
  }

  private async serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const request = describeRequest(incoming, body);
    this.requests.push(request);
    const roundTrips = this.usedSockets.has(incoming.socket) ? 1 : 3;
    this.usedSockets.add(incoming.socket);
    if (this.latencyMs > 0) await sleep(roundTrips * this.latencyMs);

    const fault = (request.fault = (await this.rule?.(request)) || undefined);
    if (fault === 'hang') return;
    if (fault === 'reset') return void response.destroy();
    if (fault === 'expired') return sendExpiredWatch(response);
    if (typeof fault === 'object') return sendStatus(response, fault);

    const reply = await this.forward(incoming, body).catch(() => undefined);
    request.status = reply?.statusCode;
    request.answerType = reply?.headers['content-type'];
    if (!reply || fault || response.destroyed) {
      reply?.destroy();
      if (fault !== 'withhold-reply') response.destroy();
      return;
    }
    response.writeHead(reply.statusCode!, reply.headers).flushHeaders();
    if (request.isWatch) {
      const chunks: string[] = [];
      this.watches.set(response, reply);
      this.carried.set(response, chunks);
      reply.on('data', (chunk) => chunks.push(String(chunk)));
    }
    response.on('close', () => {
      this.watches.delete(response);
      if (!reply.complete) reply.destroy();
    });
    reply.on('error', () => response.destroy()).pipe(response);
  }

  private forward({ method, url, headers, socket }: IncomingMessage, body: Buffer): Promise<IncomingMessage> {
    const agent = (socket as TLSSocket).authorized ? this.agents.admin : this.agents.bare;
    const { hostname, port } = new URL(this.cp.server);
    return new Promise((resolve, reject) => {
      https.request({ hostname, port, path: url, method, headers, agent }, resolve).on('error', reject).end(body);
    });
  }
}
