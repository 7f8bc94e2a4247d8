import { YurtctlError } from '../errors.js';
import type { Emit } from '../events.js';
import { describeRef } from '../kube/paths.js';
import type { Change, NodeResult, ObjectResult, Problem, RunResult } from '../results.js';
import { count, shortList } from '../text.js';
import { clearsByWaiting, HELD, isDecision, NOT_LINUX } from './nodes/skip-reasons.js';

const DONE: Record<RunResult['command'], string> = {
  convert: 'converted',
  revert: 'reverted',
  markautonomous: 'marked',
  drill: 'shown to work offline',
  renew: 'renewed',
  pilot: 'converted',
  hold: 'held',
  unhold: 'let go',
  pool: 'changed',
  rollout: 'updated',
};

/** What a plan says will happen. */
export interface PlanSummary {
  release?: string;
  changes: Change[];
  nodes: NodeResult[];
  objects: ObjectResult[];
  warnings: string[];
  /** Why a part of the request is left out. The rest goes ahead, and then the run fails. */
  unmet?: Problem;
  /** Each node's pool, for results that name none. */
  places?: ReadonlyMap<string, { pool: string }>;
}

/** A run's result. It starts as the plan and is updated as work gets done, so it is true whenever the run stops. */
export class Report {
  cluster?: Pick<RunResult, 'context' | 'server'>;
  hasWork = false;
  private planSummary?: PlanSummary;
  private nodes = new Map<string, NodeResult>();
  private objects = new Map<string, ObjectResult>();
  private readonly warnings = new Set<string>();

  constructor(
    private readonly header: Pick<RunResult, 'command' | 'dryRun'>,
    private readonly excuses: { skipUnready?: boolean; isHeldAFailure?: boolean },
    private readonly emit: Emit,
  ) {}

  adopt(planSummary: PlanSummary): void {
    this.planSummary = planSummary;
    this.nodes = new Map(planSummary.nodes.map((node) => [node.name, node]));
    this.objects = new Map(planSummary.objects.map((object) => [describeRef(object), object]));
    for (const warning of planSummary.warnings) this.warn(warning);
  }

  setNode(result: NodeResult): void {
    this.nodes.set(result.name, result);
  }

  setObject(result: ObjectResult): void {
    this.objects.set(describeRef(result), result);
  }

  warn(message: string): void {
    if (!this.warnings.has(message)) this.emit({ type: 'warning', message });
    this.warnings.add(message);
  }

  snapshot(): RunResult {
    return {
      ok: true,
      ...this.header,
      ...this.cluster,
      release: this.planSummary?.release,
      changes: this.planSummary?.changes ?? [],
      nodes: [...this.nodes.values()].map((node) => this.withPool(node)).sort((a, b) => (a.name < b.name ? -1 : 1)),
      objects: [...this.objects.values()],
      warnings: [...this.warnings],
    };
  }

  finish(stoppedBy?: YurtctlError): RunResult {
    const result = this.snapshot();
    const nodes = result.nodes.map((node): NodeResult =>
      node.state === 'planned' && !result.dryRun
        ? this.withPool({ name: node.name, role: node.role, state: 'not-started' })
        : node,
    );
    const error = stoppedBy ?? this.shortfall(nodes);
    if (!error) return { ...result, nodes };
    return { ...result, ok: false, nodes, error: { code: error.code, message: error.message, hint: error.hint } };
  }

  private withPool(node: NodeResult): NodeResult {
    const pool = node.pool ?? (this.planSummary?.places?.get(node.name)?.pool || undefined);
    return pool === undefined ? node : { ...node, pool };
  }

  private shortfall(nodes: readonly NodeResult[]): YurtctlError | undefined {
    const { skipUnready = false, isHeldAFailure } = this.excuses;
    const isExcused = (reason = ''): boolean =>
      reason === HELD
        ? !isHeldAFailure
        : reason === NOT_LINUX.reason || isDecision(reason) || (skipUnready && clearsByWaiting(reason));
    const unverified = [
      ...nodes.filter(({ state }) => state === 'failed' || state === 'running'),
      ...nodes.filter(({ state, reason }) => state === 'skipped' && !isExcused(reason)),
      // A real run with --follow would wait for deferred nodes, so they do not fail its dry run.
      ...nodes.filter(({ state, reason }) => state === 'deferred' && !this.header.dryRun && !isExcused(reason)),
      ...nodes.filter(({ state }) => state === 'not-started'),
    ];
    const [first] = unverified;
    const { unmet } = this.planSummary ?? {};
    if (!first) return unmet && new YurtctlError(unmet.reason, unmet.message, unmet.hint);
    const verb = this.header.dryRun ? 'would not be' : unverified.length === 1 ? 'was not' : 'were not';
    const done = DONE[this.header.command];
    const names = shortList(unverified.map(({ name, reason, state }) => `${name} (${reason ?? state})`));
    const hint = first.hint ?? 'Run the same command again.';
    return new YurtctlError('NodesNotDone', `${count(unverified.length, 'node')} ${verb} ${done}: ${names}`, hint);
  }
}
