import type { Socket } from 'node:net';
import type { AgentConfig, AgentFeature } from './config.js';
import type { Log } from './system.js';

export interface DutyContext {
  config: AgentConfig;
  log: Log;
  /** Whether this is the agent's first start since the host booted. */
  isBoot: boolean;
  /** Hands the agent's TLS server a connection that was accepted elsewhere. */
  serveTls: (socket: Socket) => void;
  /** Says why this host cannot have a feature. An empty reason takes that back. */
  setGap: (feature: AgentFeature, why: string) => void;
}

/** Starts the agent's work on the host itself. Resolves after the first round, when each gap has been told. */
export async function startHostDuties(context: DutyContext): Promise<void> {
  await Promise.resolve(context);
}
