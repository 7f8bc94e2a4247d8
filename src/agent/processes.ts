import { readdirSync, readlinkSync } from 'node:fs';
import { readText, type Run } from './system.js';

// Counted from the field after the program's name, which may hold spaces.
const [PARENT_FIELD, START_TIME_FIELD] = [1, 19];
const fieldsOf = (stat = ''): string[] => stat.replace(/^.*\) /s, '').split(' ');

export async function unitPid(run: Run, unit: string): Promise<number | undefined> {
  const { stdout } = await run(['systemctl', 'show', unit, '-p', 'MainPID']);
  return Number(stdout.split('=')[1]) || undefined;
}

/** `stat` is the text of /proc/PID/stat. With the pid, this tells a process from any other of this boot. */
export function startTicksIn(stat?: string): number {
  return Number(fieldsOf(stat)[START_TIME_FIELD]);
}

/** The last of a repeated flag is the one in effect. */
export function flagOf(pid: number, name: string): string | undefined {
  const words = readText(`/proc/${pid}/cmdline`)?.split('\0') ?? [];
  const values = words.flatMap((word, index) =>
    word === `--${name}` ? (words[index + 1] ?? []) : word.startsWith(`--${name}=`) ? word.slice(name.length + 3) : [],
  );
  return values.at(-1);
}

/** Returns all pids, oldest first unless they have wrapped around. */
export function allPids(): string[] {
  return namesIn('/proc')
    .filter(Number)
    .sort((a, b) => Number(a) - Number(b));
}

/** The kernel keeps the first 15 characters of a program's name. */
export function pidsOf(program: string): string[] {
  return allPids().filter((pid) => readText(`/proc/${pid}/comm`) === `${program.slice(0, 15)}\n`);
}

/** Uses the shell's `kill`, since a host may lack /bin/kill. */
export async function sendSignal(run: Run, signal: 'TERM' | 'KILL', pids: readonly string[]): Promise<void> {
  if (pids.length > 0) await run(['sh', '-c', `kill -${signal} "$@"`, 'sh', ...pids]);
}

/** Returns the first pid in a pod's network namespace. A runtime may keep helpers in the pod's cgroup too. */
export function sandboxOf(uid: string): string | undefined {
  // The systemd cgroup driver writes a uid with underscores.
  const marks = [`pod${uid}`, `pod${uid.replaceAll('-', '_')}`];
  const ofHost = linkOf('/proc/1/ns/net');
  return allPids().find((pid) => {
    const groups = readText(`/proc/${pid}/cgroup`) ?? '';
    return marks.some((mark) => groups.includes(mark)) && ![ofHost, undefined].includes(linkOf(`/proc/${pid}/ns/net`));
  });
}

/** The network namespace that a CNI plugin is setting up for that pod. Only the runtime's own children are believed. */
export function networkInTheMaking(uid: string, runtime: number): string | undefined {
  for (const pid of allPids()) {
    if (fieldsOf(readText(`/proc/${pid}/stat`))[PARENT_FIELD] !== String(runtime)) continue;
    const variables = readText(`/proc/${pid}/environ`)?.split('\0') ?? [];
    const valueOf = (name: string): string | undefined =>
      variables.find((one) => one.startsWith(`${name}=`))?.slice(name.length + 1);
    if (valueOf('CNI_COMMAND') === 'ADD' && valueOf('CNI_ARGS')?.split(';').includes(`K8S_POD_UID=${uid}`))
      return valueOf('CNI_NETNS');
  }
  return undefined;
}

/** A process in the host's network namespace. */
export interface HostNetworkProcess {
  pid: number;
  /** The uid of its pod. Empty for a program of the host. */
  pod: string;
  program: string;
  startTicks: number;
}

/** Returns the processes of hostNetwork pods, and the host's own processes that `isWanted` accepts. */
export function hostNetworkProcesses(isWanted: (program: string) => boolean): HostNetworkProcess[] {
  const ofHost = linkOf('/proc/self/ns/net');
  return allPids().flatMap((pid) => {
    // A thread of the kernel has no program.
    const program = linkOf(`/proc/${pid}/exe`);
    if (!program || linkOf(`/proc/${pid}/ns/net`) !== ofHost) return [];
    const groups = readText(`/proc/${pid}/cgroup`) ?? '';
    const [, uid = ''] = /pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})/.exec(groups) ?? [];
    // A user may give their own cgroups any name.
    if (!(uid || isWanted(program)) || groups.includes('/user.slice/')) return [];
    const startTicks = startTicksIn(readText(`/proc/${pid}/stat`));
    return { pid: Number(pid), pod: uid.replaceAll('_', '-'), program, startTicks };
  });
}

export function linkOf(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch {
    return undefined;
  }
}

/** Returns a folder's entries, sorted. A missing folder has none. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch {
    return [];
  }
}
