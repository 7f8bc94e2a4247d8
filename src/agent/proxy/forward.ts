import { once } from 'node:events';
import {
  Agent,
  type ClientRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  request as send,
  type ServerResponse,
} from 'node:http';
import { connect } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { type HubAnswer, readAnswer } from '../hub/client.js';
import { LOOPBACK } from '../paths.js';
import { refuseForHub } from './status.js';

/** Passes requests on to the hub's plain port. Over that too, the hub sends a pod's own token to the API server. */
export class Forwarder {
  private readonly agent = new Agent({ keepAlive: true, maxFreeSockets: 8 });

  constructor(private readonly hubPort: number) {}

  forward(request: IncomingMessage, response: ServerResponse): void {
    const outgoing = this.open(request).on('response', (answer) => {
      response.writeHead(answer.statusCode ?? 502, answer.rawHeaders);
      // A watch may say nothing for minutes, and its client waits for the headers.
      if (answer.headers['content-length'] === undefined) response.flushHeaders();
      answer.on('error', () => response.destroy()).pipe(response);
    });
    outgoing.on('error', (error) => refuseForHub(response, error));
    response.on('close', () => response.writableFinished || outgoing.destroy());
    request.pipe(outgoing);
  }

  /** Gives the whole answer to a request whose body has been read. */
  async ask(request: IncomingMessage, body: Buffer, headers?: OutgoingHttpHeaders): Promise<HubAnswer> {
    const outgoing = this.open(request, headers).on('error', () => undefined);
    const [answer] = (await once(outgoing.end(body), 'response')) as [IncomingMessage];
    return readAnswer(answer);
  }

  /** For exec, attach and port-forward. */
  upgrade({ method = '', url = '', rawHeaders }: IncomingMessage, client: Duplex, head: Buffer): void {
    const hub = connect(this.hubPort, LOOPBACK);
    const headers = rawHeaders.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`)).join('');
    hub.write(Buffer.concat([Buffer.from(`${method} ${url} HTTP/1.1\r\n${headers}\r\n`, 'latin1'), head]));
    pipeline(client, hub, client, () => undefined);
  }

  private open({ method, url: path, headers: given }: IncomingMessage, more?: OutgoingHttpHeaders): ClientRequest {
    const headers = { ...given, ...more };
    // Each connection has its own.
    delete headers.connection;
    return send({ host: LOOPBACK, port: this.hubPort, agent: this.agent, method, path, headers });
  }
}
