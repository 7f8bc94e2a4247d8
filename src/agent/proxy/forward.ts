import { once } from 'node:events';
import type { ClientRequest, IncomingMessage, OutgoingHttpHeaders, RequestOptions, ServerResponse } from 'node:http';
import { type Duplex, pipeline } from 'node:stream';
import { type HubAnswer, readAnswer } from '../hub/client.js';
import { refuseForHub } from './status.js';

/** Headers that ask for uncompressed JSON. The kubelet decodes whichever type comes back. */
export const AS_JSON = { accept: 'application/json', 'accept-encoding': 'identity' };

/** Passes requests on to the hub, which sends a pod's own token to the API server. */
export class Forwarder {
  constructor(private readonly send: (options: RequestOptions) => ClientRequest) {}

  forward(request: IncomingMessage, response: ServerResponse): ClientRequest {
    return request.pipe(this.relay(this.open(request), response));
  }

  /** Forwards a read, and passes the JSON response, or each event of a watch, through `edit`. */
  forwardEdited(request: IncomingMessage, response: ServerResponse, edit: (json: string) => string): void {
    async function* editLines(answer: AsyncIterable<string>): AsyncIterable<string> {
      let rest = '';
      for await (const text of answer) {
        const lines = (rest + text).split('\n');
        rest = lines.pop() ?? '';
        for (const line of lines.filter(Boolean)) yield `${edit(line)}\n`;
      }
      if (rest) yield edit(rest);
    }
    const passEdited = (answer: IncomingMessage): void => {
      if (answer.statusCode !== 200) return passOn(answer, response);
      response.writeHead(200, { 'content-type': AS_JSON.accept }).flushHeaders();
      pipeline(answer.setEncoding('utf8'), editLines, response, () => undefined);
    };
    request.pipe(this.relay(this.open(request, AS_JSON), response, passEdited));
  }

  /** Forwards a request whose body has been read, and returns the whole response. */
  async ask(request: IncomingMessage, body: Buffer, headers?: OutgoingHttpHeaders): Promise<HubAnswer> {
    const outgoing = this.open(request, headers).on('error', () => undefined);
    const [answer] = (await once(outgoing.end(body), 'response')) as [IncomingMessage];
    return readAnswer(answer);
  }

  /**
   * Forwards exec, attach and port-forward. Client bytes wait for the hub's 101, or they would be unchecked requests.
   */
  upgrade(request: IncomingMessage, response: ServerResponse): void {
    const outgoing = this.relay(this.open(request, { connection: 'Upgrade', 'content-length': 0 }), response);
    outgoing.removeHeader('transfer-encoding');
    outgoing.end().on('upgrade', ({ rawHeaders }: IncomingMessage, hub: Duplex, head: Buffer) => {
      hub.unshift(head);
      response.writeHead(101, rawHeaders).flushHeaders();
      const client = request.socket.on('close', () => hub.destroy());
      hub
        .on('error', () => client.destroy())
        .pipe(client)
        .pipe(hub);
    });
  }

  private relay(
    outgoing: ClientRequest,
    response: ServerResponse,
    onAnswer = (answer: IncomingMessage): void => passOn(answer, response),
  ): ClientRequest {
    response.on('close', () => response.writableFinished || outgoing.destroy());
    return outgoing.on('error', (error) => refuseForHub(response, error)).on('response', onAnswer);
  }

  private open({ method, url: path, headers: given }: IncomingMessage, more?: OutgoingHttpHeaders): ClientRequest {
    const headers = { ...given };
    // The hub drops each header that Connection names, and a request without its token would act as the node.
    delete headers.connection;
    return this.send({ method, path, headers: { ...headers, ...more } });
  }
}

function passOn(answer: IncomingMessage, response: ServerResponse): void {
  response.writeHead(answer.statusCode ?? 502, answer.rawHeaders);
  // A watch may say nothing for minutes, and its client waits for the headers.
  if (answer.headers['content-length'] === undefined) response.flushHeaders();
  answer.on('error', () => response.destroy()).pipe(response);
}
