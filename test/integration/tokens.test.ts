import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { untilDenied } from '../support/control-plane/caches.js';
import type { Json } from '../support/control-plane/index.js';
import { Fleet, SYSTEM } from '../support/fleet.js';

const GROUP = 'system:bootstrappers:kubeadm:default-node-token';

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a', 'b']);
});
afterEach(() => fleet.reset());
afterAll(() => fleet.stop());

const mountedSecret = (pod: Json) => pod.spec.volumes.find(({ secret }: Json) => secret)?.secret.secretName;
const tokenNames = async () =>
  (await fleet.api.get(`${SYSTEM}/secrets?fieldSelector=type=bootstrap.kubernetes.io/token`)).items.map(
    ({ metadata }: Json) => metadata.name,
  );
const inMinutes = (minutes: number) => new Date(Date.now() + minutes * 60_000).toISOString();

function addToken(id: string, fields: Json): Promise<Json> {
  const usable = { 'usage-bootstrap-authentication': 'true', 'auth-extra-groups': GROUP };
  const stringData = { 'token-id': id, 'token-secret': '0123456789abcdef', ...usable, ...fields };
  return fleet.api.post(`${SYSTEM}/secrets`, {
    metadata: { name: `bootstrap-token-${id}` },
    type: 'bootstrap.kubernetes.io/token',
    stringData,
  });
}

test('unfit tokens are passed over for one that expires, shows nowhere and is deleted afterwards', async () => {
  await addToken('short0', { expiration: inMinutes(6) });
  await addToken('usage0', { 'usage-bootstrap-authentication': 'false' });
  await addToken('group0', { 'auth-extra-groups': 'system:bootstrappers:others' });
  const before = await tokenNames();
  const used: Json[] = [];
  fleet.sim.onServant(
    async ({ pod }) => void used.push(await fleet.api.get(`${SYSTEM}/secrets/${mountedSecret(pod)}`)),
  );

  const { stdout, stderr } = await fleet.run(
    'convert',
    '--bootstrap-mode=token',
    '--no-confine-nodes',
    '--canary=0',
    '-v',
    '9',
  );
  expect(used).toEqual([used[0], used[0]]);
  expect(before).not.toContain(used[0].metadata.name);
  expect(Date.parse(atob(used[0].data.expiration))).toBeLessThan(Date.parse(inMinutes(120)));
  expect(JSON.stringify([stdout, stderr, fleet.sim.servantRuns])).not.toContain(atob(used[0].data['token-secret']));
  expect(await tokenNames()).toEqual(before);
});

test('the token is deleted though the last servant fails, before its Job is marked as failed', async () => {
  const before = await tokenNames();
  const fails = { exitCode: 42, message: 'outcome=failed\nreason=PortInUse\nhostUnchanged=yes\nmessage=taken' };
  fleet.sim.onServant(({ node }) => (node === 'b' ? fails : undefined));
  const { states } = await fleet.attempt(
    'convert',
    '--bootstrap-mode=token',
    '--no-confine-nodes',
    '--canary=0',
    '--concurrency=1',
  );
  expect([states.b, await tokenNames()]).toEqual(['failed', before]);
});

test('a fit token is reused and kept, and in auto mode only a node that asks for it gets it', async () => {
  await addToken('fit000', { expiration: inMinutes(600) });
  const asks = { exitCode: 42, message: 'outcome=failed\nreason=TokenNeeded\nhostUnchanged=yes\nmessage=needs one' };
  fleet.sim.onServant(({ node, pod }) => (node === 'b' && !mountedSecret(pod) ? asks : undefined));

  await fleet.run('convert', '--bootstrap-mode=auto', '--no-confine-nodes');
  expect(fleet.sim.servantRuns.map(({ node, pod }) => [node, mountedSecret(pod)])).toEqual([
    ['a', undefined],
    ['b', undefined],
    ['b', 'bootstrap-token-fit000'],
  ]);
  expect(await tokenNames()).toContain('bootstrap-token-fit000');
});

test('token mode is refused where tokens may not request certificates', async () => {
  await fleet.cp.kubectl('delete', 'clusterrolebinding', 'kubeadm:kubelet-bootstrap');
  await untilDenied(fleet.api, {
    groups: ['system:bootstrappers:kubeadm:default-node-token'],
    resourceAttributes: { verb: 'create', group: 'certificates.k8s.io', resource: 'certificatesigningrequests' },
  });
  const { code, json } = await fleet.attempt('convert', '--bootstrap-mode=token', '--no-confine-nodes');
  expect([code, json.error.hint]).toEqual([2, expect.stringContaining('system:node-bootstrapper')]);
});
