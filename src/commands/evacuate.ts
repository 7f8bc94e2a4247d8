import type { Command } from '../cli/command.js';
import { withContext } from '../cli/context.js';
import { printError } from '../cli/exit.js';
import { NODES_PATH } from '../cluster/nodes/nodes.js';
import { CAME_LATER, type Evacuator, planDrain, type PodOutcome } from '../components/evacuator/drain.js';
import {
  evacuateNode,
  type EvacuationOptions,
  outcomeLines,
  undoEvacuation,
} from '../components/evacuator/evacuation.js';
import { EVACUATION_FLAGS, evacuationOptions, NOTICE_FLAGS, readNotice } from '../components/evacuator/flags.js';
import { describeMark } from '../components/evacuator/marks.js';
import type { Notice } from '../components/evacuator/notice-source.js';
import { watchNotice } from '../components/evacuator/notice.js';
import { connected, type Context } from '../engine/connect.js';
import { unknownNode } from '../engine/nodes/selection.js';
import { beforeAnyChange, Interruption, toYurtctlError, usageError, YurtctlError } from '../errors.js';
import type { Arguments } from '../flags/arguments.js';
import { namesOf, toggle } from '../flags/flag.js';
import { unlessStatus } from '../kube/api-error.js';
import type { KubeReader } from '../kube/client.js';
import { nodePath } from '../kube/paths.js';
import type { Node } from '../kube/types.js';
import { count, shortList } from '../text.js';

const MODE_FLAGS = {
  undo: toggle('undo', "Clear yurtctl's mark"),
  dryRun: toggle('dry-run', 'List the pods, and change nothing'),
};

type Mode = 'now' | 'dry-run' | 'undo' | Notice;

/** `-o json` prints this as it is. */
interface EvacuateResult {
  /** The marks that were set on the node or, with --undo, cleared. */
  marks: string[];
  pods: PodOutcome[];
}

export const evacuateCommand: Command = {
  name: 'evacuate',
  operands: { usage: 'NODE', most: 1 },
  summary: 'Move the pods off a node that is about to stop',
  note: 'It evicts, so disruption budgets hold. DaemonSet and static pods stay.',
  groups: { Options: { ...EVACUATION_FLAGS, ...NOTICE_FLAGS, ...MODE_FLAGS } },
  examples: [
    ['shop-17 --within 5m', 'Before a planned power-off'],
    ['shop-17 --undo', 'And afterwards'],
    ['shop-17 --on-notice /run/ups/on-battery --force', 'Whenever that file exists'],
  ],
  async run(call) {
    const { args, io } = call;
    const [options, mode] = [evacuationOptions(args, args.words[0]), modeOf(args)];
    const { node } = options;
    if (mode === 'undo') call.noEffect(namesOf(EVACUATION_FLAGS), "with --undo, which clears all of yurtctl's marks");
    const { interruption, ...result } = await withContext(call, async (context) => ({
      ...(await evacuate(context, options, mode, call.log)),
      // With --on-notice, a signal is the normal way to end, and is no failure.
      interruption:
        context.signal.aborted && typeof mode !== 'object' ? toYurtctlError(context.signal.reason) : undefined,
    }));
    const failure = interruption ?? podsLeft(node, result.pods);
    const done = `${node} is evacuated. Afterwards, run: ${io.programName} evacuate ${node} --undo`;
    const last = mode === 'dry-run' ? ['Dry run: nothing was changed.'] : mode === 'now' && !failure ? [done] : [];
    const lines = mode === 'undo' ? undoLines(node, result.marks) : [...outcomeLines(result.pods), ...last];
    const code = call.report({ dryRun: mode === 'dry-run', node, ...result }, lines, failure);
    if (failure) printError(io, failure);
    return failure instanceof Interruption ? failure.exitCode : code;
  },
};

function modeOf(args: Arguments): Mode {
  const { undo, dryRun } = args.readAll(MODE_FLAGS);
  const [mode = 'now', another] = ([readNotice(args) ?? false, undo && 'undo', dryRun && 'dry-run'] as const).filter(
    (asked) => asked !== false,
  );
  if (another) throw usageError('--on-notice, --undo and --dry-run exclude each other', 'Give only one of them.');
  return mode;
}

/** Evacuates without taking the lock: a node that is about to lose its power cannot wait for a rollout. */
function evacuate(
  context: Context,
  options: EvacuationOptions,
  mode: Mode,
  log: Evacuator['log'],
): Promise<EvacuateResult> {
  return connected(context, async (client) => {
    const { node, mark } = options;
    const evacuator = { client, signal: context.signal, log };
    const { uid } = (await beforeAnyChange(() => requireNode(client, node))).metadata;
    if (mode === 'undo')
      return { marks: await undoEvacuation(evacuator, { name: node, uid }, ['command', 'notice']), pods: [] };
    if (typeof mode === 'object') return watchNotice(evacuator, options, mode).then(() => ({ marks: [], pods: [] }));
    const pods = mode === 'now' ? evacuateNode(evacuator, { ...options, uid }, 'command') : planDrain(client, options);
    return { marks: [describeMark(mark)], pods: await pods };
  });
}

async function requireNode(reader: KubeReader, name: string): Promise<Node> {
  const node = await reader.find<Node>(nodePath(name));
  if (node) return node;
  const listing = await unlessStatus(
    reader.list(NODES_PATH, {}, ({ metadata }: Node) => metadata.name),
    403,
  );
  throw unknownNode(name, listing?.items ?? []);
}

function podsLeft(node: string, pods: readonly PodOutcome[]): YurtctlError | undefined {
  const left = pods.filter(({ state }) => state === 'left');
  if (left.length === 0) return undefined;
  const hint = left.every(({ reason }) => reason === CAME_LATER)
    ? 'New pods ignore or tolerate the mark: use a NoSchedule --taint that they do not tolerate. The node stays marked.'
    : 'Run it again, with a longer --within, or with --force to override disruption budgets. The node stays marked.';
  const names = shortList(left.map(({ name }) => name));
  return new YurtctlError('PodsLeft', `${count(left.length, 'pod')} left on ${node}: ${names}`, hint);
}

function undoLines(node: string, marks: readonly string[]): string[] {
  return marks.length > 0 ? marks.map((mark) => `Cleared the ${mark}.`) : [`${node} has no mark of yurtctl's.`];
}
