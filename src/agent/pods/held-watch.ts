import type { ServerResponse } from 'node:http';
import type { Pod } from '../../kube/types.js';
import { failure } from '../proxy/status.js';

/** The kubelet's watch of its pods, while the agent answers it in the hub's place. */
export class HeldWatch {
  private readonly responses = new Set<ServerResponse>();
  private sent = '';

  answer(response: ServerResponse): void {
    response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
    response.write(this.sent);
    this.responses.add(response.on('close', () => this.responses.delete(response)));
  }

  modify(pod: Pod): void {
    const line = `${JSON.stringify({ type: 'MODIFIED', object: { apiVersion: 'v1', kind: 'Pod', ...pod } })}\n`;
    this.sent += line;
    for (const response of this.responses) response.write(line);
  }

  /** Tells the kubelet to list its pods again. */
  expire(): void {
    const event = { type: 'ERROR', object: failure(410, 'Expired', 'the uplink is back') };
    for (const response of this.responses) response.end(`${JSON.stringify(event)}\n`);
    this.responses.clear();
    this.sent = '';
  }
}
