import { StringDecoder } from 'node:string_decoder';
import type { CommandRun } from '../../cli/call.js';
import type { Command } from '../../cli/command.js';
import { withContext } from '../../cli/context.js';
import { EXIT } from '../../cli/exit.js';
import { type NodeInfo, NODES_PATH, slimNode } from '../../cluster/nodes/nodes.js';
import { connected, type Context } from '../../engine/connect.js';
import { COLLECTOR_FLAGS, logRequestBuilder } from '../../engine/nodes/dispatch.js';
import { unknownNode } from '../../engine/nodes/selection.js';
import { beforeAnyChange, usageError } from '../../errors.js';
import { list, notEmpty, value, type Values } from '../../flags/flag.js';
import { oneOf } from '../../flags/forms.js';
import type { KubeReader } from '../../kube/client.js';
import { nodePath } from '../../kube/paths.js';
import type { Node } from '../../kube/types.js';
import { containerOutput } from '../../servant/log-collector/container-log.js';
import { CONTAINER_FLAGS, EXTENT_FLAGS } from '../../servant/log-collector/flags.js';
import { LogCollector } from '../../servant/log-collector/index.js';
import { journalOf, UNITS } from '../../servant/log-collector/parts.js';
import { printableLog } from '../../terminal.js';
import { quoted } from '../../text.js';
import { findContainerLog, POD_NAME } from './container.js';

const FIRST_LOOK_LINES = 200;

const SOURCE_FLAGS = {
  units: notEmpty(
    list('unit', `Journals to read: ${UNITS.join(', ')}`, oneOf(UNITS), { alias: 'u', shownDefault: 'all' }),
    'Name a unit, or leave it out.',
  ),
  pod: value('pod', "Read this pod's log in their place, as NAMESPACE/NAME", POD_NAME),
  ...CONTAINER_FLAGS,
  ...EXTENT_FLAGS,
};

type LogOptions = Values<typeof SOURCE_FLAGS> & Values<typeof COLLECTOR_FLAGS> & { node?: string };

export const logsCommand: Command = {
  name: 'logs',
  operands: { usage: 'NODE', most: 1 },
  summary: "Print a node's journal or a pod's log, with no route to the node",
  note: `A privileged Job fetches it. With no flag it prints the last ${FIRST_LOOK_LINES} lines. On a terminal, control characters are escaped.`,
  groups: { Log: SOURCE_FLAGS, Run: COLLECTOR_FLAGS },
  examples: [
    ['shop-17 --unit hub --since 1h', "The hub's last hour"],
    ['shop-17 --pod shop/till-0 --previous', 'Why did that pod crash?'],
  ],
  strayHint: 'It reads one node. A pod goes in --pod, and a unit in --unit. ',
  async run(call) {
    const options = logOptions(call);
    call.ignoreFormat();
    const { log, signal } = await withContext(
      call,
      async (context) => ({ log: await fetchLog(context, options, call.log), signal: context.signal }),
      { isQuiet: true },
    );
    const { stdout } = call.io;
    let isEmpty = true;
    for await (const chunk of stdout.isTTY ? forTerminal(log) : log) {
      signal.throwIfAborted();
      isEmpty &&= chunk.length === 0;
      if (!(await call.write(chunk))) break;
    }
    if (isEmpty) call.log('The log has no such lines.');
    return EXIT.ok;
  },
};

function logOptions({ args }: CommandRun): LogOptions {
  const options = { ...args.readAll({ ...SOURCE_FLAGS, ...COLLECTOR_FLAGS }), node: args.words[0] };
  const { node, units, pod, container, previous, sinceMs, tail } = options;
  if (!node && !pod) throw usageError('logs needs a node', 'Name one. `yurtctl get nodes` lists them.');
  if (units && pod) throw usageError('--unit and --pod exclude each other', 'Give only one of them.');
  if (!pod && (container !== undefined || previous))
    throw usageError('--container and --previous are for a pod', 'Add --pod NAMESPACE/NAME, or leave them out.');
  const isFirstLook = [units, pod, sinceMs, tail].every((given) => given === undefined);
  return isFirstLook ? { ...options, tail: FIRST_LOOK_LINES } : options;
}

function fetchLog(context: Context, options: LogOptions, note: (line: string) => void): Promise<AsyncIterable<Buffer>> {
  const { pod, units = UNITS, timeoutMs } = options;
  return connected(context, async (client, cluster) => {
    const collector = new LogCollector(client, { ...context, timeoutMs });
    const order = await beforeAnyChange(async () => {
      const found = pod && (await findContainerLog(cluster, pod, options, note));
      const name = options.node || (found?.node ?? '');
      if (found && found.node !== name)
        throw usageError(`That pod is on ${found.node}, and not on ${quoted(name)}`, `Name ${found.node}.`);
      const [node, orderFor] = await Promise.all([requireNode(client, name), logRequestBuilder(cluster, options)]);
      return { ...orderFor(node), parts: [found?.part ?? journalOf(units)] };
    });
    const log = await collector.fetch(order);
    return pod ? containerOutput(log) : log;
  });
}

async function requireNode(reader: KubeReader, name: string): Promise<NodeInfo> {
  const node = /^[a-z0-9][a-z0-9.-]*$/.test(name) ? await reader.find<Node>(nodePath(name)) : undefined;
  if (node) return slimNode(node);
  throw unknownNode(name, (await reader.list(NODES_PATH, {}, ({ metadata }: Node) => metadata.name)).items);
}

async function* forTerminal(log: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const decoder = new StringDecoder();
  for await (const chunk of log) yield printableLog(decoder.write(chunk));
  yield decoder.end();
}
