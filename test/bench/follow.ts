import { spawn } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { mapConcurrently } from '../../src/async.js';
import { edgeNames, startLargeFleet } from '../support/large-fleet.js';
import { waitFor } from '../support/wait.js';
import { BIN } from '../support/yurtctl.js';
import { atMost, note } from './scoreboard.js';

const NODES = edgeNames(500);
const MINUTES = 6;
// Kubelets report every five minutes, so this is 30 times their news.
const ROUND_MS = 10_000;

/** What `convert --follow` costs while it waits for a third of a fleet, whose other Nodes keep changing. */
export async function benchFollow(): Promise<void> {
  const fleet = await startLargeFleet(NODES.length, 0);
  const isDark = (_: string, index: number) => index % 3 === 0;
  await mapConcurrently(NODES.filter(isDark), 8, (name) => fleet.sim.setReady(name, false));
  const run = spawn(process.execPath, [BIN, 'convert', '--follow=1h', '--kubeconfig', fleet.cp.kubeconfig]);
  try {
    let said = '';
    run.stderr.on('data', (text) => (said += text));
    await waitFor('it to wait', () => said.includes('deferred nodes'), { timeoutMs: 600_000 });
    const megabytes: number[] = [];
    const { requests } = await fleet.writesDuring(async () => {
      for (const endsAt = Date.now() + MINUTES * 60_000; Date.now() < endsAt;) {
        const patch = { metadata: { annotations: { beat: `${Date.now()}` } } };
        const online = NODES.filter((name, index) => !isDark(name, index));
        await Promise.all([
          sleep(ROUND_MS),
          mapConcurrently(online, 4, (name) => fleet.api.patch(`/api/v1/nodes/${name}`, patch)),
        ]);
        megabytes.push(Number(/VmRSS:\s+(\d+)/.exec(await readFile(`/proc/${run.pid}/status`, 'utf8'))![1]) / 1024);
      }
    });
    const third = Math.floor(megabytes.length / 3);
    const [middle, last] = [megabytes.slice(third, -third), megabytes.slice(-third)].map((some) => Math.max(...some));
    atMost('requests a minute', requests.length / MINUTES, 4);
    note('RSS in the middle third, MB', middle);
    atMost('RSS in the last third, MB', last, middle * 1.05);
  } finally {
    run.kill();
    await fleet.stop();
  }
}
