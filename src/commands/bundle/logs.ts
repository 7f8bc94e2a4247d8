import { randomUUID } from 'node:crypto';
import { text as readText } from 'node:stream/consumers';
import type { Archive } from '../../cli/bundle/archive.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { toYurtctlError, YurtctlError } from '../../errors.js';
import type { KubeReader } from '../../kube/client.js';
import { podPath } from '../../kube/paths.js';
import type { Pod } from '../../kube/types.js';
import { containerOutput } from '../../servant/log-collector/container-log.js';
import type { LogCollector, LogRequest } from '../../servant/log-collector/index.js';
import { logOf, type Part, PARTS_OF_A_HOST } from '../../servant/log-collector/parts.js';
import { shellLine } from '../../text.js';

// A log is held in memory and redacted as one string, so its size is limited.
const MOST_MEGABYTES = 100;
// The time limit for a log request, since a route to a kubelet that drops packets never answers.
const KUBELET_ANSWERS_MS = 5000;

export interface ContainerLog {
  pod: Pod;
  container: string;
  isPrevious: boolean;
  file: string;
  part: Part;
}

export function logsOf(pod: Pod): ContainerLog[] {
  const { containers = [], initContainers = [] } = pod.spec ?? {};
  return [...initContainers, ...containers].flatMap(({ name: container }) =>
    [false, true].flatMap((isPrevious) => {
      const part = logOf(pod, container, isPrevious);
      const file = `logs/${pod.metadata.name}/${container}${isPrevious ? '.previous' : ''}.log`;
      return part ? [{ pod, container, isPrevious, file, part }] : [];
    }),
  );
}

/** Adds a node's journals and state, and the logs of our pods on it. One Job collects them all. */
export async function addNode(
  archive: Archive,
  collector: LogCollector,
  order: Omit<LogRequest, 'parts'>,
  containers: readonly ContainerLog[],
): Promise<NodeInfo> {
  const own = PARTS_OF_A_HOST.map(([file, part]) => ({ file: `nodes/${order.node.name}/${file}`, part }));
  const wanted = [...own, ...containers];
  const boundary = randomUUID();
  const download = await collector.fetch({ ...order, boundary, parts: wanted.map(({ part }) => part) });
  const [, ...contents] = (await readText(limited(download))).split(`\n${boundary}\n`);
  for (const [index, { file, part }] of wanted.entries()) {
    const content = contents[index] ?? '';
    archive.addText(file, part[0] === 'container' ? await readText(containerOutput([Buffer.from(content)])) : content);
  }
  return order.node;
}

/** Adds a log through the API server, for a pod whose node was not collected from. That is usually a cloud node. */
export async function addLogByApi(
  archive: Archive,
  reader: KubeReader,
  { pod: { metadata, spec }, container, isPrevious, file }: ContainerLog,
  { sinceMs, tail = -1 }: Pick<LogRequest, 'sinceMs' | 'tail'>,
): Promise<void> {
  const { namespace = '', name } = metadata;
  const query = {
    ...{ container, previous: String(isPrevious), tailLines: tail < 0 ? undefined : String(tail) },
    sinceSeconds: sinceMs === undefined ? undefined : String(Math.ceil(sinceMs / 1000)),
  };
  try {
    const log = reader.download(`${podPath({ namespace, name })}/log`, query, KUBELET_ANSWERS_MS);
    archive.addText(file, await readText(limited(log)));
  } catch (error) {
    const { code, message } = toYurtctlError(error);
    if (code === 'Forbidden') throw error;
    const words = [spec?.nodeName ?? '', '--pod', `${namespace}/${name}`, '-c', container];
    const line = shellLine('yurtctl', 'logs', ...words, ...(isPrevious ? ['--previous'] : []));
    throw new YurtctlError(code, message, `\`${line}\` needs no route to the node.`);
  }
}

async function* limited(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    if (bytes > MOST_MEGABYTES * 1e6)
      throw new YurtctlError('TooLarge', `it is over ${MOST_MEGABYTES} MB`, 'Ask for less, with --since or --tail.');
    yield chunk;
  }
}
