import { EdgeCluster } from '../support/edge-cluster.js';
import { BIN, succeeded } from '../support/yurtctl.js';
import { timed } from './measure.js';
import { atMost, note } from './scoreboard.js';

const RUNS = 5;

/** From the process's start to its end, on a real host that has the image. */
export async function benchLogs(): Promise<void> {
  const cluster = await EdgeCluster.start(['edge-1']);
  const { rig } = cluster;
  const logs = (flag: string) =>
    timed(async () =>
      succeeded(await rig.run(process.execPath, [BIN, 'logs', 'edge-1', flag, '--kubeconfig', rig.kubeconfig])),
    );
  try {
    const times: number[] = [];
    while (times.length < RUNS) times.push((await logs('--tail=100')).seconds);
    note('100 lines, the quickest run, seconds', Math.min(...times));
    atMost(`100 lines, the slowest of ${RUNS}, seconds`, Math.max(...times), 5);

    await rig.workers[0].sh(
      'head -c 15000000 /dev/urandom | base64 -w 4000 | systemd-cat --identifier yurtctl-servant; journalctl --sync',
    );
    const { seconds, result } = await logs('--unit=servant');
    note('a journal that hardly packs, MB', result.stdout.length / 1e6);
    note('that journal, seconds', seconds);
  } finally {
    await cluster.stop();
  }
}
