// Simulations of two clouds' metadata services, written from their documentation, on loopback.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterEach } from '@jest/globals';

export const AWS_PATH = '/latest/meta-data/spot/instance-action';
export const AZURE_PATH = '/metadata/scheduledevents?api-version=2020-07-01';

export type Reply = [status: number, body?: string, headers?: Record<string, string>];
type Handler = (request: IncomingMessage) => Reply;

/** Gives a function that opens a server until the end of the test. */
export function useLoopbackServers() {
  const servers: ReturnType<typeof createServer>[] = [];
  afterEach(() => servers.splice(0).forEach((server) => server.close().closeAllConnections()));
  return async (handle: Handler) => {
    const requests: string[] = [];
    const server = createServer((request, response) => {
      requests.push(`${request.method} ${request.url}`);
      const [status, body, headers] = handle(request);
      response.writeHead(status, headers).end(body);
    });
    servers.push(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return { origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
  };
}

/** It requires a session token, as IMDSv2 does. */
export class Aws {
  action: object | undefined;
  readonly tokens = new Set<string>();

  readonly handle: Handler = ({ method, url, headers }) => {
    if (method === 'PUT' && url === '/latest/api/token') {
      const seconds = Number(headers['x-aws-ec2-metadata-token-ttl-seconds']);
      const token = btoa(randomUUID());
      return seconds >= 1 && seconds <= 21_600 ? (this.tokens.add(token), [200, token]) : [400];
    }
    if (!this.tokens.has(String(headers['x-aws-ec2-metadata-token']))) return [401];
    return url === AWS_PATH && this.action ? [200, JSON.stringify(this.action)] : [404];
  };
}

export class Azure {
  events: object[] = [];

  constructor(private readonly vmName?: string) {}

  readonly handle: Handler = ({ url = '', headers }) => {
    if (headers.metadata !== 'true' || !url.includes('api-version=')) return [400];
    if (url === AZURE_PATH) return [200, JSON.stringify({ DocumentIncarnation: 1, Events: this.events })];
    return this.vmName && /^\/metadata\/instance\/compute\/name\?.*format=text/.test(url) ? [200, this.vmName] : [404];
  };
}

export const azureEvent = (EventType: string, Resources: string[], inSeconds?: number) => ({
  EventId: randomUUID(),
  EventType,
  ResourceType: 'VirtualMachine',
  Resources,
  EventStatus: inSeconds === undefined ? 'Started' : 'Scheduled',
  NotBefore: inSeconds === undefined ? '' : new Date(Date.now() + inSeconds * 1000).toUTCString(),
});
