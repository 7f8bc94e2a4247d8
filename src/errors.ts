/** An error that can be shown to an operator as it is: what went wrong, and what to do next. */
export class YurtctlError extends Error {
  constructor(
    readonly code: string,
    message: string,
    readonly hint: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Raised only while the cluster is still unchanged. */
export class Refusal extends YurtctlError {}

export function usageError(message: string, hint: string): Refusal {
  return new Refusal('Usage', message, hint);
}

/** A flag's value is refused. `problem` follows the flag's name in a sentence, or its key in a fleet file. */
export class FlagError extends Refusal {
  constructor(
    flag: string,
    readonly problem: string,
    hint: string,
    message = `--${flag} ${problem}`,
  ) {
    super('Usage', message, hint);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function toYurtctlError(error: unknown): YurtctlError {
  if (error instanceof YurtctlError) return error;
  const hint = 'This is a bug in yurtctl. Run again with -v 4 and report the output.';
  return new YurtctlError('Internal', messageOf(error), hint, { cause: error });
}

/** Runs work that writes nothing, so that whatever stops it is a refusal. */
export async function beforeAnyChange<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof Refusal || !(error instanceof YurtctlError)) throw error;
    throw new Refusal(error.code, error.message, error.hint, { cause: error });
  }
}

export class Interruption extends YurtctlError {
  readonly exitCode: number;

  constructor(signal: 'SIGINT' | 'SIGTERM' | 'SIGHUP') {
    super('Interrupted', `Interrupted by ${signal}`, 'Run the same command again to finish.');
    this.exitCode = { SIGHUP: 129, SIGINT: 130, SIGTERM: 143 }[signal];
  }
}
