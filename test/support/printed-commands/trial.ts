// Takes a command line through the real parser and option readers, and no further.
import { jest } from '@jest/globals';
import { thisMachine } from '../../../src/cli/this-machine.js';
import { findCommand, flagsOf, hiddenFlagsOf, offersOf } from '../commands.js';
import { runInProcess } from '../in-process.js';
import { HOLE } from './text.js';

const NOWHERE = '/nonexistent/file';
const PLACEHOLDER = new RegExp(`${HOLE}|\\b[A-Z][A-Z_]*\\b`);

/** A command reads all of its options before it looks for one of these. */
const LATER_OBSTACLES =
  /^error: (No kubeconfig at|Cannot (read|load|create)|There is no (folder|kubeadm)|This command (changes the host|reads the host))/m;

/** For the flags that take neither a word that completion offers, nor any plain name. */
const SAMPLES: [RegExp, string][] = [
  [/timeout$|^(ttl|within|duration|min-offline|follow|canary-wait|since)$/, '90s'],
  [/^window$/, '01:00-05:00 UTC'],
  [/^pool-selector$/, 'oslo:site=oslo'],
  [/^probe$/, 'http://stock.shop/health'],
  [/^system-pod-grace-period$/, '10s'],
  [/^(v|canary|concurrency|max-failures|max-per-pool|secure-port|tail)$/, '1'],
  [/^server-addr$/, 'https://127.0.0.1:6443'],
  [/^yurt-tunnel-server-address$/, '127.0.0.1:10262'],
  [/^bind-address$/, '127.0.0.1'],
  [/^(on|termination)-notice$/, 'http://127.0.0.1:1/notice'],
  [/^notice-header$/, 'X-Flavor: ups'],
  [/^hub-arg$/, '--v=4'],
  [/^evacuate-arg$/, '--within=5m'],
  [/^(taint|toleration)$/, 'example.test/key:NoSchedule'],
  [/^exclude-pods$/, 'default/till'],
  [/^needs$/, 'get:nodes'],
  [/^from-error$/, 'nodes is forbidden: User "ann" cannot list resource "nodes" in API group "" at the cluster scope'],
  [/^groups$/, 'system:bootstrappers:shops'],
  [/^(pod-network|site)-cidr$/, '10.244.0.0/16'],
  [/^kubernetes-version$/, 'v1.34.3'],
  [/^token$/, 'abcdef.0123456789abcdef'],
  [/^discovery-token-ca-cert-hash$/, `sha256:${'0'.repeat(64)}`],
  [/^(node-labels|selector)$/, 'site=oslo'],
];

export function sampleFor(command: string | undefined, flag: string): string {
  const values = offersOf(command, flag);
  const listed = SAMPLES.find(([pattern]) => pattern.test(flag))?.[1];
  return listed ?? (typeof values === 'string' ? NOWHERE : (values[0] ?? 'sample'));
}

const OPERANDS: Record<string, string> = {
  'check rbac': 'ds/sample',
  rollout: 'ds/sample',
  'rollout status': 'ds/sample',
  join: '127.0.0.1:6443',
  completion: 'bash',
};

/** Puts a valid value where the line has a hole or a word in capitals. It adds none that the line lacks. */
export function filledIn(words: readonly string[]): string[] {
  const command = findCommand(words).command;
  const flags = Object.entries({ ...hiddenFlagsOf(command), ...flagsOf(command) });
  const flagOf = (word = '') =>
    flags.find(([name, { kind, alias = name }]) => kind !== 'switch' && [`--${name}`, `-${alias}`].includes(word))?.[0];
  return words.flatMap((word, index) => {
    const [attached, awaited] = [flagOf(word.split('=')[0]), flagOf(words[index - 1])];
    if (!PLACEHOLDER.test(word.replace(/^-\w$/, '')) && !(awaited === 'from-error' && word === '-')) return [word];
    if (awaited) return [sampleFor(command?.name, awaited)];
    if (attached) return [`--${attached}=${sampleFor(command?.name, attached)}`];
    if (word === 'COMMAND') return ['convert'];
    if (!command || word.startsWith('-')) return [word];
    if (command.name === 'token') return [words[1] === 'create' ? sampleFor('join', 'token') : 'abcdef'];
    return command.operands ? [OPERANDS[command.name] ?? 'sample'] : word === HOLE ? [] : [word];
  });
}

/** Gives yurtctl's complaint about the command line, if it has one. There is no cluster, and no right to change this host. */
export async function complaintAbout(words: readonly string[]): Promise<string | undefined> {
  const user = jest.spyOn(process as Required<typeof process>, 'getuid').mockReturnValue(65534);
  try {
    if (thisMachine({ env: {} } as never, AbortSignal.abort()).isRoot) throw new Error('reset would run for real');
    const { code, stderr } = await runInProcess([...words, `--kubeconfig=${NOWHERE}`]);
    return code === 0 || LATER_OBSTACLES.test(stderr) ? undefined : stderr.slice(stderr.indexOf('error: ')).trim();
  } finally {
    user.mockRestore();
  }
}
