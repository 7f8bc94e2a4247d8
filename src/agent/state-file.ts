import * as v from 'valibot';
import { parseJson } from '../stored.js';
import { readText, writeFileAtomic } from './system.js';

const FORMAT = 1;

/**
 * A value that the agent keeps in a file for its next start. Each can be learned again, so a bad file counts as none.
 */
export class StateFile<T> {
  constructor(
    private readonly path: string,
    private readonly schema: v.GenericSchema<unknown, T>,
  ) {}

  read(): T | undefined {
    const stored = v.safeParse(
      v.object({ format: v.literal(FORMAT), value: this.schema }),
      parseJson(readText(this.path)),
    );
    return stored.success ? stored.output.value : undefined;
  }

  /** Ignores errors: on a full disk the next start loses this state, but the running agent must go on. */
  write(value: T): void {
    try {
      writeFileAtomic(this.path, JSON.stringify({ format: FORMAT, value }), 0o600);
    } catch {
      return;
    }
  }
}
