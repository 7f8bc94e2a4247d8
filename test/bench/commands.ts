import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { SITE, startConvertedFleet } from '../support/converted-fleet.js';
import type { Fleet } from '../support/fleet.js';
import { type Costs, costsOf, idleCoresOf } from './command-costs.js';
import { atMost, miss, note } from './scoreboard.js';

const SIZES = [50, 500, 5000];
// How much faster than the fleet a cost may seem to grow, where a square would be tenfold. CPU time is noisy, and a
// list with a selector reads some objects twice once it has pages.
const SLACK = { requests: 1.1, others: 1.5 };
// The server's CPU time cannot be told from its idle rate any more finely.
const LEAST_SERVER_SECONDS = 0.2;
const LONGEST_SILENCE_SECONDS = 15;

const ALL = `-l ${SITE}`;

/** Each with its exit code, unless that is 0. In this order they leave the fleet as they found it. */
const COMMAND_LINES: readonly (readonly [line: string, code?: number])[] = [
  ['status'],
  ['status -o prometheus'],
  ['status --in-pool site-1'],
  ['get nodes'],
  ['get nodes edge-0001'],
  ['get outages'],
  ['get settings'],
  ['top nodes'],
  ['cluster-info'],
  ['check'],
  ['check --in-pool site-1'],
  // It fails for the dark nodes.
  ['check --pre', 1],
  ['check --on-nodes --in-pool site-1'],
  ['check -f FLEET'],
  ['check rbac'],
  ['convert --dry-run --hub-arg=--v=4 --skip-unready'],
  ['convert --skip-unready'],
  ['convert --dry-run --skip-unready -f FLEET'],
  ['revert --dry-run --skip-unready'],
  // It fails for the dark nodes.
  [`drill --dry-run ${ALL}`, 1],
  ['drill --dry-run --in-pool site-1'],
  ['renew --dry-run --skip-unready'],
  ['markautonomous --dry-run --autonomy-duration 72h'],
  ['evacuate edge-0001 --dry-run'],
  ['rollout ds/till -n shop --dry-run --skip-unready'],
  ['rollout status -n shop'],
  ['rollout status -n sites'],
  // A simulated kubelet sends no logs.
  ['logs edge-0001 --timeout 1s', 1],
  ['support-bundle --output-file FILE'],
  ['support-bundle --in-pool site-1 --timeout 1s --output-file FILE'],
  [`hold ${ALL} --reason stocktaking`],
  [`unhold ${ALL}`],
  ['pool create spare'],
  ['pool delete spare'],
  ['convert --pilot --in-pool site-1 --hub-arg=--v=4'],
  ['pilot promote --dry-run --skip-unready'],
  ['pilot abort --skip-unready'],
];

/** Every command that reads the fleet or plans over it. No cost may grow faster than the fleet. */
export async function benchCommands(sizes = SIZES): Promise<void> {
  let last: { size: number; costs: Costs[] } | undefined;
  for (const size of sizes) {
    const fleet = await startConvertedFleet(size);
    const costs = await measureAll(fleet, size).finally(() => fleet.stop());
    if (last) judgeGrowth(last.costs, costs, size / last.size);
    last = { size, costs };
  }
}

const row = (title: string, cells: readonly string[]) =>
  console.log(`  ${title.padEnd(64)}${cells.map((cell) => cell.padStart(10)).join('')}`);

async function measureAll(fleet: Fleet, size: number): Promise<Costs[]> {
  const fleetFile = join(fleet.cp.dir, 'fleet.yaml');
  await writeFile(fleetFile, (await fleet.run('get', 'settings')).stdout);
  const idleCores = await idleCoresOf(fleet);
  note(`${size} nodes: cores of the idle API server and etcd`, idleCores);
  row('', ['wall, s', 'silent, s', 'CPU, s', 'server, s', 'requests', 'objects']);
  const all: Costs[] = [];
  for (const [line, code = 0] of COMMAND_LINES) {
    const files: Record<string, string> = { FLEET: fleetFile, FILE: join(fleet.cp.dir, `output-${all.length}`) };
    const args = line.split(' ').map((word) => files[word] ?? word);
    const costs = await costsOf(fleet, idleCores, args);
    const times = [costs.seconds, costs.silentSeconds, costs.cpuSeconds, costs.serverSeconds];
    row(line, [...times.map((time) => time.toFixed(2)), `${costs.requests}`, `${costs.objectsRead}`]);
    // A command that fails early costs little.
    if (costs.code !== code) miss(`it exited with ${costs.code}`, costs.stderr);
    all.push(costs);
  }
  atMost(
    'longest silence, seconds',
    Math.max(...all.map(({ silentSeconds }) => silentSeconds)),
    LONGEST_SILENCE_SECONDS,
  );
  return all;
}

/** For each cost: the command where it grew most, and any other that missed the target. */
function judgeGrowth(before: readonly Costs[], after: readonly Costs[], factor: number): void {
  const judge = (cost: keyof Costs, slack: number, least = 1e-3) => {
    const [worst, ...others] = COMMAND_LINES.map(([line], index) => ({
      line,
      growth: after[index][cost] / Math.max(before[index][cost], least),
    })).sort((a, b) => b.growth - a.growth);
    const limit = slack * factor;
    for (const { line, growth } of [worst, ...others.filter(({ growth }) => growth > limit)])
      atMost(`growth of ${cost}: ${line}`, growth, limit);
  };
  judge('requests', SLACK.requests);
  judge('objectsRead', SLACK.others);
  judge('cpuSeconds', SLACK.others);
  judge('serverSeconds', SLACK.others, LEAST_SERVER_SECONDS);
}
