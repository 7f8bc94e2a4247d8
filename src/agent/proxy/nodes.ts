import type { IncomingMessage, ServerResponse } from 'node:http';
import * as v from 'valibot';
import { siteSelector } from '../../cluster/nodes/isolation.js';
import type { AgentConfig } from '../config.js';
import { isFromCloud } from '../hub/client.js';
import { Outage } from '../hub/outage.js';
import { StateFile } from '../state-file.js';
import type { Forwarder } from './forward.js';
import { refuse } from './status.js';

// authorizeClients puts a slash before the User-Agent of a client that may not use the hub's cache.
const CNI = /^\/?flanneld(\/|$)/i;

/** The CNI's reads of the Nodes. With --isolated-sites, the API server leaves out those of other sites. */
export class NodeWatch {
  private readonly selector: string;
  /** Keeps `listedWith` on disk, since a watch must not resume under another selector. */
  private readonly stateFile: StateFile<string>;
  /** The selector of the CNI's last list. */
  private listedWith: string;
  /** Whether the hub has answered a watch by itself since that list. */
  private wasOffline = false;

  constructor(
    { features, pool }: Pick<AgentConfig, 'features' | 'pool'>,
    stateFolder: string,
    private readonly forwarder: Pick<Forwarder, 'forward'>,
    private readonly outage = new Outage(),
  ) {
    this.selector = features.has('isolated-sites') ? siteSelector(pool) : '';
    this.stateFile = new StateFile(`${stateFolder}/node-selector.json`, v.string());
    this.listedWith = this.stateFile.read() ?? '';
  }

  /** Returns false if the request is not the CNI's read of the Nodes. */
  answers(request: IncomingMessage, response: ServerResponse, path: string, query: URLSearchParams): boolean {
    if (request.method !== 'GET' || path !== '/api/v1/nodes' || !CNI.test(request.headers['user-agent'] ?? ''))
      return false;
    const isResuming = query.has('watch') && !query.has('sendInitialEvents');
    const hasNewSelector = this.listedWith !== this.selector;
    if (isResuming && (hasNewSelector || (this.wasOffline && this.outage.isWorthAList))) {
      refuse(response, 410, 'Expired', 'the nodes must be listed again');
      return true;
    }
    if (hasNewSelector) this.stateFile.write((this.listedWith = this.selector));
    if (this.selector) {
      query.set('labelSelector', [query.get('labelSelector'), this.selector].filter(Boolean).join());
      request.url = `${path}?${query.toString()}`;
    }
    this.wasOffline = false;
    this.forwarder.forward(request, response).on('response', (answer) => {
      if (answer.statusCode !== 200) return;
      this.outage.note(isFromCloud(answer));
      this.wasOffline = isResuming && !isFromCloud(answer);
    });
    return true;
  }
}
