import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { waitFor } from '../wait.js';

export interface Program {
  log(): string;
  /** Like waitFor, but fails at once, with the log, if the program ends. */
  until(what: string, probe: () => unknown): Promise<void>;
  kill(): Promise<void>;
}

export interface Workspace {
  dir: string;
  /** Runs a program in `dir` with only PATH and `env` set. Its output goes to NAME.log there. */
  start(name: string, command: string, args: readonly string[], env?: Record<string, string>): Program;
  close(): Promise<void>;
}

/** A temporary folder and its programs, which are gone after close() or once this process has died. */
export async function openWorkspace(): Promise<Workspace> {
  const keeper = fork(fileURLToPath(new URL('keeper.js', import.meta.url)), {
    detached: true,
    execArgv: [],
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  const closed = once(keeper, 'exit');
  const [{ dir }] = await Promise.race([
    once(keeper, 'message'),
    closed.then(([code]) => Promise.reject(new Error(`The rig's keeper exited with ${code}; is TMPDIR writable?`))),
  ]);
  const endings = new Map<string, string>();
  keeper.on('message', ({ name, how }: { name: string; how: string }) => endings.set(name, how));

  function start(name: string, command: string, args: readonly string[], env = {}): Program {
    endings.delete(name);
    keeper.send({ name, command, args, env });
    const log = () => readFileSync(join(dir, `${name}.log`), 'utf8');
    const failure = (problem: string) => new Error(`${problem}\n${log().split('\n').slice(-20).join('\n')}`);
    return {
      log,
      async until(what, probe) {
        await waitFor(what, () => endings.has(name) || probe()).catch((error) => {
          throw failure(error.message);
        });
        if (endings.has(name)) throw failure(`${name} ended with ${endings.get(name)}`);
      },
      async kill() {
        keeper.send({ kill: name });
        await waitFor(`${name} to end`, () => endings.has(name));
      },
    };
  }

  async function close() {
    if (keeper.connected) keeper.disconnect();
    await closed;
  }

  return { dir, start, close };
}

/** Distinct loopback ports that were free a moment ago. */
export async function freePorts(count: number): Promise<number[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}
