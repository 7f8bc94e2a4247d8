import { Agent, type IncomingHttpHeaders, type IncomingMessage, request as send, type ServerResponse } from 'node:http';
import { connect } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { LOOPBACK } from '../paths.js';
import { refuse } from './status.js';

/** What the agent reads of an exchange as it passes. */
export interface Tap {
  headers?: IncomingHttpHeaders;
  onRequest?: (body: string) => void;
  /** Only for a success. */
  onResponse?: (body: string) => void;
}

/** Passes requests on to the hub's plain port. Over that too, the hub sends a pod's own token to the API server. */
export class Forwarder {
  private readonly agent = new Agent({ keepAlive: true, maxFreeSockets: 8 });

  constructor(private readonly hubPort: number) {}

  forward(request: IncomingMessage, response: ServerResponse, tap: Tap = {}): void {
    const headers = { ...request.headers, ...tap.headers };
    // Each connection has its own.
    delete headers.connection;
    const { method, url: path } = request;
    const outgoing = send(
      { host: LOOPBACK, port: this.hubPort, agent: this.agent, method, path, headers },
      (answer) => {
        response.writeHead(answer.statusCode ?? 502, answer.rawHeaders);
        // A watch may say nothing for minutes, and its client waits for the headers.
        if (answer.headers['content-length'] === undefined) response.flushHeaders();
        if (answer.statusCode === 200) copy(answer, tap.onResponse);
        answer.on('error', () => response.destroy()).pipe(response);
      },
    );
    outgoing.on('error', ({ code, message }: NodeJS.ErrnoException) => {
      if (response.headersSent) return void response.destroy();
      // client-go then asks again by itself, which is safe where the hub never got the request.
      if (code === 'ECONNREFUSED') response.setHeader('retry-after', '1');
      refuse(response, 503, 'ServiceUnavailable', `the hub does not answer: ${message}`);
    });
    response.on('close', () => response.writableFinished || outgoing.destroy());
    copy(request, tap.onRequest);
    request.pipe(outgoing);
  }

  /** For exec, attach and port-forward. */
  upgrade({ method = '', url = '', rawHeaders }: IncomingMessage, client: Duplex, head: Buffer): void {
    const hub = connect(this.hubPort, LOOPBACK);
    const headers = rawHeaders.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`)).join('');
    hub.write(Buffer.concat([Buffer.from(`${method} ${url} HTTP/1.1\r\n${headers}\r\n`, 'latin1'), head]));
    pipeline(client, hub, client, () => undefined);
  }
}

function copy(message: IncomingMessage, onBody: ((body: string) => void) | undefined): void {
  if (!onBody) return;
  const chunks: Buffer[] = [];
  message.on('data', (chunk: Buffer) => chunks.push(chunk)).on('end', () => onBody(Buffer.concat(chunks).toString()));
}
