import { chmodSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { shellLine } from '../../text.js';
import { ROUTE_PROTOCOL } from '../paths.js';
import { mustRun } from '../system.js';
import type { DrilledHost } from './host.js';

const TABLE = ROUTE_PROTOCOL;
// Just before the rule for the main table.
const RULES = [
  ['priority', '32764', 'table', 'main', 'suppress_prefixlength', '0'],
  ['priority', '32765', 'table', TABLE],
];
const TIMER = 'yurtctl-drill-timer.service';
const AWAIT_DHCP_SECONDS = 30;

interface Step {
  take: [string, ...string[]];
  giveBack: string[];
}

/**
 * Takes the IPv4 default routes and the nameservers of the kubelet's `resolver` away, as a boot without DHCP would
 * leave the host. The routes only move to a table in which no program looks, so the uplink is back when the kernel ends
 * the cut, whatever else happens. No file is changed: an empty one is mounted over it. After `seconds`, a service of
 * its own restores everything.
 */
export async function withhold(host: DrilledHost, resolver: string, seconds: number): Promise<void> {
  const routes = await awaitDefaultRoutes(host);
  const files = resolver ? [realpathSync(join(host.root, resolver))] : [];
  const steps: Step[] = [
    ...routes.map((route) => ipStep('route', 'add', 'delete', [...route, 'table', TABLE])),
    ...RULES.map((rule) => ipStep('rule', 'add', 'delete', rule)),
    ...routes.map((route) => ipStep('route', 'delete', 'add', route)),
    ...files.map((file): Step => ({
      take: ['mount', '--bind', join(host.scratch, 'resolv.conf'), file],
      giveBack: ['umount', '--lazy', file],
    })),
  ];
  const script = join(host.scratch, 'give-back');
  const lines = [
    ['rm', script],
    ...steps.map(({ giveBack }) => giveBack).reverse(),
    ['systemctl', 'stop', '--no-block', TIMER],
  ];
  writeFileSync(script, `${lines.map((words) => `${shellLine(...words)} 2>/dev/null\n`).join('')}true\n`);
  writeFileSync(join(host.scratch, 'resolv.conf'), '');
  // The drill's umask would keep the pods' users from reading their copy.
  chmodSync(join(host.scratch, 'resolv.conf'), 0o644);
  const timer = ['--unit', TIMER, '--no-block', 'sh', '-c', `sleep ${seconds}; ${shellLine('sh', script)}`];
  await mustRun(host.run, ['systemd-run', ...timer]);
  for (const { take } of steps) await mustRun(host.run, take);
}

function ipStep(kind: string, take: string, giveBack: string, words: readonly string[]): Step {
  return { take: ['ip', kind, take, ...words], giveBack: ['ip', kind, giveBack, ...words] };
}

/** Returns each default route as arguments for `ip route add`. Waits, since the drill may start before the network. */
async function awaitDefaultRoutes({ run, sleep }: DrilledHost): Promise<string[][]> {
  for (let waited = 0; waited < AWAIT_DHCP_SECONDS; waited++) {
    const lines = (await mustRun(run, ['ip', '-o', '-4', 'route', 'show', 'default'])).match(/\S.*/g);
    if (lines) return lines.map((line) => line.split(/\s+/).filter((word) => !['', '\\', 'linkdown'].includes(word)));
    await sleep(1000);
  }
  throw new Error('this host has no default route to withhold');
}
