import { groupBy } from '../../collections.js';
import { type Session, signatureOf } from '../../engine/change-cluster.js';
import { type Inventory, writeInventory } from '../../engine/inventory.js';
import type { RolloutItem } from '../../engine/pace/rollout-item.js';
import { groupOf, trialOf, type TrialSubject, withTrial } from '../../engine/pace/trials.js';
import type { NodeResult } from '../../results.js';
import { hubConfigHash } from '../../settings/hub-hash.js';
import type { ConvertPlan } from '../plan.js';
import { subjectOf } from './gate.js';
import { HOST_FAULTS } from './host-faults.js';
import { reject } from './reject.js';

const LONGEST_MESSAGE = 300;
/** Failures in which the host has the settings, but its pods are not ready yet. The next run checks again. */
const POD_FAILURES = ['PodsNotBack', 'AgentNotReady'];

const countsAgainstSettings = ({ state, reason = '' }: NodeResult): boolean =>
  state === 'failed' && ![...HOST_FAULTS, ...POD_FAILURES].includes(reason);

/** Writes each canary result to the inventory at once, so that it binds the next run however this one ends. */
export class TrialRecorder {
  constructor(
    public inventory: Inventory,
    private readonly plan: ConvertPlan,
    private readonly session: Session,
  ) {}

  readonly judge = async (passed: readonly RolloutItem[], failed: readonly RolloutItem[]): Promise<void> => {
    const { plan, inventory } = this;
    const subjectFor = ({ canaryGroup = '' }: RolloutItem): TrialSubject | undefined =>
      plan.canaryGroups.get(canaryGroup)?.subject;
    for (const [, [first, ...others]] of groupBy(passed, ({ canaryGroup = '' }) => canaryGroup))
      this.pass(subjectFor(first), 1 + others.length, plan.options.canaryWaitMs);
    const results = this.results();
    for (const item of failed) this.fail(subjectFor(item), results.get(item.node.name));
    if (this.inventory !== inventory) await writeInventory(this.session.client, this.inventory);
  };

  /** For --canary=0: a configuration passes if any node took it, and otherwise a failure rejects it. */
  async judgeWithoutCanaries(): Promise<void> {
    const [{ plan, inventory }, results] = [this, this.results()];
    const visited = plan.nodeSteps.filter(({ needsServant }) => needsServant);
    for (const [, steps] of groupBy(visited, ({ hash }) => hash)) {
      const tried = steps.flatMap((step) => {
        const result = results.get(step.node.name);
        return result ? [{ subject: subjectOf(step), result }] : [];
      });
      const took = tried.filter(({ result }) => result.state === 'converted');
      for (const [, [{ subject }]] of groupBy(took, ({ subject }) => groupOf(subject)))
        if (!trialOf(this.inventory.trials, subject)?.passed) this.pass(subject, 1);
      const isOpen = tried.some(
        ({ result }) => result.state === 'running' || POD_FAILURES.includes(result.reason ?? ''),
      );
      const against =
        took.length === 0 && !isOpen ? tried.find(({ result }) => countsAgainstSettings(result)) : undefined;
      this.fail(against?.subject, against?.result);
    }
    if (this.inventory !== inventory) await writeInventory(this.session.client, this.inventory);
  }

  /** Rejects a new registry when a component is not ready. Components use the hub's registry, and try it first. */
  async blameRegistry({ code: reason, message }: { code: string; message: string }): Promise<void> {
    const { hubBefore, settings } = this.inventory;
    if (!hubBefore || hubBefore.imageRegistry === settings.imageRegistry) return;
    const subject = { hash: hubConfigHash(settings), programs: '', platform: '' };
    this.fail(subject, { name: 'a component', role: 'cloud', state: 'failed', reason, message });
    await writeInventory(this.session.client, this.inventory);
  }

  private pass(subject: TrialSubject | undefined, canaries: number, watchedMs = 0): void {
    if (!subject) return;
    const { trials, settings, hubBefore } = this.inventory;
    const before = trialOf(trials, subject);
    const passed = canaries + (before && before.watchedMs >= watchedMs ? before.passed : 0);
    this.inventory = {
      ...this.inventory,
      trials: withTrial(trials, subject, { passed, watchedMs, excused: undefined }),
      hubBefore: subject.hash === hubConfigHash(settings) ? undefined : hubBefore,
    };
  }

  private fail(subject: TrialSubject | undefined, result: NodeResult | undefined): void {
    if (!subject || !result || !countsAgainstSettings(result) || trialOf(this.inventory.trials, subject)?.rejection)
      return;
    const { name: node, reason = '', message = '' } = result;
    const rejection = { node, reason, message: message.slice(0, LONGEST_MESSAGE), at: signatureOf(this.session).at };
    const { facts, replacedPilot } = this.plan;
    const judged = reject(this.inventory, subject, rejection, { nodes: facts.nodes.items, replacedPilot });
    this.inventory = judged.inventory;
    for (const warning of judged.warnings) this.session.report.warn(warning);
  }

  private results(): Map<string, NodeResult> {
    return new Map(this.session.report.snapshot().nodes.map((result) => [result.name, result]));
  }
}
