import { mustRun, type Run } from './system.js';

/** The body of each nftables table, by `FAMILY NAME`, such as `ip yurtctl`. Undefined deletes the table. */
export type Tables = Readonly<Record<string, string | undefined>>;

/** The host's tables, each as FAMILY and NAME. */
export async function listTables(run: Run): Promise<string[]> {
  return (await mustRun(run, ['nft', 'list', 'tables'])).split('\n').map((line) => line.replace(/^table /, ''));
}

/** The agent's own nftables tables. They outlast the agent, so that its restart loses no packet. */
export class Ruleset {
  private readonly wanted = new Map<string, string | undefined>();
  /** The tables whose last write failed. */
  private readonly unwritten = new Set<string>();
  private queue: Promise<unknown> = Promise.resolve();

  constructor(private readonly run: Run) {}

  /** Writes the tables that have changed. Returns nft's error message, or an empty string. */
  set(tables: Tables): Promise<string> {
    return this.enqueue(() => {
      const changed = Object.keys(tables).filter(
        (name) => !this.wanted.has(name) || this.wanted.get(name) !== tables[name],
      );
      for (const name of changed) this.wanted.set(name, tables[name]);
      return this.write(changed);
    });
  }

  /** Whether a table that should exist is not among `present`, the result of `listTables`. */
  lacksAny(present: readonly string[]): boolean {
    return [...this.wanted].some(
      ([name, body]) => body !== undefined && !this.unwritten.has(name) && !present.includes(name),
    );
  }

  /** Rewrites the tables that a firewall's reload has flushed. `present` is the result of `listTables`. */
  repair(present: readonly string[]): Promise<string> {
    return this.enqueue(async () => {
      const isDue = (name: string): boolean =>
        this.unwritten.has(name) || (this.wanted.get(name) !== undefined && !present.includes(name));
      const errorTexts = [];
      for (const name of [...this.wanted.keys()].filter(isDue)) errorTexts.push(await this.write([name]));
      return errorTexts.find(Boolean) ?? '';
    });
  }

  private enqueue(work: () => Promise<string>): Promise<string> {
    const done = this.queue.then(work);
    this.queue = done;
    return done;
  }

  /** Writes the tables in one transaction, so that no packet sees half of the rules. */
  private async write(names: readonly string[]): Promise<string> {
    if (names.length === 0) return '';
    const script = names.map((name) => {
      const body = this.wanted.get(name);
      return `add table ${name}\ndelete table ${name}\n${body === undefined ? '' : `table ${name} {\n${body}\n}\n`}`;
    });
    const { isOk, errorText } = await this.run(['nft', '-f', '-'], script.join(''));
    for (const name of names) this.unwritten[isOk ? 'delete' : 'add'](name);
    return isOk ? '' : errorText || 'no reason given';
  }
}

export function chain(
  type: 'nat' | 'filter',
  hook: string,
  priority: number,
  rules: readonly string[],
  name = hook,
): string {
  return [`chain ${name} {`, `type ${type} hook ${hook} priority ${priority};`, ...rules, '}'].join('\n');
}
