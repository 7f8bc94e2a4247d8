// Runs a command against a server on 127.0.0.1:8080 whose first connection takes a second: its queue is full, so the
// kernel drops the first SYN. For a network namespace of its own, where nothing else counts as an overflow.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';

const [command, ...args] = process.argv.slice(2);
const answer = JSON.stringify({ major: '1', minor: '34', items: [], metadata: { resourceVersion: '1' } });
const server = createServer((_, response) => response.end(answer));
await once(server.listen({ host: '127.0.0.1', port: 8080, backlog: 1 }), 'listening');

function overflows() {
  const [names, counts] = readFileSync('/proc/net/netstat', 'utf8').split('\n', 2);
  return Number(counts.split(' ')[names.split(' ').indexOf('ListenOverflows')]);
}

const fillQueue = 'exec 3<>/dev/tcp/127.0.0.1/8080 4<>/dev/tcp/127.0.0.1/8080; exec "$@"';
spawn('bash', ['--norc', '-c', fillQueue, 'bash', command, ...args], { stdio: 'inherit' }).on('exit', process.exit);
// Blocking is what keeps the server from accepting.
for (const deadline = Date.now() + 60_000; overflows() === 0;) {
  if (Date.now() > deadline) throw new Error('No connection was delayed');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
}
