import * as v from 'valibot';
import type { AgentConfig } from '../config.js';
import type { SiteEndpoints } from '../endpoints/index.js';
import type { NodeReport } from '../endpoints/site.js';
import type { ServiceAtSite } from '../endpoints/table.js';
import { SITE_STATE } from '../paths.js';
import { StateFile } from '../state-file.js';
import type { History } from './index.js';

/** The path on the agent's health socket that `yurtctl site` reads. */
export const VIEW_PATH = '/site';

/** The agent's view of its site, as `yurtctl site` gets it. */
export interface AgentView {
  /** `pods`, keyed by uid, and `peers` are undefined with --no-readiness-keeper. */
  pods?: NodeReport['pods'];
  peers?: { name: string; address: string; state: 'answers' | 'silent' | 'dead' }[];
  services: ({ name: string } & ServiceAtSite)[];
  /** Unix seconds. */
  offlineSince?: number;
}

export function viewOfAgent({ ownPods, peers, live }: SiteEndpoints, history: History): AgentView {
  return {
    pods: ownPods?.report().pods,
    peers:
      peers &&
      [...peers.table.peers].map(([name, { address, view }]) => ({
        name,
        address,
        state: typeof view === 'object' ? 'answers' : view,
      })),
    services: [...live.atSite].map(([name, service]) => ({ name, ...service })),
    offlineSince: history.spans.open('uplink')[0]?.from,
  };
}

const hostSchema = v.object({
  nodeName: v.string(),
  pool: v.string(),
  kubeletRoot: v.string(),
  hubCache: v.string(),
  identity: v.string(),
});

export type HostFacts = v.InferOutput<typeof hostSchema>;

/** The state file through which `yurtctl site` finds the host's files while the agent is down. */
export const hostStateFile = (): StateFile<HostFacts> => new StateFile(`${SITE_STATE}/host.json`, hostSchema);

export function rememberHost(config: AgentConfig): void {
  hostStateFile().write(v.parse(hostSchema, config));
}
