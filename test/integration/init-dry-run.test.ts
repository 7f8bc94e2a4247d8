import { afterAll, expect, test } from '@jest/globals';
import { chmodSync, cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { kubernetesBinaries, kubernetesMinor } from '../support/binaries/index.js';
import type { Json } from '../support/control-plane/index.js';
import { run } from '../support/run.js';
import { ROOT, succeeded, withJson } from '../support/yurtctl.js';

const dir = mkdtempSync(join(tmpdir(), 'yurtctl-init-'));
afterAll(() => rmSync(dir, { recursive: true }));

/** Where the tests run as root, the program does not. */
async function dryRun(text: string, ...args: string[]) {
  for (const part of ['bin', 'dist', 'templates', 'package.json'])
    cpSync(join(ROOT, part), join(dir, part), { recursive: true });
  cpSync(process.execPath, join(dir, 'node'));
  writeFileSync(join(dir, 'cluster.yaml'), text);
  chmodSync(dir, 0o755);
  const asNobody = process.getuid?.() === 0 ? ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'] : [];
  const [command, ...rest] = [
    ...asNobody,
    './node',
    'bin/yurtctl.js',
    'init',
    '--cfg=cluster.yaml',
    '--dry-run',
    '-o=json',
    ...args,
  ];
  return succeeded(withJson(await run(command, rest, { cwd: dir, env: { PATH: '/usr/bin:/bin' } }))).json;
}

const NODEADM = `
masterConfiguration:
  networking: { podSubnet: 10.244.0.0/16 }
  api: { advertiseAddress: 192.0.2.7 }
  apiServerExtraArgs: { v: 2 }
  apiServerCertSANs: [api.example.com]
  kubeProxy: { config: { mode: ipvs } }
vipConfiguration: { ip: 192.0.2.1, networkInterface: eth7 }
`;

test('a dry run needs no root and no prepared host, and hides a token', async () => {
  const { steps, objects } = await dryRun(NODEADM.replace('  api:', '  token: abcdef.0123456789abcdef\n  api:'));
  const targets = steps.map(({ target }: Json) => target);
  expect(targets).toEqual(
    expect.arrayContaining(['/etc/yurtctl/keepalived.conf', expect.stringMatching(/^kubeadm init --config=\S+$/)]),
  );
  expect(JSON.stringify(steps)).toMatch(/abcdef\.\*{16}/);
  expect(objects).toContain('DaemonSet kube-flannel/kube-flannel-ds');
  expect((await dryRun(NODEADM, '--cni=none')).objects).toEqual([]);
});

test('the real kubeadm reads the configuration with no complaint about a field', async () => {
  const { dir: binaries, version } = await kubernetesBinaries();
  const { steps } = await dryRun(NODEADM, `--kubernetes-version=${version}`);
  const path = join(dir, 'kubeadm.yaml');
  writeFileSync(path, steps.find(({ target }: Json) => target.endsWith('kubeadm.yaml')).content);
  const check = kubernetesMinor() >= 28 ? ['config', 'validate', '--config'] : ['config', 'migrate', '--old-config'];
  const { code, stderr } = await run(join(binaries, 'kubeadm'), [...check, path]);
  expect([code, stderr]).toEqual([0, expect.not.stringMatching(/unknown field|error unmarshaling/)]);
});
