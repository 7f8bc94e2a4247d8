import { afterAll, expect, test } from '@jest/globals';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { dump, load } from 'js-yaml';
import type { Json } from '../support/control-plane/index.js';
import { mustRun } from '../support/run.js';
import { ROOT } from '../support/yurtctl.js';

const dir = mkdtempSync(join(tmpdir(), 'yurtctl-edits-'));
afterAll(() => rmSync(dir, { recursive: true }));

const onLinux = process.platform === 'linux' ? test : test.skip;
const sourced = ['common', 'node-controller', 'foreign'].map((name) => `. "$SERVANT/${name}.sh"`).join('; ');
const env = { SERVANT: `${ROOT}templates/servant` };
const servant = (script: string, input = '') =>
  mustRun('sh', ['-c', `${sourced}; ${script}`], { input, cwd: dir, env });

const manifestWith = (...flags: string[]) => dump({ command: ['kube-controller-manager', ...flags] });

onLinux.each([[[]], [['--controllers=*,tokencleaner']]])(
  'the controller comes on again after a rewrite of %j',
  async (flags) => {
    const off = await servant('with_controller_off', manifestWith(...flags));
    expect((load(off) as Json).command[1]).toMatch(/^--controllers=-nodelifecycle/);
    expect(await servant('with_controller_on', off)).toBe(manifestWith(...flags));
    expect(await servant('with_controller_on', dump(load(off)))).toBe(manifestWith(flags[0] ?? '--controllers=*'));
  },
);

// In a PID namespace, the managers of other tests' clusters are out of sight, and whatever is started ends with the shell.
const ALONE = ['--map-root-user', '--pid', '--fork', '--mount-proc'];
const mayUnshare =
  process.platform === 'linux' && (process.getuid!() === 0 || spawnSync('unshare', [...ALONE, 'true']).status === 0);

(mayUnshare ? test : test.skip)("Calico's kube-controllers is not taken for kube-controller-manager", async () => {
  // The kernel cuts both names to the same 15 letters.
  const script = `set -e; ${sourced}; mkfifo pipe
    for name in kube-controllers kube-controller-manager; do
      ln -s /bin/cat $name; ./$name pipe &
      poll 30 grep -qx kube-controller /proc/$!/comm
      echo "$name is $!, and the manager $(manager_pid || echo none)"
    done`;
  expect(await mustRun('unshare', [...ALONE, 'sh', '-c', script], { cwd: dir, env })).toMatch(
    /^kube-controllers is \d+, and the manager none\nkube-controller-manager is (\d+), and the manager \1\n$/,
  );
});

onLinux.each(['', 'Environment=ARGS=--node-ip=10.0.0.7\n'])(
  "the Go yurtctl's edit of a drop-in is undone, keeping %j",
  async (later) => {
    const dropIn = (flags: string) => `[Service]\nEnvironment="KUBELET_KUBECONFIG_ARGS=${flags}"\n`;
    const original = dropIn('--bootstrap-kubeconfig=/etc/b.conf --kubeconfig=/etc/k.conf');
    writeFileSync(join(dir, 'a.conf.bk'), original);
    writeFileSync(join(dir, 'a.conf'), dropIn(' --kubeconfig=/var/lib/openyurt/kubelet.conf') + later);
    await servant('restore_drop_in ./a.conf /etc/k.conf');
    expect(readFileSync(join(dir, 'a.conf'), 'utf8')).toBe(
      later ? dropIn(' --kubeconfig=/etc/k.conf') + later : original,
    );
  },
);
