import { uptime } from 'node:os';
import { OUTAGES } from '../../releases/keys.js';
import { HubCache } from '../cache/files.js';
import { Heartbeat } from '../cache/heartbeat.js';
import { annotateNode } from '../cache/status-reporter.js';
import type { AgentContext } from '../context.js';
import type { SiteEndpoints } from '../endpoints/index.js';
import { isHubReady, LIVEZ, reachesApiServer } from '../hub/client.js';
import { AGENT_RUN_DIR, SITE_STATE } from '../paths.js';
import { History } from './index.js';

export function historyOfThisHost(
  { config, hub, isBoot }: AgentContext,
  cache: HubCache,
  endpoints: SiteEndpoints,
): History {
  const heartbeat = new Heartbeat(cache);
  return new History(
    { stateFolder: SITE_STATE, memoryFolder: AGENT_RUN_DIR, isBoot },
    {
      uptime,
      isHubReady,
      wallClock: () => Date.now() / 1000,
      hasBeaten: () => heartbeat.look(),
      async serverTime() {
        const answer = (await reachesApiServer()) ? await hub.ask({ path: LIVEZ }).catch(() => undefined) : undefined;
        const date = answer?.rawHeaders.find(
          (_, index, all) => index % 2 === 1 && all[index - 1]?.toLowerCase() === 'date',
        );
        return answer?.isFromCloud && date ? Date.parse(date) / 1000 : undefined;
      },
      peers: () =>
        endpoints.peers &&
        new Map(
          [...endpoints.peers.table.peers].map(([name, { view }]) => [
            name,
            view === 'silent' ? undefined : view !== 'dead',
          ]),
        ),
      services: () => (endpoints.store.isOpen ? endpoints.live.atSite : undefined),
      annotate: (text) => annotateNode(hub.ask, config.nodeName, OUTAGES, text),
    },
  );
}
