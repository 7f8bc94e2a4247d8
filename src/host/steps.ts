import { shellLine, withoutTokens } from '../text.js';
import { type Machine, mustRun } from './machine.js';
import type { HostRecorder } from './record.js';

/** What a dry run shows of a step. `-o json` prints this as it is. */
export interface StepSummary {
  action: 'write' | 'install' | 'run';
  /** A path, or a command line. */
  target: string;
  /** Where an installed file comes from. */
  source?: string;
  content?: string;
}

/** One change to the host. */
export interface Step extends StepSummary {
  perform: (machine: Machine, recorder: HostRecorder) => Promise<unknown>;
}

export function writing(target: string, content: string, mode = 0o644): Step {
  const shown = withoutTokens(content).replace(/(certificateKey: ).*/g, '$1****************');
  return { action: 'write', target, content: shown, perform: (_, recorder) => recorder.write(target, content, mode) };
}

export function running(...argv: string[]): Step {
  return { action: 'run', target: shellLine(...argv), perform: (machine) => mustRun(machine, argv) };
}

/** A step that enables a systemd unit. Reset disables the unit again, unless it was enabled already. */
export function enabling(unit: string): Step {
  const step = running('systemctl', 'enable', unit);
  return {
    ...step,
    async perform(machine, recorder) {
      await mustRun(machine, ['systemctl', 'daemon-reload']);
      if ((await machine.run(['systemctl', 'is-enabled', unit])).code !== 0) await recorder.note('unit', unit);
      await step.perform(machine, recorder);
    },
  };
}
