import { pause } from '../../async.js';
import { messageOf } from '../../errors.js';
import { Mirror } from '../../kube/mirror.js';
import type { EndpointSlice, Service } from '../../kube/types.js';
import { type LiveSlices, type SlimService, slimService, type SlimSlice, slimSlice } from '../endpoints/live-slices.js';
import type { AgentContext } from '../context.js';
import { toAgent } from '../proxy/redirect.js';
import type { Log } from '../system.js';

/** As a controller asks, so that the hub answers from its memory. */
export const WATCHING = { query: { resourceVersion: '0' }, watchSeconds: 600 };
const RETRY_MS = 1000;

/** The cluster's Services and slices. The hub shares one watch of each among its clients, and caches it. */
export class Informers {
  readonly services: Mirror<Service, SlimService>;
  readonly slices: Mirror<EndpointSlice, SlimSlice>;

  constructor({ hub, config }: Pick<AgentContext, 'hub' | 'config'>, live: () => LiveSlices) {
    // A new hub may filter otherwise than the last one did.
    const common = { ...WATCHING, listsAfterBreak: true };
    this.services = new Mirror(hub.reader(), {
      ...common,
      path: '/api/v1/services',
      slim: slimService,
      onChange: ({ name }) => live().noteService(name),
    });
    // Under that name, an open hub puts itself in the API server's place in the Service default/kubernetes.
    this.slices = new Mirror(hub.reader('kube-proxy/yurtctl-agent'), {
      ...common,
      path: '/apis/discovery.k8s.io/v1/endpointslices',
      slim: (slice) => slimSlice(toAgent(slice, config)),
      groupOf: ({ service }) => service,
      onChange: (slice, isGone) => live().noteSlice(slice, isGone),
    });
  }

  async start(log: Log): Promise<void> {
    const start = async (mirror: { start: () => Promise<void> }): Promise<void> => {
      for (let said = ''; ;) {
        const complaint = await mirror.start().then(() => undefined, messageOf);
        if (complaint === undefined) return;
        if (complaint !== said) log((said = complaint));
        await pause(RETRY_MS);
      }
    };
    await Promise.all([start(this.services), start(this.slices)]);
  }
}
