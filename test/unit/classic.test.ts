import { afterAll, expect, test } from '@jest/globals';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { GLOBAL_FLAGS } from '../../src/cli/command-spec.js';
import { convertOptions } from '../../src/conversion/options.js';
import { findCommand, hiddenFlagsOf, parseRun } from '../support/commands.js';
import { runInProcess } from '../support/in-process.js';

const dir = mkdtempSync(join(tmpdir(), 'yurtctl-classic-'));
afterAll(() => rmSync(dir, { recursive: true }));

async function read(line: string, env = {}) {
  const { command, args } = await parseRun(line.split(' '), env);
  const options = command.name === 'markautonomous' ? args.readAll(command.groups!.Options) : convertOptions(args);
  return { command: command.name, ...options, v: args.read(GLOBAL_FLAGS.verbosity), warnings: args.warnings };
}

const KLOG = `--alsologtostderr --add_dir_header --skip_headers --skip_log_headers --one_output --logtostderr=false
  --log_dir=/l --log_file=f --vmodule=a=2 --log_backtrace_at=a.go:1 --log_file_max_size=1 --stderrthreshold=INFO`;
const HOST = '--yurtctl-servant-image=openyurt/yurtctl-servant:latest --pod-manifest-path=/m --kubeadm-conf-path=/k';
const SERVANT = `${HOST} --node-servant-image=openyurt/node-servant:latest`;

test.each(
  Object.entries({
    convert: `${SERVANT} --provider=kind --system-architecture=arm --yurt-app-manager-image=a:1`,
    'convert edgenode -e a': `${HOST} --join-token=abcdef.0123456789abcdef`,
    revert: SERVANT,
    'revert edgenode -e a': HOST,
    markautonomous: '',
    'cluster-info': '',
  }),
)('%s takes each obsolete flag, with one warning and no other effect', async (command, own) => {
  const plain = await read(command);
  for (const flag of `${KLOG} ${own}`.trim().split(/\s+/)) {
    const warnings = [expect.stringMatching(`^${flag.split('=')[0]} has no effect: [^=]+$`)];
    expect(await read(`${command} ${flag}`)).toEqual({ ...plain, warnings });
  }
});

// prettier-ignore
test.each<[string, object, string?]>([
  ['-v4 convert', { v: 4 }],
  ['--v=4 --logtostderr convert', { v: 4 }],
  ['--v 1 convert -v=2', { v: 2 }],
  ['--log_dir convert revert', { command: 'revert' }, '--log_dir has no effect'],
  ['convert --log_dir=a --one_output', {}, '--log_dir, --one_output have no effect'],
  ['convert -c=a,b', { cloudNodes: ['a', 'b'] }],
  ['convert -tca', { cloudNodes: ['a'], settings: { tunnel: true } }],
  ['convert -tc=a', { cloudNodes: ['a'], settings: { tunnel: true } }],
  ['convert -te=false -c a', { cloudNodes: ['a'], settings: { tunnel: true } }],
  ['convert -t --deploy-yurttunnel=F', { settings: { tunnel: false } }],
  ['convert -e --enable-app-manager=false', { settings: { appManager: false } }],
  ['convert -te', { settings: { tunnel: true, appManager: true } }],
  ['convert -p ack -pkind', {}, '--provider has no effect'],
  ['convert -c a -c b', { cloudNodes: ['b'] }, 'only the last counts: "b"'],
  ['convert --yurthub-image a:1 --yurthub-image b:2 --', { settings: { images: { yurthub: 'b:2' } } }],
  ['convert --yurt-controller-manager-image c:1', { settings: { images: { 'yurt-controller-manager': 'c:1' } } }],
  ['convert --yurt-tunnel-server-image s:1 --yurt-tunnel-agent-image a:1 --yurt-tunnel-server-address h:1 -a n', { autonomousNodes: ['n'], settings: { tunnelServerAddress: 'h:1', images: { 'yurt-tunnel-server': 's:1', 'yurt-tunnel-agent': 'a:1' } } }],
  ['convert --yurthub-healthcheck-timeout 2m', { jobTimeoutMs: 300_000 }],
  ['convert --yurthub-healthcheck-timeout 4m', { jobTimeoutMs: 600_000 }],
  ['convert --yurthub-healthcheck-timeout 30s', { jobTimeoutMs: 300_000 }, 'the hub gets 2m'],
  ['convert --yurthub-healthcheck-timeout 9m --wait-servant-job-timeout 10m', { jobTimeoutMs: 600_000 }, 'the hub gets 4m'],
  ['convert --ignore-preflight-errors ALL', { ignoredChecks: ['all'], skipUnready: false }],
  ['convert --ignore-preflight-errors nodeready,Port-10261,Version,DirExisting--etc-kubernetes', { ignoredChecks: ['version'], skipUnready: true }, 'no effect on Port-10261, DirExisting--etc-kubernetes'],
  ['markautonomous -a=', { autonomousNodes: undefined }, 'every edge node'],
  ['convert edgenode -e a,b', { command: 'convert', edgeNodes: ['a', 'b'] }],
  ['convert -e a edgenode', { command: 'convert', edgeNodes: ['a'] }],
  ['-v1 revert edgenode --edge-nodes=a', { command: 'revert', edgeNodes: ['a'] }],
])('%s', async (...[line, expected, warning]) => {
  expect(await read(line)).toMatchObject({ ...expected, warnings: warning ? [expect.stringContaining(warning)] : [] });
});

test('edgenode with no nodes means this host, never the fleet', async () => {
  const [dropIn, flags] = [join(dir, '10-kubeadm.conf'), join(dir, 'flags.env')];
  writeFileSync(dropIn, `[Service]\nEnvironmentFile=-${flags}\nEnvironmentFile=-${dir}/gone\n`);
  expect(await read('revert edgenode', { KUBELET_SVC: dropIn })).toMatchObject({
    edgeNodes: [hostname().toLowerCase()],
  });
  writeFileSync(flags, 'KUBELET_KUBEADM_ARGS="--v=2 --hostname-override=Shop-1"\n# --hostname-override=old\n');
  const line = `convert edgenode --edge-nodes= --kubeadm-conf-path ${dropIn}`;
  expect(await read(line)).toMatchObject({ edgeNodes: ['shop-1'], warnings: [] });
  expect(await read(line, { NODE_NAME: 'n' })).toMatchObject({ edgeNodes: ['n'] });
});

test.each([
  ['convert -p gke', 'minikube, ack, kubeadm, kind'],
  ['convert --yurthub-healthcheck-timeout 5', 'with its unit'],
  ['convert --join-token abcdef.0123456789abcdef', 'Unknown flag "--join-token"'],
  ['revert -e a', 'Unknown flag "-e"'],
  ['revert edgenode a', 'Unexpected argument "a"'],
  ['revert edgenode -e', '-e needs a value'],
  ['revert edgenode -e ,', '--edge-nodes is empty'],
  ['token', 'create, list, delete'],
  ['token abcdef.0123456789abcdef', 'create, list, delete'],
  ['token create abcdef.0123456789abcdefg', 'one token, or none'],
  ['token create --ttl 1d', 'no unit for days'],
  ['token create --usages admin', 'signing, authentication'],
  ['token create --groups system:masters', 'system:bootstrappers:'],
  ['token list --ttl 1h', 'create only'],
  ['token delete', 'their IDs'],
  ['token delete ../x', 'their IDs'],
])('%s is refused with a remedy', async (line, expected) => {
  const { code, stdout, stderr } = await runInProcess(line.split(' '));
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr).toMatch(/^error: .+\nhint: .+\n$/);
  expect(stderr).toContain(expected);
  expect(stderr).not.toContain('0123456789abcdef');
});

test.each(['convert', 'revert'])('the help of %s shows no classic flag', async (command) => {
  const { stdout } = await runInProcess([command, 'edgenode', '--help']);
  const shown = Object.keys(hiddenFlagsOf(findCommand([command, 'edgenode']).command)).filter((name) =>
    stdout.includes(`--${name}`),
  );
  expect(shown).toEqual(['edge-nodes']);
});
