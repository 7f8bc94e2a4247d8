import type { Context } from '../engine/connect.js';
import { YurtctlError } from '../errors.js';
import type { KubeadmFlags } from '../host/kubeadm.js';
import type { Machine } from '../host/machine.js';
import type { Ledger } from '../host/record.js';
import type { Step, StepSummary } from '../host/steps.js';

/** What init, join and reset have at hand. */
export interface HostContext extends Context {
  machine: Machine;
  warn: (message: string) => void;
  /** Warns of those of these flags that were given. `why` completes "has no effect:". */
  noEffect: (flags: readonly string[], why: string) => void;
}

/** The flags that go to kubeadm as they are. */
export const KUBEADM_ONLY = ['ignore-preflight-errors', 'skip-phases'];

export interface HostOptions extends KubeadmFlags {
  file?: string;
  artifacts?: string;
}

export function summaryOf({ action, target, source, content }: StepSummary): StepSummary {
  return { action, target, source, content };
}

export async function performSteps(
  { machine, emit, signal }: HostContext,
  ledger: Ledger,
  steps: readonly Step[],
): Promise<void> {
  for (const { action, target, perform } of steps) {
    signal.throwIfAborted();
    emit({ type: 'step', message: `${{ write: 'Writing', install: 'Installing', run: 'Running' }[action]} ${target}` });
    await perform(machine, ledger);
  }
}

/** For work that changes the host. Whatever stops it is a failure: it is too late to refuse, and a full disk is no bug. */
export async function changingHost<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (cause instanceof YurtctlError) throw new YurtctlError(cause.code, cause.message, cause.hint, { cause });
    if (!(cause instanceof Error && 'syscall' in cause)) throw cause;
    throw new YurtctlError('HostChangeFailed', cause.message, 'Remove that cause, then run the same command again.', {
      cause,
    });
  }
}
