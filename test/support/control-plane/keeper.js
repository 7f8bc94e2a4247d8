// Owns a temporary folder and the programs that run in it. It is a process of its own, outside its
// parent's process group, so that it can clean up however the parent ends.
import { spawn } from 'node:child_process';
import { closeSync, mkdtempSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const dir = mkdtempSync(join(tmpdir(), 'yurtctl-rig-'));
const running = new Map();

// The callback keeps a parent that has just died from being an error here.
const tell = (message) => process.send(message, () => {});

function start({ name, command, args, env }) {
  const log = openSync(join(dir, `${name}.log`), 'a');
  const child = spawn(command, args, {
    cwd: dir,
    env: { PATH: process.env.PATH, ...env },
    stdio: ['ignore', log, log],
  });
  closeSync(log);
  writeFileSync(join(dir, `${name}.pid`), `${child.pid}`);
  const ended = new Promise((resolve) => {
    child.on('error', (error) => resolve(error.message));
    child.on('exit', (code, signal) => resolve(signal ?? `exit code ${code}`));
  });
  running.set(name, { child, ended });
  ended.then((how) => tell({ name, how }));
}

async function cleanUp() {
  process.removeAllListeners('message');
  for (const { child } of running.values()) child.kill('SIGKILL');
  await Promise.all([...running.values()].map(({ ended }) => ended));
  rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
  process.exit();
}

process.on('message', (order) => (order.kill ? running.get(order.kill)?.child.kill('SIGKILL') : start(order)));
for (const event of ['disconnect', 'SIGINT', 'SIGTERM', 'SIGHUP']) process.on(event, cleanUp);
if (process.connected) tell({ dir });
else await cleanUp();
