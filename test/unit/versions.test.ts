import { expect, test } from '@jest/globals';
import { versionCheck } from '../../src/engine/access.js';
import { foreignManagerFaults } from '../../src/components/manager/foreign.js';
import { formatDuration, parseDuration } from '../../src/duration.js';
import { parseServerVersion } from '../../src/kube/version.js';
import { V1_7_0 } from '../../src/releases/v1.7.0.js';

test.each([
  [{ major: '1', minor: '28+', gitVersion: 'v1.28.9-gke.100' }, 28],
  [{ major: '', minor: '', gitVersion: 'v1.31.2-eks-1a2b' }, 31],
  [{ major: '1', minor: '9' }, 9],
])('the server version %j is understood', (info, minor) => {
  expect(parseServerVersion(info).minor).toBe(minor);
});

test('a server that is not Kubernetes 1.x is refused', () => {
  expect(() => parseServerVersion({})).toThrow('not Kubernetes 1.x');
});

test.each([
  [21, 'error'],
  [22, undefined],
  [34, undefined],
  [35, 'warning'],
])('for OpenYurt v1.7.0, Kubernetes 1.%i gives %s', async (minor, severity) => {
  const finding = await versionCheck.test({ version: { minor, text: `v1.${minor}` }, release: V1_7_0 } as never);
  expect(finding?.severity).toBe(severity);
});

test.each([
  [[], 2],
  [['--controllers=-nodelifecycle,-yurtnodeconversion,*', '--disable-independent-webhooks=node'], 0],
  [['--controllers', '*,-yurt-node-conversion-controller', '--disable-independent-webhooks=*'], 0],
  [['--controllers=nodepool', '--disable-independent-webhooks=pod,node'], 2],
])('a manager with the arguments %j has %i faults', (args, faults) => {
  expect(foreignManagerFaults({ namespace: 'kube-system', args }, { confineNodes: false })).toHaveLength(faults);
});

test("a manager needs no approver beside yurtctl's", () => {
  const args = ['--controllers=podbinding', '--disable-independent-webhooks=node'];
  const faults = (confineNodes: boolean) => foreignManagerFaults({ namespace: 'kube-system', args }, { confineNodes });
  expect([faults(false), faults(true)]).toEqual([["does not approve the hubs' certificates"], []]);
});

test("durations are Go's", () => {
  expect(['90s', '1h30m', '1.5m', '250ms', '0'].map(parseDuration)).toEqual([90_000, 5_400_000, 90_000, 250, 0]);
  expect(['', '5', '3d', '-1s', '1h 30m', 'm', '9999999h'].map(parseDuration)).toEqual(Array(7).fill(undefined));
  expect([0, 61_000, 3_600_000].map(formatDuration)).toEqual(['0s', '1m1s', '1h']);
});
