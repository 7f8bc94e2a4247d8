import type { ServerResponse } from 'node:http';
import type { HubAnswer } from '../hub/client.js';

/** Answers a request whose body has been read. */
export type RequestHandler = (body: Buffer) => Promise<HubAnswer>;

/** Builds a response that comes from the agent itself. */
export function jsonAnswer(status: number, json: string): HubAnswer {
  return { status, rawHeaders: ['content-type', 'application/json'], body: Buffer.from(json), isFromCloud: false };
}

export function failureAnswer(code: number, reason: string, message: string): HubAnswer {
  return jsonAnswer(code, JSON.stringify(failure(code, reason, message)));
}

/** Builds a failure Status, as the API server would. */
export function failure(code: number, reason: string, message: string): object {
  return { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', message, reason, code };
}

export function refuse(response: ServerResponse, code: number, reason: string, message: string): void {
  response.writeHead(code, { 'content-type': 'application/json' }).end(JSON.stringify(failure(code, reason, message)));
}

/** Tells the client why the hub gave no answer. */
export function refuseForHub(response: ServerResponse, { code, message }: NodeJS.ErrnoException): void {
  if (response.headersSent) return void response.destroy();
  // client-go then asks again by itself, which is safe where the hub never got the request.
  if (code === 'ECONNREFUSED') response.setHeader('retry-after', '1');
  refuse(response, 503, 'ServiceUnavailable', `the hub does not answer: ${message}`);
}
