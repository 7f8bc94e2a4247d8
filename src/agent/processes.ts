import { readdirSync } from 'node:fs';
import { readText, type Run } from './system.js';

export async function unitPid(run: Run, unit: string): Promise<number | undefined> {
  const { stdout } = await run(['systemctl', 'show', unit, '-p', 'MainPID']);
  return Number(stdout.split('=')[1]) || undefined;
}

/** The last of a repeated flag is the one in effect. */
export function flagOf(pid: number, name: string): string | undefined {
  const words = readText(`/proc/${pid}/cmdline`)?.split('\0') ?? [];
  const values = words.flatMap((word, index) =>
    word === `--${name}` ? (words[index + 1] ?? []) : word.startsWith(`--${name}=`) ? word.slice(name.length + 3) : [],
  );
  return values.at(-1);
}

/** In order, and none for a folder that is missing. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch {
    return [];
  }
}
