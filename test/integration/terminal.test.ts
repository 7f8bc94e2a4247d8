import { spawn } from 'node:child_process';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Launched } from '../support/fault-proxy/rig.js';
import { EDGE, Fleet } from '../support/fleet.js';
import { mustRun } from '../support/run.js';
import { testOnNewLine } from '../support/versions.js';
import { BIN, ROOT } from '../support/yurtctl.js';

// eslint-disable-next-line no-control-regex -- colours are what this looks for
const COLOUR = /\x1b\[3\dm/;

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a', 'b']);
});
afterAll(() => fleet.stop());

/** `script` gives the program a real pseudo-terminal. */
function onTerminal(args: string, input: string, env: Record<string, string> = {}): Launched {
  const command = `stty cols 100 rows 40; exec "$NODE" "$BIN" ${args}`;
  const terminal = { CI: undefined, NO_COLOR: undefined, FORCE_COLOR: undefined, TERM: 'xterm', SHELL: '/bin/sh' };
  const paths = { NODE: process.execPath, BIN, KUBECONFIG: fleet.cp.kubeconfig };
  const child = spawn('script', ['--quiet', '--return', '--command', command, '/dev/null'], {
    env: { ...process.env, ...terminal, ...paths, ...env },
  });
  child.stdin.end(input);
  return new Launched(child);
}

/** A simulated servant can end between two redraws, so b's runs until the screen has shown this. */
async function endOnceShown(run: Launched, progress: RegExp) {
  const shown = run.until(`the screen to show ${progress}`, () => progress.test(run.stdout));
  fleet.sim.onServant(({ node }) => (node === 'b' ? shown.catch(() => undefined) : undefined));
  await shown;
  return run.ended();
}

test('on a terminal the plan is shown and confirmed first, and progress is live', async () => {
  const declined = await onTerminal('convert', 'n\n').ended();
  expect(declined.stdout).toMatch(/Plan: convert[^]*Go ahead on rig\? \[y\/N\][^]*nothing was changed/);
  expect([declined.code, (await fleet.metadataOf('cp')).labels[EDGE]]).toEqual([2, undefined]);

  const halfway = /1\/2 nodes done, 1 running, 0 failed, about \d+s left/;
  const { code, stdout } = await endOnceShown(onTerminal('convert', 'y\n'), halfway);
  expect(stdout).toMatch(COLOUR);
  expect(code).toBe(0);
});

test('NO_COLOR keeps the progress and drops the colour, and CI drops the question too', async () => {
  const plain = await endOnceShown(onTerminal('revert --yes', '', { NO_COLOR: '1' }), /nodes done/);
  expect(plain.code).toBe(0);
  expect(plain.stdout).not.toMatch(COLOUR);

  const inCi = await onTerminal('convert', '', { CI: 'true' }).ended();
  expect(inCi.code).toBe(0);
  expect(inCi.stdout).not.toMatch(/Go ahead|nodes done/);
});

testOnNewLine('the demo converts and reverts its own cluster, and says what is simulated', async () => {
  const output = await mustRun('npm', ['run', '--silent', 'demo'], { cwd: ROOT });
  expect(output).toMatch(
    /nodes are simulated[^]*converted: shop-1, shop-2, shop-3[^]*shop-3 .* true +oslo[^]*reverted: shop-1/,
  );
});
