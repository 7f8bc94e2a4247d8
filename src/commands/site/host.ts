import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { json, text as readAll } from 'node:stream/consumers';
import { HubCache } from '../../agent/cache/files.js';
import { type AgentView, type HostFacts, hostStateFile, VIEW_PATH } from '../../agent/history/view.js';
import { AGENT_HEALTH, CLUSTER_CA, PROGRAMS } from '../../agent/paths.js';
import { type Run, run } from '../../agent/system.js';
import { CommandRun } from '../../cli/call.js';
import { thisMachine } from '../../cli/this-machine.js';
import { podName } from '../../cluster/pods/pods.js';
import { Refusal, usageError, YurtctlError } from '../../errors.js';
import type { Values } from '../../flags/flag.js';
import type { Pod } from '../../kube/types.js';
import { HOST_SOURCES } from '../../names.js';
import { containerOutput } from '../../servant/log-collector/container-log.js';
import { EXTENT_FLAGS } from '../../servant/log-collector/flags.js';
import type { Part } from '../../servant/log-collector/parts.js';
import { didYouMean, quoted, shortList } from '../../text.js';

const AGENT_ANSWERS_MS = 3000;

/** The converted host that this runs on. */
export interface ThisHost extends HostFacts {
  cache: HubCache;
  run: Run;
}

export function openThisHost({ io }: CommandRun): ThisHost {
  if (!thisMachine(io, AbortSignal.abort()).isRoot)
    throw new Refusal('NotRoot', "This command reads the host's private files, and so needs root", 'Run it with sudo.');
  const facts = hostStateFile().read();
  if (facts) return { ...facts, cache: new HubCache(facts.hubCache, facts.nodeName), run };
  throw new Refusal(
    'NotEdgeHost',
    'This host has no site agent',
    'Run it on a converted edge node. From elsewhere, see `yurtctl status`.',
  );
}

/** Returns the site agent's view, or undefined if the agent does not answer. */
export async function askAgent(): Promise<AgentView | undefined> {
  try {
    const request = get({ socketPath: AGENT_HEALTH, path: VIEW_PATH, signal: AbortSignal.timeout(AGENT_ANSWERS_MS) });
    const [answer] = (await once(request, 'response')) as [IncomingMessage];
    return (await json(answer)) as AgentView;
  } catch {
    return undefined;
  }
}

/** Finds a pod of this host by NAMESPACE/NAME, by name, or by a unique prefix of either. */
export function podNamed({ cache }: ThisHost, typed: string | undefined): Pod {
  const pods = cache.pods();
  const matches = [
    (pod: Pod) => [nameOfPod(pod), pod.metadata.name].includes(typed ?? ''),
    (pod: Pod) => !!typed && [nameOfPod(pod), pod.metadata.name].some((name) => name.startsWith(typed)),
  ].map((test) => pods.filter(test));
  const [pod, ...others] = matches.find(({ length }) => length > 0) ?? [];
  if (pod && others.length === 0) return pod;
  if (pod)
    throw usageError(
      `${quoted(typed ?? '')} could be ${shortList([pod, ...others].map(nameOfPod))}`,
      'Give more of its name.',
    );
  const hint = `${didYouMean(
    typed ?? '',
    pods.map(({ metadata }) => metadata.name),
  )}\`yurtctl site status\` lists them.`;
  throw new Refusal('UnknownPod', typed ? `This host has no pod ${quoted(typed)}` : 'Name a pod', hint);
}

export const nameOfPod = ({ metadata: { namespace = '', name } }: Pod): string => podName({ namespace, name });

/** Runs one of the functions with which `yurtctl logs` reads a host. */
export async function readPart(
  { run, identity }: ThisHost,
  [source, ...words]: Part,
  extent: LogLimits = {},
): Promise<string> {
  const { sinceMs, tail = -1 } = extent;
  const settings = {
    SINCE_SECONDS: sinceMs === undefined ? '' : String(Math.ceil(sinceMs / 1000)),
    ...{ TAIL: tail < 0 ? '' : String(tail), CA_FILE: CLUSTER_CA, CERT_FILE: identity },
  };
  const script = `. ${PROGRAMS}/servant/common.sh; . ${PROGRAMS}/servant/${HOST_SOURCES}; print_${source} "$@"`;
  const { isOk, stdout, errorText } = await run([
    'env',
    ...Object.entries(settings).map((pair) => pair.join('=')),
    'sh',
    '-c',
    script,
    'sh',
    ...words,
  ]);
  if (!isOk && stdout === '') throw new YurtctlError('HostUnreadable', errorText, 'See `journalctl -u yurtctl-site`.');
  return source === 'container' ? readAll(containerOutput([Buffer.from(stdout)])) : stdout;
}

/** How much of a log to read: --since and --tail. */
export type LogLimits = Partial<Values<typeof EXTENT_FLAGS>>;
