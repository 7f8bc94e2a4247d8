// What the commands that change nodes report. `-o json` prints these types as they are, so they only ever grow.

export type Role = 'edge' | 'cloud';

export type NodeState =
  | 'converted'
  | 'reverted'
  | 'renewed'
  | 'updated'
  | 'passed'
  | 'held'
  | 'unheld'
  | 'pulled'
  | 'unchanged'
  | 'planned'
  | 'deferred'
  | 'failed'
  | 'skipped'
  | 'running'
  | 'not-started';

export interface Problem {
  reason: string;
  message: string;
  hint: string;
  /** The lines of the host's journal that show the cause. */
  journal?: string[];
}

export interface Change {
  setting: string;
  from?: string;
  to?: string;
}

export interface NodeResult extends Partial<Problem> {
  name: string;
  role: Role;
  state: NodeState;
  pool?: string;
  autonomy?: string;
  changes?: Change[];
  /** Why the run changes this node. */
  why?: string;
  /** The other tool whose conversion revert found. */
  convertedBy?: string;
  /** NAMESPACE/NAME of the pods that are, or in a plan would be, restarted. */
  restartPods?: string[];
  /** Pods that need a restart which yurtctl does not give them. */
  leftPods?: string[];
  drill?: DrillResult;
}

export interface DrillResult {
  startedAt: string;
  durationSeconds: number;
  reboot: boolean;
  links: Record<string, { ok: number; broken: number; untested: number }>;
  /** Seconds from the start of the kernel to the first answer, after a reboot. */
  firstAnswerSeconds?: number;
  brokenLink?: string;
  /** The check that finds the cause of `brokenLink` without a drill. */
  check?: string;
}

export type ObjectAction = 'create' | 'update' | 'delete' | 'keep' | 'unchanged';

export interface ObjectResult {
  kind: string;
  namespace?: string;
  name: string;
  action: ObjectAction;
  /** False in a plan, and for what a failed run did not reach. */
  done: boolean;
  /** In a dry run, the fields that an update would change. */
  changes?: Change[];
  message?: string;
}

export interface ErrorResult {
  code: string;
  message: string;
  hint: string;
}

export interface RunResult {
  ok: boolean;
  command:
    'convert' | 'revert' | 'markautonomous' | 'drill' | 'renew' | 'pilot' | 'hold' | 'unhold' | 'pool' | 'rollout';
  dryRun: boolean;
  context?: string;
  server?: string;
  release?: string;
  changes: Change[];
  nodes: NodeResult[];
  objects: ObjectResult[];
  warnings: string[];
  error?: ErrorResult;
}
