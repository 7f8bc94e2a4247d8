import { afterAll, expect, test } from '@jest/globals';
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
const servant = (script: string, input = '') =>
  mustRun('sh', ['-c', `${sourced}; ${script}`], { input, cwd: dir, env: { SERVANT: `${ROOT}templates/servant` } });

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

onLinux("Calico's kube-controllers is not taken for kube-controller-manager", async () => {
  const start = (name: string) => `ln -s /bin/cat ${name}; ./${name} pipe & ${name.replaceAll('-', '_')}=$!`;
  const script = `mkfifo pipe; ${start('kube-controllers')}; ${start('kube-controller-manager')}
    poll 30 grep -qx kube-controller /proc/$kube_controllers/comm; poll 30 manager_pid >/dev/null
    [ "$(manager_pid)" != $kube_controllers ] && echo right; kill $kube_controllers $kube_controller_manager`;
  expect(await servant(script)).toBe('right\n');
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
