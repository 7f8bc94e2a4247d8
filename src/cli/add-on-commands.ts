import { evacuate, type EvacuateOptions } from '../commands/evacuate.js';
import { CAME_LATER } from '../components/evacuator/drain.js';
import { outcomeLines } from '../components/evacuator/evacuation.js';
import { serveWebhook } from '../components/volume-guard/review.js';
import { explain, usageError, YurtctlError } from '../errors.js';
import type { Arguments } from '../flags/arguments.js';
import { count, sample } from '../text.js';
import { evacuationOptions, noticeOf, webhookOptions } from './add-on-options.js';
import type { OutputFormat } from './documents.js';
import { EXIT, Interruption, printError } from './exit.js';
import { type Io, writeLines } from './io.js';
import { Screen } from './screen.js';
import { withContext } from './simple-command.js';

export async function runWebhook(args: Arguments, io: Io): Promise<number> {
  await serveWebhook(webhookOptions(args), io.trapSignals(), (line) => writeLines(io.stderr, [line]));
  return EXIT.ok;
}

export async function runEvacuate(args: Arguments, format: OutputFormat, io: Io): Promise<number> {
  const options = { ...evacuationOptions(args, args.words[0]), mode: modeOf(args) };
  const { node, mode } = options;
  const { marks, pods, interruption } = await withContext(args, io, async (context) => {
    const result = await evacuate(context, options, (line) => writeLines(io.stderr, [line]));
    // A signal is how a watcher ends.
    return {
      ...result,
      interruption: context.signal.aborted && typeof mode !== 'object' ? explain(context.signal.reason) : undefined,
    };
  });

  const left = pods.filter(({ state }) => state === 'left').map(({ name }) => name);
  const hint = pods.every(({ state, reason }) => state !== 'left' || reason === CAME_LATER)
    ? 'New pods ignore or tolerate the mark: use a NoSchedule --taint that they do not tolerate. The node stays marked.'
    : 'Run it again, with a longer --within, or with --force to override disruption budgets. The node stays marked.';
  const failure =
    interruption ??
    (left.length > 0
      ? new YurtctlError('PodsLeft', `${count(left.length, 'pod')} left on ${node}: ${sample(left)}`, hint)
      : undefined);
  const error = failure && { code: failure.code, message: failure.message, hint: failure.hint };
  new Screen(io).show(
    format,
    { ok: !error, command: 'evacuate', dryRun: mode === 'dry-run', node, marks, pods, error },
    () => {
      if (mode === 'undo')
        return marks.length > 0 ? marks.map((mark) => `Cleared the ${mark}.`) : [`${node} has no mark of yurtctl's.`];
      const done =
        mode === 'now' && !error && `${node} is evacuated. Afterwards, run: ${io.programName} evacuate ${node} --undo`;
      return [...outcomeLines(pods), ...(mode === 'dry-run' ? ['Dry run: nothing was changed.'] : done ? [done] : [])];
    },
  );
  if (!error) return EXIT.ok;
  printError(io, error);
  return failure instanceof Interruption ? failure.exitCode : EXIT.failed;
}

function modeOf(args: Arguments): EvacuateOptions['mode'] {
  const notice = noticeOf('on-notice', args.raw('on-notice'), args.given('notice-header'));
  const modes = [notice, ...(['undo', 'dry-run'] as const).filter((name) => args.toggle(name))].filter(
    (mode) => mode !== undefined,
  );
  if (modes.length > 1)
    throw usageError('--on-notice, --undo and --dry-run exclude each other', 'Give only one of them.');
  return modes[0] ?? 'now';
}
