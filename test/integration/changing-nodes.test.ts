import { expect, test } from '@jest/globals';
import { complaintsIn, runRemedy } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { PATIENT, useFaultRig } from '../support/fault-proxy/rig.js';
import { EDGE, RECORD } from '../support/fleet.js';
import { RELEASE } from '../support/release-line.js';

const rig = useFaultRig([{ name: 'cp', controlPlane: true }, 'a', 'b']);

const isMarked = async (name: string) => {
  const { labels, annotations } = await rig.fleet.metadataOf(name);
  return EDGE in labels || RECORD in annotations;
};
const setMachine = (name: string, nodeInfo: Json) =>
  rig.fleet.api.patch(`/api/v1/nodes/${name}/status`, { status: { nodeInfo } });

async function registerAgain(name: string): Promise<void> {
  await rig.fleet.sim.removeNode(name);
  await rig.fleet.sim.addNode({ name });
}

/** Does something in the instant before yurtctl's first write to the node. */
function beforeFirstWriteTo(name: string, act: () => Promise<void>): void {
  let acting: Promise<void> | undefined;
  rig.proxy.rule = ({ isWrite, path }) =>
    isWrite && path === `/api/v1/nodes/${name}` ? (acting ??= act()) : undefined;
}

test.each([
  { command: 'convert', flags: ['--autonomy-duration=off'] },
  { command: 'convert', flags: ['--hub-arg=--v=4'] },
  { command: 'markautonomous', flags: ['--autonomy-duration=off'] },
  { command: 'revert', flags: ['--edge-nodes=a,b'] },
])(
  "$command $flags gives a Node that has registered again nothing of the old one's, and goes on",
  async ({ command, flags }) => {
    await rig.fleet.run('convert', '--canary=0', '--hub-arg=', '--autonomy-duration=forever');
    rig.fleet.takeServantNodes();
    beforeFirstWriteTo('a', () => registerAgain('a'));
    const result = await rig.launch(command, ...flags).result();

    expect([result.code, result.node('a')]).toMatchObject([1, { state: 'skipped', reason: 'NodeDeleted' }]);
    expect(result.states.b).toBe(command === 'revert' ? 'reverted' : 'converted');
    expect(await isMarked('a')).toBe(false);
    expect(rig.fleet.takeServantNodes()).not.toContain('a');
  },
);

test('a cloud node that is deleted in mid-run keeps no other node from being converted', async () => {
  await rig.addNodes('cloud');
  beforeFirstWriteTo('cloud', () => rig.fleet.sim.removeNode('cloud'));
  const result = await rig.launch('convert', '-c', 'cloud').result();
  expect(result.states).toMatchObject({ cloud: 'skipped', a: 'converted', b: 'converted' });
});

test('a canary whose Node is deleted in flight stops nobody, and another takes its place', async () => {
  await rig.addNodes('0-doomed');
  const servants = rig.holdServants(['0-doomed']);
  const run = rig.launch('convert', PATIENT, '--max-failures=0');
  await servants.running(run);
  await rig.fleet.sim.removeNode('0-doomed');

  const result = await run.result();
  expect(result.node('0-doomed')).toMatchObject({ state: 'failed', reason: 'NodeDeleted' });
  expect(result.states).toMatchObject({ a: 'converted', b: 'converted' });
  expect(result.stderr).toMatch(/a: converted[^]*b: started/);
  await rig.fleet.cp.kubectl('delete', 'pods', '-A', '--field-selector=spec.nodeName=0-doomed', '--force');
});

test.each(['machineID', 'systemUUID'])(
  'a node whose %s has changed is named by check, and converted again',
  async (id) => {
    const { fleet } = rig;
    await setMachine('a', { [id]: 'first' });
    await fleet.run('convert', '--canary=0');
    fleet.takeServantNodes();
    await setMachine('a', { [id]: 'second' });

    const checked = await fleet.attempt('check');
    expect(complaintsIn(checked).conversions).toMatch(/^failed: MachineChanged: .*: a \|/);
    await (id === 'machineID' ? fleet.run('convert') : runRemedy(checked, 'conversions'));
    expect(fleet.takeServantNodes()).toEqual(['a']);
    expect(complaintsIn(await fleet.attempt('check')).conversions).toBeUndefined();
  },
);

test('a record that names no machine gains one only from a servant', async () => {
  const { fleet } = rig;
  await fleet.run('convert', '--canary=0');
  await setMachine('b', { machineID: 'first' });
  expect((await fleet.writesDuring(() => fleet.run('convert', `--openyurt-version=${RELEASE}`))).writes).toEqual([]);
  fleet.takeServantNodes();
  await fleet.run('convert', '--canary=0', '--hub-arg=--v=5');
  expect(fleet.takeServantNodes()).toEqual(['a', 'b']);

  const stateOfB = async () => (await fleet.run('convert', '--dry-run')).states.b;
  expect(await stateOfB()).toBe('unchanged');
  await setMachine('b', { machineID: 'second' });
  expect(await stateOfB()).toBe('planned');
});

test("the wait for an agent ends when a converted node's Node registers again", async () => {
  const servants = rig.holdServants(['b']);
  const run = rig.launch('convert', '-t', PATIENT, '--wait-ready-timeout=1h');
  await servants.running(run);
  await registerAgain('a');
  servants.release();
  const result = await run.result();
  expect([result.node('a').reason, result.states.b]).toEqual(['NodeDeleted', 'converted']);
});
