import type { Problem } from '../../results.js';
import { count, shortList } from '../../text.js';
import type { RolloutItem } from './rollout-item.js';

export type MaxFailures = { nodes: number } | { percent: number };

export interface Limits {
  maxFailures: MaxFailures;
  maxPerPool?: number;
}

/** The canaries that have passed and the nodes that have failed in a whole run, however many passes it makes. */
export class FailureBudget {
  /** The number of canaries that have passed, by canary group. */
  readonly passedCanaries = new Map<string | undefined, number>();
  /** Canaries that are done, and have yet to be seen to stay healthy. */
  unwatched: RolloutItem[] = [];
  /** The nodes that a percentage in --max-failures refers to. */
  private readonly expected = new Set<string>();
  /** By node, the hub configuration that it is to get, in this pass or a later one. */
  readonly configs = new Map<string, string | undefined>();
  /** The failures, by node name. */
  private readonly failures = new Map<string, { pool?: string; isCanary: boolean }>();

  constructor(private limits: Limits) {}

  /** Registers the coming items, and updates the limits: recorded ones are known only once the cluster is read. */
  expect(items: readonly RolloutItem[], limits: Limits): void {
    for (const { node, config } of items) {
      this.expected.add(node.name);
      this.configs.set(node.name, config);
    }
    this.limits = limits;
  }

  prove(group: string | undefined): void {
    this.passedCanaries.set(group, (this.passedCanaries.get(group) ?? 0) + 1);
  }

  fail(name: string, pool: string | undefined, isCanary: boolean): void {
    this.failures.set(name, { pool, isCanary });
  }

  clearFailure(name: string): void {
    this.failures.delete(name);
  }

  hasFailed(name: string): boolean {
    return this.failures.has(name);
  }

  /** Only failures of the configuration that this node is to get count, so that a pilot stops no other node. */
  whyHalted(node: string): Problem | undefined {
    const { maxFailures } = this.limits;
    const names = [...this.failures.keys()].filter((name) => this.configs.get(name) === this.configs.get(node));
    const canary = names.find((name) => this.failures.get(name)?.isCanary);
    if (canary !== undefined) return stoppedBy('CanaryFailed', `canary ${canary} failed`);
    if (names.length <= failuresAllowed(maxFailures, this.expected.size)) return undefined;
    const message = `${count(names.length, 'node')} failed (${shortList(names, 3)}), more than --max-failures allows`;
    return stoppedBy('TooManyFailures', message);
  }

  whyPoolStopped(pool: string | undefined): Problem | undefined {
    if (this.limits.maxPerPool === undefined) return undefined;
    const [name] = [...this.failures].find(([, failure]) => (failure.pool ?? '') === (pool ?? '')) ?? [];
    return name === undefined ? undefined : stoppedBy('PoolStopped', `${name} failed, which is in its pool`);
  }
}

export function failuresAllowed(budget: MaxFailures, nodes: number): number {
  return 'nodes' in budget ? budget.nodes : Math.floor((nodes * budget.percent) / 100);
}

function stoppedBy(reason: string, message: string): Problem {
  return { reason, message, hint: 'Deal with the failure first, then run the same command again.' };
}
