import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { YurtctlError } from '../errors.js';
import { shellLine } from '../text.js';

export interface ProgramResult {
  code: number;
  stdout: string;
  stderr: string;
}

/** The host that yurtctl itself runs on. */
export interface Machine {
  isLinux: boolean;
  isRoot: boolean;
  hostname: string;
  /** The CPU architecture as Go names it, such as amd64. */
  architecture: string;
  /** The folders in which programs are looked for. */
  path: readonly string[];
  /** The IPv4 and IPv6 addresses of each interface, as they are now. */
  addresses: () => Record<string, string[]>;
  /** Runs a program with no shell. The exit code is 127 if it cannot be started. */
  run: (argv: readonly string[], env?: Readonly<Record<string, string>>) => Promise<ProgramResult>;
}

export function locate({ path }: Machine, program: string): string | undefined {
  return path.map((folder) => join(folder, program)).find((file) => existsSync(file));
}

export async function mustRun(machine: Machine, argv: readonly string[], hint?: string): Promise<string> {
  const { code, stdout, stderr } = await machine.run(argv);
  if (code === 0) return stdout;
  const said = stderr.trim().split('\n').slice(-3).join(' ');
  const message = `\`${shellLine(...argv)}\` ended with code ${code}: ${said}`;
  const remedy = code === 127 && said.includes('EACCES') ? 'Make it executable' : 'Remove that cause';
  throw new YurtctlError('HostCommandFailed', message, hint ?? `${remedy}, then run the same command again.`);
}
