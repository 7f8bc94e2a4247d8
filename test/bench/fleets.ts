import { addAutonomyConditions, edgeNames, startLargeFleet } from '../support/large-fleet.js';
import { run } from '../support/run.js';
import { startFarLink } from './far-link.js';
import { CONCURRENCY, measureFloor, measureYurtctl, timed, type Usage } from './measure.js';
import { atLeast, atMost, note } from './scoreboard.js';

const PODS_PER_NODE = 10;

export interface Conditions {
  nodes: number;
  isThrottled?: boolean;
  latencyMs?: number;
  podsEach?: number;
  /** The most that a run may take, as a multiple of the mean of the floors just before and after it. */
  ratio?: number;
}

/** Of the runs so far under plain conditions, by command and size. */
const cpuSeconds = new Map<string, number>();

export async function benchFleet({
  nodes,
  isThrottled,
  latencyMs,
  podsEach = PODS_PER_NODE,
  ratio,
}: Conditions): Promise<void> {
  const fleet = await startLargeFleet(nodes, podsEach, { isThrottled });
  const link = latencyMs ? await startFarLink(fleet.cp, latencyMs) : undefined;
  const { kubeconfig } = link ?? fleet.cp;
  try {
    const sizeOf = async (path: string) => JSON.stringify(await fleet.api.get(path)).length;
    note('Kubernetes', fleet.cp.version);
    note('bytes of JSON in a Node', await sizeOf('/api/v1/nodes/edge-0000'));
    note('bytes of JSON in a pod', await sizeOf('/api/v1/namespaces/default/pods/model'));
    const nextFloor = async () => {
      const seconds = await measureFloor(fleet, kubeconfig, nodes);
      note('floor, seconds', seconds);
      return seconds;
    };
    let lastFloor = await nextFloor();

    const report = async (command: string, usage: Usage) => {
      // Over minutes, a shared machine's speed drifts by more than such a ratio allows.
      const before = lastFloor;
      if (ratio) lastFloor = await nextFloor();
      const floor = (before + lastFloor) / 2;
      if (nodes < 500) note(`${command}, seconds`, usage.seconds);
      else atMost(`${command}, seconds`, usage.seconds, ratio ? ratio * floor : 1.15 * floor + 5);
      note(`${command} / floor`, usage.seconds / floor);
      atMost(`${command}, requests`, usage.requests, 5 * nodes + 250);
      atMost(`${command}, TLS handshakes`, usage.handshakes, CONCURRENCY + 10);
      atMost(`${command}, peak RSS in MB`, usage.megabytes, 250);
      note(`${command}, CPU seconds`, usage.cpuSeconds);
      for (const warning of usage.warnings) note(`${command} warned`, warning);
      if (isThrottled || link) return;
      cpuSeconds.set(`${command} ${nodes}`, usage.cpuSeconds);
      const tenth = cpuSeconds.get(`${command} ${nodes / 10}`);
      if (tenth) atMost(`${command}, CPU / that of ${nodes / 10} nodes`, usage.cpuSeconds / tenth, 11);
    };

    await report('convert', await measureYurtctl(fleet, kubeconfig, 'convert', 'converted'));
    if (nodes >= 5000 && !link) {
      const rerun = await measureYurtctl(fleet, kubeconfig, 'convert', 'unchanged');
      const kubectl = await timed(() => fleet.cp.kubectl('get', 'nodes', '-o', 'json'));
      note('idle rerun, seconds', rerun.seconds);
      atMost('idle rerun / kubectl get nodes -o json', rerun.seconds / kubectl.seconds, 1.5);
    }
    await addAutonomyConditions(fleet, edgeNames(nodes));
    await report('revert', await measureYurtctl(fleet, kubeconfig, 'revert', 'reverted'));
  } finally {
    await link?.stop();
    await fleet.stop();
  }
}

/** The Go tool goes last, because it leaves things behind. */
export async function benchClassic(program: string, nodes: number): Promise<void> {
  const fleet = await startLargeFleet(nodes, PODS_PER_NODE, { version: '1.18' });
  const { kubeconfig } = fleet.cp;
  try {
    note('Kubernetes', fleet.cp.version);
    const ours = await measureYurtctl(fleet, kubeconfig, 'convert', 'converted');
    note('convert, seconds', ours.seconds);
    await measureYurtctl(fleet, kubeconfig, 'revert', 'reverted');

    const { seconds, result } = await timed(() => run(program, ['convert', '-c', 'cp', '--kubeconfig', kubeconfig]));
    if (result.code !== 0) throw new Error(`${program} exited with ${result.code}\n${result.stderr}`);
    note('Go yurtctl convert, seconds', seconds);
    note('Go yurtctl, Jobs that it saw succeed', result.stderr.match(/has succeeded/g)?.length ?? 0);
    atLeast('times faster than the Go yurtctl', seconds / ours.seconds, 8);
  } finally {
    await fleet.stop();
  }
}
