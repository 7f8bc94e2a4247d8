// npm run bench [-- NAME...]: measures yurtctl against its targets, and exits 1 if it misses one.
import { cpus, totalmem } from 'node:os';
import build from '../support/build.js';
import { whyNoKubeadmCluster } from '../support/kubeadm/index.js';
import { benchCalls } from './calls.js';
import { benchCommands } from './commands.js';
import { benchClassic, benchFleet } from './fleets.js';
import { benchFollow } from './follow.js';
import { benchLogs } from './logs.js';
import { benchOffline } from './offline.js';
import { benchRealNode } from './real-node.js';
import { benchRollout } from './rollout.js';
import { note } from './scoreboard.js';
import { benchStartUp } from './start-up.js';
import { benchTraffic } from './traffic.js';

const { YURTCTL_CLASSIC } = process.env;

const onHosts = (bench: () => Promise<void>) => async () => {
  const whyNot = await whyNoKubeadmCluster();
  return whyNot ? note('SKIPPED', whyNot) : bench();
};

const BENCHMARKS: [string, () => Promise<void> | void][] = [
  ['start-up', benchStartUp],
  ['50', () => benchFleet({ nodes: 50 })],
  ['500', () => benchFleet({ nodes: 500 })],
  ['5000', () => benchFleet({ nodes: 5000 })],
  ['500-far', () => benchFleet({ nodes: 500, latencyMs: 100 })],
  ['5000-far', () => benchFleet({ nodes: 5000, latencyMs: 100, podsEach: 20, ratio: 1.1 })],
  ['follow', benchFollow],
  ['rollout', benchRollout],
  ['commands', benchCommands],
  ['50-throttled', () => benchFleet({ nodes: 50, isThrottled: true })],
  ['500-throttled', () => benchFleet({ nodes: 500, isThrottled: true })],
  ['classic', () => (YURTCTL_CLASSIC ? benchClassic(YURTCTL_CLASSIC, 500) : note('SKIPPED', 'set YURTCTL_CLASSIC'))],
  ['real-node', onHosts(benchRealNode)],
  ['logs', onHosts(benchLogs)],
  ['offline', onHosts(benchOffline)],
  ['calls', onHosts(benchCalls)],
  ['traffic', onHosts(() => benchTraffic({ isIsolated: false }))],
  ['traffic-isolated', onHosts(() => benchTraffic({ isIsolated: true }))],
];

const names = BENCHMARKS.map(([name]) => name);
const wanted = process.argv.slice(2);
if (wanted.some((name) => !names.includes(name))) {
  console.error(`Name any of: ${names.join(', ')}`);
  process.exit(2);
}

build();
console.log(
  `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node.js ${process.version}`,
);
console.log('Control planes are real. Kubelets are simulated, except in real-node and from there on.');
for (const [name, bench] of BENCHMARKS.filter(([name]) => wanted.length === 0 || wanted.includes(name))) {
  console.log(`\n${name}`);
  await bench();
}
