import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { cp, mkdtemp, rm } from 'node:fs/promises';
import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Fleet } from '../support/fleet.js';
import { mustRun, run } from '../support/run.js';
import { ROOT, succeeded, withJson } from '../support/yurtctl.js';

let fleet: Fleet;
let scratch: string;
let source: string;

// What `npm test` tells its scripts about this checkout must not reach the installs.
const inherited = Object.keys(process.env).filter((name) =>
  /^npm_(package_|lifecycle_|config_(\w+_)?prefix)/.test(name),
);
const env = {
  ...Object.fromEntries(inherited.map((name) => [name, undefined])),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
};

beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), 'yurtctl-package-'));
  source = join(scratch, 'source');
  const files = await mustRun('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: ROOT });
  for (const file of files.split('\0').filter((name) => name && existsSync(join(ROOT, name)))) {
    await cp(join(ROOT, file), join(source, file));
  }
  const git = (...args: string[]) =>
    mustRun('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.test', ...args], { cwd: source });
  await git('init', '--quiet');
  await git('add', '.');
  await git('commit', '--quiet', '--message', 'The working tree');
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a']);
});
afterAll(async () => {
  await fleet.stop();
  await rm(scratch, { recursive: true, force: true });
});

async function expectInstallToConvert(name: string, spec: string): Promise<void> {
  const prefix = join(scratch, name);
  await mustRun('npm', ['install', '--global', '--prefix', prefix, spec], { cwd: scratch, env });
  const installed = async (bin: string, command: string) =>
    withJson(
      succeeded(
        await run(join(prefix, 'bin', bin), [command, '-o', 'json', '--kubeconfig', fleet.cp.kubeconfig], { cwd: '/' }),
      ),
    );
  expect((await installed('yurtctl', 'convert')).states.a).toBe('converted');
  expect((await installed('kubectl-yurt', 'revert')).states.a).toBe('reverted');
}

test('installed from a git URL, it converts a cluster', async () => {
  await expectInstallToConvert('from-git', `git+file://${source}`);
});

test('`npm ci` gives a working bin, and the tarball from `npm pack` converts a cluster without the checkout', async () => {
  await mustRun('npm', ['ci'], { cwd: source, env });
  expect(await mustRun(join(source, 'bin/yurtctl.js'), ['version'])).toMatch(/^yurtctl \d/);
  const tarball = (
    await mustRun('npm', ['pack', '--silent', '--pack-destination', scratch], { cwd: source, env })
  ).trim();
  await rm(source, { recursive: true });
  await expectInstallToConvert('from-tarball', join(scratch, tarball));
});
