import { spawn } from 'node:child_process';
import { hostname, networkInterfaces } from 'node:os';
import { delimiter } from 'node:path';
import type { Machine } from '../host/machine.js';
import type { Io } from './io.js';

// sudo may leave these folders out of PATH, and init and join install programs there.
const USUAL_PATH = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin', '/bin', '/opt/bin'];
const GO_ARCHITECTURES: Readonly<Record<string, string>> = { x64: 'amd64', ppc64: 'ppc64le' };

export function thisMachine({ env }: Io, signal: AbortSignal): Machine {
  const path = [
    ...new Set([...(env.PATH ?? '').split(delimiter).filter((folder) => folder.startsWith('/')), ...USUAL_PATH]),
  ];
  return {
    isLinux: process.platform === 'linux',
    isRoot: process.getuid?.() === 0,
    hostname: hostname(),
    architecture: GO_ARCHITECTURES[process.arch] ?? process.arch,
    path,
    addresses: () =>
      Object.fromEntries(
        Object.entries(networkInterfaces()).map(([name, found = []]) => [name, found.map(({ address }) => address)]),
      ),
    run: ([command = '', ...args], more) =>
      new Promise((resolve) => {
        signal.throwIfAborted();
        const child = spawn(command, args, {
          env: { ...env, ...more, PATH: path.join(delimiter) },
          stdio: ['ignore', 'pipe', 'pipe'],
        });
        const stop = (): void => void child.kill();
        signal.addEventListener('abort', stop);
        const output = { stdout: '', stderr: '' };
        for (const name of ['stdout', 'stderr'] as const)
          child[name].setEncoding('utf8').on('data', (text: string) => (output[name] += text));
        child.on('error', ({ message }) => resolve({ code: 127, stdout: '', stderr: message }));
        child.on('close', (code) => {
          signal.removeEventListener('abort', stop);
          resolve({ code: code ?? 128, ...output });
        });
      }),
  };
}
