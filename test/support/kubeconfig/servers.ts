import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net, { type AddressInfo } from 'node:net';
import type { Duplex } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import type { KeyPair } from '../control-plane/pki.js';

/** What a server can tell of where a request went and who sent it. */
export interface Seen {
  server: string;
  path: string;
  sni?: string;
  certificate?: string;
  authorization?: string;
  impersonate?: Record<string, string[]>;
  /** The proxy, with the credentials that it was given. */
  via?: string;
}

/** Recording servers and proxies on loopback. They answer just enough for `kubectl version` and `cluster-info`. */
export class Recorder {
  /** By the program's name in its User-Agent. */
  readonly seen = { kubectl: [] as Seen[], yurtctl: [] as Seen[] };
  connections = 0;
  accepts: (seen: Seen) => boolean = () => true;
  private readonly servers: net.Server[] = [];
  private readonly ports = new Set<number>();
  private readonly sockets = new Set<Duplex>();
  private readonly tunnels = new Map<number, string>();

  /** Plain HTTP if it has no certificate. */
  server(name: string, keys?: KeyPair): Promise<number> {
    const answer: http.RequestListener = (request, response) => this.answer(name, request, response);
    const options = { ...keys, requestCert: true, rejectUnauthorized: false };
    const server = keys ? https.createServer(options, answer) : http.createServer(answer);
    return this.listen(server.on('connection', () => this.connections++));
  }

  httpProxy(name: string, keys?: KeyPair): Promise<number> {
    const viaOf = ({ headers }: http.IncomingMessage) =>
      [name, atob(headers['proxy-authorization']?.slice('Basic '.length) ?? '')].join(' ').trim();
    // A request for a plain HTTP server comes whole, with no tunnel.
    const answer: http.RequestListener = (request, response) =>
      this.answer(`${viaOf(request)} itself`, request, response);
    const proxy = keys ? https.createServer(keys, answer) : http.createServer(answer);
    proxy.on('connect', (request: http.IncomingMessage, client: Duplex) => {
      if (viaOf(request).endsWith('wrong')) client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
      else this.tunnel(client, Number(request.url!.split(':').at(-1)), viaOf(request), 'HTTP/1.1 200 OK\r\n\r\n');
    });
    return this.listen(proxy);
  }

  socksProxy(name: string): Promise<number> {
    const proxy = net.createServer((client) =>
      client.once('data', () => {
        client.write(Buffer.from([5, 0]));
        client.once('data', (request) => {
          const via = request[3] === 3 ? `${name} resolving ${request.subarray(5, -2)}` : name;
          this.tunnel(
            client,
            request.readUInt16BE(request.length - 2),
            via,
            Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
          );
        });
      }),
    );
    return this.listen(proxy);
  }

  /** Accepts connections and says nothing, or hangs up on them. */
  mute(hangsUp = false): Promise<number> {
    return this.listen(net.createServer((socket) => hangsUp && socket.resetAndDestroy()));
  }

  close(): void {
    for (const socket of this.sockets) socket.destroy();
    for (const server of this.servers) server.close();
  }

  private answer(server: string, request: http.IncomingMessage, response: http.ServerResponse): void {
    const socket = request.socket as TLSSocket;
    const impersonate = Object.entries(request.headersDistinct)
      .filter(([name]) => name.startsWith('impersonate-'))
      .map(([name, values]) => [
        name.slice('impersonate-'.length),
        values!.map((v) => Buffer.from(v, 'latin1').toString()),
      ]);
    const seen: Seen = {
      server,
      path: new URL(request.url!, 'http://host').pathname,
      sni: socket.servername || undefined,
      certificate: socket.getPeerCertificate?.().subject?.CN as string | undefined,
      authorization: request.headers.authorization,
      impersonate: impersonate.length > 0 ? Object.fromEntries(impersonate) : undefined,
      via: this.tunnels.get(socket.remotePort!),
    };
    this.seen[request.headers['user-agent']?.startsWith('yurtctl/') ? 'yurtctl' : 'kubectl'].push(seen);
    const version = { major: '1', minor: '34', gitVersion: 'v1.34.0' };
    const body = seen.path.endsWith('/version') ? version : { items: [], metadata: { resourceVersion: '1' } };
    const isAccepted = this.accepts(seen);
    response.writeHead(isAccepted ? 200 : 401, { 'Content-Type': 'application/json' });
    response.end(JSON.stringify(isAccepted ? body : { message: 'Unauthorized' }));
  }

  /** Whatever host is asked for, only our own ports on loopback are dialled. */
  private tunnel(client: Duplex, port: number, via: string, greeting: string | Buffer): void {
    if (!this.ports.has(port)) return void client.destroy();
    const upstream = net.connect(port, '127.0.0.1', () => {
      const { localPort } = upstream;
      this.tunnels.set(localPort!, via);
      upstream.on('close', () => this.tunnels.delete(localPort!));
      // With nobody reading, it would never see its end, and its port would pass for a tunnel's when next used.
      client.on('close', () => upstream.destroy());
      client.write(greeting);
      client.pipe(upstream).pipe(client);
    });
    this.track(upstream);
    this.track(client);
  }

  private track(socket: Duplex): void {
    this.sockets.add(socket.on('error', () => socket.destroy()));
  }

  private async listen(server: net.Server): Promise<number> {
    this.servers.push(server.on('connection', (socket) => this.track(socket)));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const { port } = server.address() as AddressInfo;
    this.ports.add(port);
    return port;
  }
}
