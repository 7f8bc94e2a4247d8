import * as v from 'valibot';
import { pause } from '../../async.js';
import { allows, type Permission } from '../../kube/rbac.js';
import { StateFile } from '../state-file.js';
import type { Reviews } from './reviews.js';
import type { Caller } from './tokens.js';

const FRESH_FOR_MS = 300_000;
// The hub takes a minute to notice a cut, and a client with cached permissions need not wait for that.
const PATIENCE_MS = 1000;
// Limits for each ServiceAccount.
const MOST_NAMESPACES = 16;
const MOST_NAMES = 8;
const EVERYWHERE = '';
// The local DNS pod's priority. It is the cap, since that pod shares a cache name with the higher-priority CoreDNS.
const PRIORITY_CAP = 1e9;

const texts = v.optional(v.array(v.string()));
const rule = v.object({ verbs: v.array(v.string()), apiGroups: texts, resources: texts, resourceNames: texts });
const account = v.object({
  /** The account's RBAC rules, by namespace. */
  rules: v.array(v.tuple([v.string(), v.array(rule)])),
  /** The client names (from the User-Agent) under which the hub caches for this account. */
  names: v.array(v.string()),
  priority: v.number(),
});
const stored = v.record(v.string(), account);

type Account = v.InferOutput<typeof account>;

interface Review {
  at: number;
  done: Promise<void>;
  isOver?: boolean;
  /** The API server does not accept the token. That may affect only one pod, so the next request asks again. */
  isRefused?: boolean;
}

/** Caches the RBAC rules of the ServiceAccounts of this node's pods. The cache survives a reboot. */
export class Accounts {
  private readonly stateFile: StateFile<v.InferOutput<typeof stored>>;
  private readonly known: Map<string, Account>;
  /** The latest rules review, by account and then by namespace. */
  private readonly reviewed = new Map<string, Map<string, Review>>();

  constructor(
    stateFolder: string,
    private readonly reviews: Pick<Reviews, 'rules'>,
    private readonly now = (): number => performance.now(),
  ) {
    this.stateFile = new StateFile(`${stateFolder}/accounts.json`, stored);
    this.known = new Map(Object.entries(this.stateFile.read() ?? {}));
  }

  async allows(caller: Caller, need: Permission, freshForMs = FRESH_FOR_MS): Promise<boolean> {
    // Fetch the rules of the pod's own namespace now: most startup reads go there, and its next start may be offline.
    void this.review(caller, caller.namespace, Infinity);
    for (const namespace of new Set([EVERYWHERE, need.namespace ?? EVERYWHERE])) {
      const review = this.review(caller, namespace, freshForMs);
      if (review && !review.isOver)
        await (this.rulesOf(caller, namespace) ? Promise.race([review.done, pause(PATIENCE_MS)]) : review.done);
      if (!review?.isRefused && this.rulesOf(caller, namespace)?.some((one) => allows(one, need))) return true;
    }
    return false;
  }

  /**
   * Returns whether the caller may use this client name. The hub keeps one cache per name, which each list overwrites,
   * so a pod may not share the name of a higher-priority account.
   */
  claim(caller: Caller, name: string): boolean {
    const isAbove = ([other, { names, priority }]: [string, Account]): boolean =>
      other !== caller.account && names.includes(name) && Math.min(priority, PRIORITY_CAP) > caller.priority;
    const own = this.entryOf(caller);
    if ([...this.known].some(isAbove)) return false;
    if (own.names.includes(name) && own.priority >= caller.priority) return true;
    if (!own.names.includes(name) && own.names.length >= MOST_NAMES) return false;
    own.names = [...new Set([...own.names, name])];
    own.priority = Math.max(own.priority, caller.priority);
    this.save();
    return true;
  }

  all(): string[] {
    return [...this.known.keys()];
  }

  /** Drops an account. Returns the client names that no other account uses. */
  forget(gone: string): string[] {
    const names = this.known.get(gone)?.names ?? [];
    for (const map of [this.known, this.reviewed]) map.delete(gone);
    this.save();
    return names.filter((name) => ![...this.known.values()].some((other) => other.names.includes(name)));
  }

  private rulesOf({ account }: Caller, namespace: string): Account['rules'][number][1] | undefined {
    return this.known.get(account)?.rules.find(([one]) => one === namespace)?.[1];
  }

  private entryOf({ account, priority }: Caller): Account {
    const entry = this.known.get(account) ?? { rules: [], names: [], priority };
    this.known.set(account, entry);
    return entry;
  }

  /** Returns a fresh or running review, or starts one. Returns undefined beyond the limit of namespaces. */
  private review(caller: Caller, namespace: string, freshForMs: number): Review | undefined {
    const ofAccount = this.reviewed.get(caller.account) ?? new Map<string, Review>();
    const last = ofAccount.get(namespace);
    if (last ? !last.isOver || this.now() - last.at < freshForMs : ofAccount.size >= MOST_NAMESPACES) return last;
    const learn = async (): Promise<void> => {
      const outcome = await this.reviews.rules(caller.token, namespace);
      // After an outage the kubelet takes a minute to replace a placeholder token.
      review.isRefused = outcome === 'refused' && !caller.hasPlaceholder;
      if (typeof outcome === 'object')
        this.keep(caller, namespace, v.parse(v.array(rule), outcome.resourceRules ?? []));
      // With no usable rules, the next request asks again.
      else if (review.isRefused || !this.rulesOf(caller, namespace)) ofAccount.delete(namespace);
    };
    const review: Review = {
      at: this.now(),
      done: learn()
        .catch(() => undefined)
        .then(() => void (review.isOver = true)),
    };
    this.reviewed.set(caller.account, ofAccount.set(namespace, review));
    return review;
  }

  private keep(caller: Caller, namespace: string, rules: v.InferOutput<typeof rule>[]): void {
    // The API server lists rules in any order. Sorting them avoids rewriting an unchanged file.
    rules.sort((a, b) => (JSON.stringify(a) < JSON.stringify(b) ? -1 : 1));
    const entry = this.entryOf(caller);
    entry.rules = [...new Map(entry.rules).set(namespace, rules)].slice(0, 2 * MOST_NAMESPACES);
    this.save();
  }

  private save(): void {
    this.stateFile.write(Object.fromEntries(this.known));
  }
}
