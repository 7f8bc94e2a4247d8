// Real shells on a real pseudo-terminal, with Tab really pressed.
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { mustRun } from '../support/run.js';
import { BIN } from '../support/yurtctl.js';

const SHELLS = { bash: 'bash --norc --noprofile -i', zsh: 'zsh -f -i' };

/** What is typed before Tab, and what the command then gets. */
const CASES = [
  ['rev', 'revert'],
  ['--context check rev', '--context check revert'],
  ['help evac', 'help evacuate'],
  ['top ', 'top nodes'],
  ['get s', 'get settings'],
  ['check r', 'check rbac'],
  ['token -o json l', 'token -o json list'],
  ['completion z', 'completion zsh'],
  ['convert --cloud-n', 'convert --cloud-nodes'],
  ['convert -o js', 'convert -o json'],
  ['convert -o w', 'convert -o w'],
  ['get nodes -o w', 'get nodes -o wide'],
  ['convert --output=y', 'convert --output=yaml'],
  ['convert --openyurt-version=', 'convert --openyurt-version=v'],
  ['convert --openyurt-version v0', 'convert --openyurt-version v0.6.1'],
  ['revert --canary=0 --restart-pods s', 'revert --canary=0 --restart-pods system'],
  ['convert --bootstrap-mode k', 'convert --bootstrap-mode kubeletcertificate'],
  ['convert --volume-guard=f', 'convert --volume-guard=false'],
  ['top nodes --sort-by m', 'top nodes --sort-by memory'],
  ['convert --ignore-preflight-errors version,dis', 'convert --ignore-preflight-errors version,distribution'],
  ['join --ignore-preflight-errors dis', 'join --ignore-preflight-errors dis'],
  ['status --kubeconfig site-f', 'status --kubeconfig site-file name'],
  ['status --kubeconfig=site-f', 'status --kubeconfig=site-file name'],
  ['init --artifacts site-', 'init --artifacts site-usb'],
  ['convert --concurrency site-f', 'convert --concurrency site-f'],
  ['evacuate site-f', 'evacuate site-f'],
];

let dir: string;

beforeAll(async () => {
  dir = await mkdtemp(join(tmpdir(), 'yurtctl-completion-'));
  await Promise.all(['bin', 'site-usb'].map((name) => mkdir(join(dir, name))));
  await writeFile(join(dir, 'site-file name'), '');
  await writeFile(join(dir, 'bin/yurtctl'), '#!/bin/sh\nexec "$NODE" "$BIN" "$@"\n', { mode: 0o755 });
});
afterAll(() => rm(dir, { recursive: true }));

describe.each(Object.entries(SHELLS))('%s', (shell, command) => {
  let received: string[];

  beforeAll(async () => {
    // The function only records its arguments. The completion script passes it by, with `command`.
    const setUp = `eval "$(yurtctl completion ${shell})"; yurtctl() { printf '%s\\n' "$*" >>${shell}.log; }`;
    await mustRun('script', ['--quiet', '--command', command, '/dev/null'], {
      cwd: dir,
      input: [setUp, ...CASES.map(([typed]) => `yurtctl ${typed}\t`), 'exit', ''].join('\n'),
      env: {
        ...{ NODE: process.execPath, BIN, PATH: `${dir}/bin:${process.env.PATH}` },
        ...{ HOME: dir, ZDOTDIR: dir, INPUTRC: '/dev/null', TERM: 'xterm', SHELL: '/bin/sh' },
      },
    });
    // bash leaves a slash after a folder.
    received = (await readFile(join(dir, `${shell}.log`), 'utf8')).split(/\/?\n/);
  });

  test.each(CASES.map((row, index) => [...row, index] as const))('`%s` becomes `%s`', (_, completed, index) => {
    expect(received[index]).toBe(completed);
  });
});
