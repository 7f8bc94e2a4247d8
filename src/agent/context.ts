import type { AgentConfig } from './config.js';
import type { HubClient } from './hub/client.js';
import type { Ruleset } from './ruleset.js';
import type { Log, Run } from './system.js';

/** The configuration and services that every part of the agent shares. */
export interface AgentContext {
  config: AgentConfig;
  /** Whether this is the agent's first start since the host booted. */
  isBoot: boolean;
  /** The folder of the generation that has the agent's programs and its Node.js. */
  home: string;
  hub: HubClient;
  ruleset: Ruleset;
  run: Run;
  log: Log;
}
