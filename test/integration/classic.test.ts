import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { kubernetesBinaries } from '../support/binaries/index.js';
import { connect } from '../support/control-plane/api.js';
import { Fleet, SYSTEM } from '../support/fleet.js';
import { runInProcess } from '../support/in-process.js';
import { IS_OLD_LINE } from '../support/release-line.js';
import { mustRun } from '../support/run.js';
import { waitFor } from '../support/wait.js';
import { succeeded, withJson } from '../support/yurtctl.js';

const DOTTED = 'us-west-1.192.168.0.87';
const GROUP = 'system:bootstrappers:kubeadm:default-node-token';

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'minikube', controlPlane: true }, DOTTED, 'n80']);
});
afterAll(() => fleet.stop());

const attempt = (line: string, env = {}) => runInProcess(line.split(' '), { KUBECONFIG: fleet.cp.kubeconfig, ...env });
const stdoutOf = async (line: string, env = {}) => succeeded(await attempt(line, env)).stdout;
const jsonOf = async (line: string) => withJson(succeeded(await attempt(`${line} -o json`))).json;

const IMAGES = ['yurthub', 'yurt-controller-manager', 'node-servant'].map(
  (name) => `--${name}-image=my/${name}:v1-amd64`,
);

// The command lines that OpenYurt's own documents and scripts show.
test.each([
  ['convert --provider minikube', ['n80', DOTTED], []],
  [`convert --provider ack --cloud-nodes ${DOTTED}`, ['n80'], []],
  ['convert --deploy-yurttunnel --cloud-nodes minikube --provider minikube', ['n80', DOTTED], ['yurt-tunnel-agent']],
  [`convert --provider kubeadm --cloud-nodes minikube ${IMAGES.join(' ')}`, ['n80', DOTTED], []],
])('%s plans what it did', async (line, edgeNodes, daemonSets) => {
  const { nodes, objects, warnings } = await jsonOf(`${line} --dry-run`);
  const names = (items: Record<string, string>[], key: string, value: string) =>
    items.filter((item) => item[key] === value).map(({ name }) => name);
  expect([names(nodes, 'role', 'edge'), names(objects, 'kind', 'DaemonSet')]).toEqual([edgeNodes, daemonSets]);
  expect(warnings).toContainEqual(expect.stringContaining('--provider has no effect'));
});

test('an old script converts, adds a node, marks, looks and reverts', async () => {
  const lists = (cloud: string, edge: string, other: string) =>
    `openyurt cluster nodes list [minikube n80 ${DOTTED}]\nopenyurt cloud nodes list [${cloud}]\n` +
    `openyurt edge nodes list [${edge}]\nother nodes list [${other}]\n`;
  expect(await stdoutOf('cluster-info')).toBe(lists('', '', `minikube n80 ${DOTTED}`));

  const { stderr } = succeeded(await attempt(`-v4 convert --provider ack --cloud-nodes ${DOTTED} ${IMAGES.join(' ')}`));
  expect(stderr.match(/^warning: --provider /gm)).toHaveLength(1);
  expect(fleet.sim.servantRuns.map(({ pod }) => pod.spec.containers[0].image)).toEqual(['my/yurthub:v1-amd64']);
  expect(await stdoutOf('cluster-info')).toBe(lists(`minikube ${DOTTED}`, 'n80', ''));

  await stdoutOf(`convert edgenode --edge-nodes ${DOTTED} --join-token abcdef.0123456789abcdef`);
  await stdoutOf(`markautonomous -a n80,${DOTTED}`);
  await stdoutOf('revert edgenode', { NODE_NAME: 'n80' });
  expect(await jsonOf('cluster-info')).toMatchObject({ ok: true, cloud: ['minikube'], edge: [DOTTED], other: ['n80'] });

  await stdoutOf('revert --yurtctl-servant-image openyurt/yurtctl-servant:latest');
  expect(await stdoutOf('cluster-info')).toBe(lists('', '', `minikube n80 ${DOTTED}`));
});

async function kubeadm(...args: string[]): Promise<string> {
  return mustRun(join((await kubernetesBinaries()).dir, 'kubeadm'), [...args, `--kubeconfig=${fleet.cp.kubeconfig}`]);
}

test("a token has kubeadm's defaults, is listed by kubeadm, authenticates, and is printed only once", async () => {
  const token = (await stdoutOf('token create')).trimEnd();
  const [id, secret] = token.split('.') as [string, string];
  expect(await kubeadm('token', 'list')).toMatch(
    new RegExp(`^${token} +2[34]h .* authentication,signing .* ${GROUP}$`, 'm'),
  );

  const ca = readFileSync(join(fleet.cp.dir, 'ca.crt'), 'utf8');
  const asToken = connect({ server: fleet.cp.server, ca, token: () => token });
  // Of all that have no other right, only the group of kubeadm's tokens may read these.
  await waitFor('the token to work', () =>
    asToken.get(`/apis/certificates.k8s.io/${IS_OLD_LINE ? 'v1beta1' : 'v1'}/certificatesigningrequests`),
  );
  asToken.close();

  const later = [
    await attempt('token list -v9'),
    await attempt('token list -ojson'),
    await attempt(`token delete ${token} -v9`),
  ];
  expect(later[0]?.stdout).toMatch(
    new RegExp(`^${id} +2[34]h\\S* +\\S+Z +authentication,signing +${GROUP} +<none>$`, 'm'),
  );
  expect(JSON.stringify(later.map(succeeded))).not.toContain(secret);
  expect(await kubeadm('token', 'list')).not.toContain(id);
});

test('kubeadm reads what the flags set, and a rerun or a wrong ID changes nothing', async () => {
  const flags =
    '--ttl=0 --usages=authentication --groups=system:bootstrappers:a,system:bootstrappers:b --description=shop';
  const create = `token create 012345.0123456789abcdef ${flags}`;
  expect(await stdoutOf(create)).toBe('012345.0123456789abcdef\n');
  const stored = await fleet.api.get(`${SYSTEM}/secrets/bootstrap-token-012345`);
  await stdoutOf(create);
  expect(await attempt('token create 012345.aaaaaaaaaaaaaaaa')).toMatchObject({ code: 2, stdout: '' });
  expect(await attempt('token delete 012345 zzzzzz')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no token zzzzzz'),
  });
  expect(await fleet.api.get(`${SYSTEM}/secrets/bootstrap-token-012345`)).toEqual(stored);

  const groups = ['system:bootstrappers:a', 'system:bootstrappers:b'];
  expect((await jsonOf('token list')).tokens).toEqual([
    { id: '012345', expires: null, usages: ['authentication'], groups, description: 'shop' },
  ]);
  expect(await kubeadm('token', 'list')).toMatch(
    new RegExp(`^012345\\S+ +<forever> +<never> +authentication +shop +${groups}$`, 'm'),
  );
  await kubeadm('token', 'delete', '012345');
  expect((await jsonOf('token list')).tokens).toEqual([]);
});
