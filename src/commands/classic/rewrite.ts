import type { Command, FlagValues } from '../../cli/command.js';
import type { Io } from '../../cli/io.js';
import { formatDuration, parseDuration } from '../../duration.js';
import { ROLLOUT_FLAGS } from '../../engine/options.js';
import { badValue } from '../../flags/forms.js';
import { quoted } from '../../text.js';
import { classicFlagsOf } from './flags.js';
import { thisNodeName } from './this-node.js';

const PROVIDERS = ['minikube', 'ack', 'kubeadm', 'kind'];
const OLD_LISTS = ['cloud-nodes', 'edge-nodes', 'autonomous-nodes', 'ignore-preflight-errors'];
const OLD_CHECKS = new RegExp(
  '^(NodeEdgeWorkerLabel|DisableNodeController|NodeServant(Convert|PreflightCheck|Job)|IsPrivilegedUser|KubeadmConfig|' +
    'KubeAdmFlagsEnv|ImagePull|Port-\\d+|(DirExisting|FileExisting|JobExist)-.+)$',
  'i',
);
// The servant gives the hub this share of a node's time limit to become ready.
const HUB_SHARE = 0.4;
const DEFAULT_JOB_MS = 300_000;
const LONGEST_JOB_MS = 24 * 3_600_000;

interface Line {
  command: string;
  edgenode: boolean;
  env: Io['env'];
}

/** Returns the command, extended to accept command lines that were written for the Go yurtctl. */
export function withClassic(command: Command): Command {
  const { name } = command;
  const taking = (edgenode: boolean): Command => ({
    ...command,
    hiddenFlags: classicFlagsOf(name, edgenode),
    rewrite: (given, env) => translateClassic(given, { command: name, edgenode, env }),
  });
  const hasEdgenode = name === 'convert' || name === 'revert';
  return { ...taking(false), variants: hasEdgenode ? [{ ...taking(true), spellings: [`${name} edgenode`] }] : [] };
}

/** Rewrites the Go yurtctl's flags as today's, in place, and returns the warnings. */
function translateClassic(given: FlagValues, line: Line): string[] {
  const classic = classicFlagsOf(line.command, line.edgenode);
  // On these commands, --ignore-preflight-errors is kubeadm's flag.
  const drivesKubeadm = ['init', 'join', 'reset'].includes(line.command);
  const warnings = drivesKubeadm ? [] : keepLastLists(given);
  const nodeType = given.get('node-type')?.[0];
  if (nodeType) given.set('node-type', [nodeType.replace(/-node$/, '')]);

  const provider = given.get('provider')?.[0];
  if (provider !== undefined && !PROVIDERS.includes(provider)) {
    throw badValue('provider', provider, `Leave it out, or use one of: ${PROVIDERS.join(', ')}.`);
  }
  if (given.get('logtostderr')?.[0] === 'true') given.delete('logtostderr');
  if (line.edgenode && !given.get('edge-nodes')?.[0]) {
    given.set('edge-nodes', [thisNodeName(line.env, take(given, 'kubeadm-conf-path'))]);
  }
  if (line.command === 'markautonomous' && given.get('autonomous-nodes')?.join() === '') {
    given.delete('autonomous-nodes');
    warnings.push('--autonomous-nodes is empty, which means every edge node.');
  }
  warnings.push(...translateHubTimeout(given), ...(drivesKubeadm ? [] : translateCheckNames(given)));

  const dropped = new Map<string, string[]>();
  for (const { name, obsolete } of classic) {
    if (obsolete && given.delete(name)) dropped.set(obsolete, [...(dropped.get(obsolete) ?? []), `--${name}`]);
  }
  for (const [why, names] of dropped) {
    warnings.push(`${names.join(', ')} ${names.length > 1 ? 'have' : 'has'} no effect: ${why}.`);
  }
  return warnings;
}

function take(given: FlagValues, name: string): string | undefined {
  const value = given.get(name)?.at(-1);
  given.delete(name);
  return value;
}

/** In the Go yurtctl each list was one string, so the last one wins. That is easy to miss, hence the warning. */
function keepLastLists(given: FlagValues): string[] {
  return OLD_LISTS.flatMap((name) => {
    const values = given.get(name) ?? [];
    const last = values.at(-1);
    if (last === undefined) return [];
    given.set(name, [last]);
    if (values.every((value) => value === last)) return [];
    return [`--${name} is repeated, and as in the Go yurtctl only the last counts: ${quoted(last)}.`];
  });
}

function translateHubTimeout(given: FlagValues): string[] {
  const [name, jobFlag] = ['yurthub-healthcheck-timeout', 'wait-servant-job-timeout'];
  const text = take(given, name);
  if (text === undefined) return [];
  const wantedMs = parseDuration(text);
  if (wantedMs === undefined) throw badValue(name, text, 'Give a duration with its unit, such as 90s or 2m.');
  const askedJobMs = given.has(jobFlag) ? ROLLOUT_FLAGS.jobTimeoutMs.read(given.get(jobFlag)) : undefined;
  // The limit is only ever raised, since the node's other steps need their share of it too.
  const jobMs = askedJobMs ?? Math.min(Math.max(Math.ceil(wantedMs / HUB_SHARE), DEFAULT_JOB_MS), LONGEST_JOB_MS);
  given.set(jobFlag, [`${jobMs}ms`]);
  if (Math.abs(jobMs * HUB_SHARE - wantedMs) < 1000) return [];
  return [`--${name} cannot be kept: the hub gets ${formatDuration(jobMs * HUB_SHARE)}, 40% of --${jobFlag}.`];
}

function translateCheckNames(given: FlagValues): string[] {
  const flag = 'ignore-preflight-errors';
  const names = given.get(flag)?.flatMap((text) => text.split(/[\s,]+/));
  if (!names) return [];
  const isNodeReady = (name: string): boolean => name.toLowerCase() === 'nodeready';
  const gone = names.filter((name) => OLD_CHECKS.test(name));
  const rest = names.filter((name) => !gone.includes(name) && !isNodeReady(name));
  given.set(flag, [rest.join().toLowerCase()]);
  if (names.some(isNodeReady) && !given.has('skip-unready')) given.set('skip-unready', ['true']);
  if (gone.length === 0) return [];
  return [`--${flag} has no effect on ${gone.join(', ')}: each node checks itself, and is left as it is if unfit.`];
}
