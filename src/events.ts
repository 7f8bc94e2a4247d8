import type { NodeResult, RunResult } from './results.js';

export type RunEvent =
  | { type: 'connected'; context: string; server: string; version: string }
  | { type: 'plan'; plan: RunResult }
  | { type: 'step'; message: string }
  | { type: 'waiting'; message: string }
  | { type: 'warning'; message: string }
  | { type: 'rollout'; total: number }
  | { type: 'node-started'; name: string }
  | { type: 'node-finished'; result: NodeResult }
  | { type: 'debug'; level: number; message: string };

export type Emit = (event: RunEvent) => void;
