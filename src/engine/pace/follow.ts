import { pause } from '../../async.js';
import { readRecord } from '../../cluster/nodes/conversion.js';
import { listNodes } from '../../cluster/nodes/every-node.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { beforeAnyChange, Refusal, toYurtctlError, type YurtctlError } from '../../errors.js';
import type { RunEvent } from '../../events.js';
import type { Listing } from '../../kube/client.js';
import { resolveTarget } from '../../kube/config/kubeconfig.js';
import type { Problem, RunResult } from '../../results.js';
import { PodCache } from '../../servant/pod-cache.js';
import { count, isoSeconds, shortList } from '../../text.js';
import { changeCluster, type ClusterChange, type Conclusion, notConfirmed, type Plan } from '../change-cluster.js';
import { type Context, reading } from '../connect.js';
import type { Facts } from '../facts.js';
import { CONVERTED_MEANWHILE } from '../nodes/skip-reasons.js';
import type { RunOptions } from '../options.js';
import { Report } from '../report.js';
import { FailureBudget } from './failure-budget.js';
import { asDeferred, RolloutState, TRANSIENT_ERRORS } from './rollout-state.js';
import type { Schedule } from './schedule.js';
import { type Guarded, SETTINGS_CHANGED, SettingsGuard } from './settings-guard.js';
import { awaitWork } from './wait-loop.js';

const RETRY_MS = { first: 5000, longest: 120_000 };
// The refusals that waiting and retrying cannot fix.
const FINAL_REFUSALS = [
  SETTINGS_CHANGED,
  'Declined',
  'Usage',
  'UnknownNode',
  'UnknownPool',
  'UnknownWorkload',
  'NotOnDelete',
  'PodsRefused',
  'NewerFormat',
  'NoPilot',
];

/** What every observation has in common. `options` includes the pace that the cluster has recorded. */
interface Observation {
  facts: Facts;
  options: RunOptions;
}

type ChangeFor<O, Observed, P extends Plan> = (options: O, podCache: PodCache) => ClusterChange<Observed, P>;

/** Runs a command that changes nodes: in one pass, or with --follow in as many as it takes. */
export async function changeNodes<O extends RunOptions, Observed extends Observation, P extends Plan>(
  context: Context,
  options: O,
  changeFor: ChangeFor<O, Observed, P>,
  guarded?: Guarded,
): Promise<Conclusion> {
  if (options.followMs === undefined)
    return PodCache.during((podCache) =>
      changeCluster(context, changeFor({ ...options, failureBudget: new FailureBudget(options) }, podCache)),
    );
  const target = await beforeAnyChange(() => resolveTarget(context));
  const follower = new Follower({ ...context, target }, options, changeFor, new SettingsGuard(guarded));
  return follower.follow(Date.now() + options.followMs);
}

/** Runs the passes of --follow. Each is a whole run with its own plan and lock, so a kill loses at most one pass. */
class Follower<O extends RunOptions, Observed extends Observation, P extends Plan> {
  private readonly rolloutState: RolloutState;
  private readonly said = new Set<string>();
  /** The warnings for the final result. A plan's are left out, since the next plan repeats those that still hold. */
  private readonly lastingWarnings = new Set<string>();
  private planWarnings: readonly string[] = [];
  private nodes: Listing<NodeInfo> | undefined;
  private schedule?: Schedule;
  private unmet?: Problem;
  private change?: ClusterChange<Observed, P>;
  private passes = 0;
  private isAgreed: boolean;

  constructor(
    private context: Context,
    private readonly options: O,
    private readonly changeFor: ChangeFor<O, Observed, P>,
    private readonly guard: SettingsGuard,
  ) {
    this.rolloutState = new RolloutState(options);
    this.isAgreed = options.yes || !context.confirm;
  }

  async follow(deadline: number): Promise<Conclusion> {
    const first = await this.pass();
    if (first.refused && first.result.error?.code !== 'Locked') return first;
    const { signal, emit } = this.context;
    let error = first.cause && toYurtctlError(first.cause);
    for (let failures = 0; !this.options.dryRun && !signal.aborted && Date.now() < deadline;) {
      if (error ? !isRetryable(error) : this.rolloutState.awaited().length === 0) break;
      try {
        if (error) {
          emit({ type: 'waiting', message: `Will try again: ${error.message}` });
          await pause(Math.min(RETRY_MS.first * 2 ** failures++, RETRY_MS.longest, deadline - Date.now()), signal);
          await this.reloadKubeconfig();
        } else if (!(await this.wait(deadline))) break;
        signal.throwIfAborted();
        const { cause } = await this.pass();
        error = cause && toYurtctlError(cause);
        if (!error) failures = 0;
      } catch (thrown) {
        error = toYurtctlError(thrown);
      }
    }
    if (first.result.command === 'revert' && !signal.aborted) await this.recheckReverted().catch(() => undefined);
    return this.conclude(first, signal.aborted ? toYurtctlError(signal.reason) : error);
  }

  private async pass(): Promise<Conclusion> {
    const { rolloutState, guard } = this;
    let planned: Listing<NodeInfo> | undefined;
    this.passes++;
    const conclusion = await PodCache.during((podCache) => {
      const change = this.changeFor(
        { ...this.options, yes: this.isAgreed, rolloutState, failureBudget: rolloutState.failureBudget },
        podCache,
      );
      this.change = change;
      return changeCluster(
        { ...this.context, emit: this.relay },
        {
          ...change,
          whyIdle: async (cluster) => {
            await guard.require(cluster);
            return change.whyIdle?.(cluster);
          },
          plan: (observed) => {
            const plan = change.plan(observed);
            [planned, this.schedule, this.unmet] = [
              observed.facts.nodes,
              observed.options.schedule,
              plan.planSummary.unmet,
            ];
            return plan;
          },
          apply: (plan, session) => {
            [this.isAgreed, this.planWarnings] = [true, plan.planSummary.warnings];
            return change.apply(plan, session).finally(() => guard.accept(session.cluster));
          },
        },
      );
    });
    const { result, refused, hasWork } = conclusion;
    if (refused) return conclusion;
    this.nodes = planned ?? this.nodes;
    rolloutState.hasDecided ||= hasWork === false;
    rolloutState.absorb(result, planned?.items ?? []);
    if (hasWork === false || this.options.dryRun) this.planWarnings = result.warnings;
    for (const warning of result.warnings) if (!this.planWarnings.includes(warning)) this.lastingWarnings.add(warning);
    return conclusion;
  }

  private async wait(deadline: number): Promise<boolean> {
    const { rolloutState, guard, nodes, context } = this;
    const { emit, confirm, signal } = context;
    if (!nodes) return true;
    const names = rolloutState.awaited().map(({ name }) => name);
    const waiting = `${count(names.length, 'deferred node')} until ${isoSeconds(deadline)}`;
    this.isAgreed ||= (await confirm?.(`Wait for ${waiting}, and change them as they come?`)) ?? true;
    if (!this.isAgreed) throw notConfirmed();
    emit({ type: 'step', message: `Waiting for ${waiting}: ${shortList(names)}` });
    const waitOptions = { rolloutState, guard, nodes, deadline, signal, schedule: this.schedule };
    return reading({ ...context, emit: this.relay }, (cluster) =>
      awaitWork(cluster, { ...waitOptions, lock: this.change?.lockIn?.(cluster) }),
    );
  }

  private async recheckReverted(): Promise<void> {
    const { rolloutState } = this;
    const { items } = await reading({ ...this.context, emit: this.relay }, ({ reader }) => listNodes(reader));
    const converted = items.filter((node) => readRecord(node).record?.role === 'edge');
    const untrue = converted
      .flatMap(({ name }) => rolloutState.resultOf(name) ?? [])
      .filter(({ state }) => state === 'reverted');
    rolloutState.correct(
      untrue.map(({ name, role, pool }) => ({ name, role, pool, state: 'skipped', ...CONVERTED_MEANWHILE })),
    );
  }

  /** Forwards a pass's events, without repeating the plan, the connection message or a warning. */
  private readonly relay = (event: RunEvent): void => {
    const { emit } = this.context;
    if (event.type === 'plan') {
      if (this.passes === 1 || !this.isAgreed)
        emit({ ...event, plan: { ...event.plan, nodes: event.plan.nodes.map(asDeferred) } });
    } else if (event.type === 'connected' || event.type === 'warning') {
      const words = event.type === 'warning' ? event.message : '';
      if (!this.said.has(words)) emit(event);
      this.said.add(words);
    } else emit(event);
  };

  /** Reloads credentials that a login may have renewed, but only for the run's original context and server. */
  private async reloadKubeconfig(): Promise<void> {
    const { target } = this.context;
    const again = await resolveTarget({ ...this.context, context: target?.context }).catch(() => undefined);
    if (again && again.server.href === target?.server.href) this.context = { ...this.context, target: again };
  }

  private conclude({ result, hasWork }: Conclusion, cause: YurtctlError | undefined): Conclusion {
    const { command, dryRun, context, server }: RunResult = result;
    const report = new Report(
      { command, dryRun },
      { ...this.options, isHeldAFailure: this.change?.isHeldAFailure },
      () => undefined,
    );
    report.cluster = { context, server };
    report.adopt({ ...this.rolloutState.outcome([...this.planWarnings, ...this.lastingWarnings]), unmet: this.unmet });
    return { result: report.finish(cause), refused: cause instanceof Refusal && !this.nodes, cause, hasWork };
  }
}

function isRetryable(error: YurtctlError): boolean {
  return error instanceof Refusal ? !FINAL_REFUSALS.includes(error.code) : TRANSIENT_ERRORS.includes(error.code);
}
