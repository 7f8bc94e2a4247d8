import { describe, expect, test } from '@jest/globals';
import { restartsAfterRevert } from '../../src/engine/nodes/restarts.js';
import { migrateInventory } from '../../src/migrations.js';
import { servantScripts } from '../../src/package.js';
import { digestOfPrograms } from '../../src/releases/host-programs.js';
import { NEWEST_RELEASE } from '../../src/releases/index.js';
import type { Json } from '../support/control-plane/index.js';
import { readStoredCluster } from '../support/stored-cluster.js';

const OFFLINE = ['keepPodIps', 'localDns', 'offlineStart'];
const SECURITY = ['confineNodes', 'hubNamespace', 'privateHub'];
const ALL_OFF = {
  ...{ localDns: false, keepPodIps: false, offlineStart: false },
  ...{ confineNodes: false, privateHub: false, hubNamespace: 'kube-system', readinessKeeper: true },
};
const APPROVER = { kind: 'Deployment', name: 'yurtctl-approver' };
const PUBLIC_CONFIG = { kind: 'ConfigMap', namespace: 'kube-public', name: 'yurt-hub-cfg' };

describe('which settings of a format 1 inventory nobody chose, or may not have (?)', () => {
  const unchosenIn = async (
    release: string,
    { templatesOf = release, settings = {}, more = [], without = '' }: Json,
  ) => {
    const { objects } = await readStoredCluster(`converted-by-${release}`);
    const { data } = objects.find(({ metadata }) => metadata.name === 'yurtctl-inventory');
    const stored = JSON.parse(data['inventory.json']);
    const migrated: Json = migrateInventory({
      ...{ ...stored, templatesOf, settings: { ...stored.settings, ...settings } },
      objects: [...stored.objects.filter(({ name }: Json) => name !== without), ...more],
    });
    return [...migrated.unchosen, ...migrated.undecided.map((key: string) => `${key}?`)].sort();
  };

  test.each<[string, string, Json, string[]]>([
    ['those that it lacks', '0.1.0', {}, [...OFFLINE, ...SECURITY]],
    ['those that a later plain convert wrote as off', '0.1.0', { settings: ALL_OFF }, [...OFFLINE, ...SECURITY]],
    [
      'those that a later convert wrote as off when it was given another setting',
      '0.1.0',
      { templatesOf: '0.5.1', settings: ALL_OFF },
      [...OFFLINE, ...SECURITY],
    ],
    [
      'no site feature, once one was asked for',
      '0.1.0',
      { templatesOf: '0.5.1', settings: { ...ALL_OFF, keepPodIps: true } },
      SECURITY,
    ],
    [
      'the rest, in a fleet that is partly closed',
      '0.1.0',
      { templatesOf: '0.5.1', settings: { ...ALL_OFF, keepPodIps: true, confineNodes: true }, more: [APPROVER] },
      ['hubNamespace?', 'privateHub?'],
    ],
    [
      'only one that leaves no trace, in a fleet that was closed and opened again',
      '0.1.0',
      { templatesOf: '0.5.1', settings: { ...ALL_OFF, keepPodIps: true }, more: [APPROVER, PUBLIC_CONFIG] },
      ['privateHub?'],
    ],
    [
      "all of them in a fleet with someone else's manager too",
      '0.1.0',
      { templatesOf: '0.5.1', settings: ALL_OFF, without: 'yurt-manager' },
      [...OFFLINE, ...SECURITY],
    ],
    [
      "an opening, where someone else's manager hides how the fleet began",
      '0.5.1',
      { without: 'yurt-manager' },
      ['privateHub?'],
    ],
    ['none that a first conversion turned off', '0.5.1', { settings: ALL_OFF }, []],
    [
      "the hubs' namespace, where someone else's ConfigMap decided it",
      '0.5.1',
      { settings: { hubNamespace: 'kube-system' }, without: 'yurt-hub-cfg' },
      ['hubNamespace'],
    ],
  ])('%s', async (_, release, edits, unchosen) => {
    expect(await unchosenIn(release, edits)).toEqual(unchosen.toSorted());
  });
});

test.each([
  ['guard.sh', 'TICK_SECONDS=3', true],
  ['agent.mjs', 'true', true],
  ['action-convert.sh', 'true', true],
  ['guard.sh', '\n  # A comment.', false],
  ['action-check.sh', 'true', false],
  ['drill.sh', 'true', false],
  ['drill.mjs', 'true', false],
])('a line in %s, %j, sends a servant to every host: %s', (name, line, differs) => {
  const scripts = servantScripts();
  const [before, after] = [scripts, { ...scripts, [name]: `${scripts[name]}${line}\n` }];
  expect(digestOfPrograms(after, NEWEST_RELEASE) !== digestOfPrograms(before, NEWEST_RELEASE)).toBe(differs);
});

describe('revert restarts', () => {
  const pod = (name: string, at: number, more = {}): Json => ({
    ...{ name, owner: 'DaemonSet', mountsToken: true, started: { first: at, last: at }, ...more },
  });
  const PODS = [
    pod('before', 5),
    pod('early', 15),
    pod('late', 25),
    pod('coredns', 25, { system: true }),
    pod('exporter', 25, { hostNetwork: true }),
    pod('kube-proxy', 25, { system: true, hostNetwork: true }),
  ];
  const PRIVATE = { features: { privateHub: 'on' } };
  const BEHIND_HUB = ['early', 'late', 'coredns', 'exporter', 'kube-proxy'];

  test.each<[string, Json, string[]]>([
    ['every pod that started behind an open hub', {}, BEHIND_HUB],
    ['those too where the host could not make its hub private', { features: { privateHub: 'no nft' } }, BEHIND_HUB],
    ['those too where a run that opened the hub did not end', { ...PRIVATE, isOpening: true }, BEHIND_HUB],
    ["behind a private hub, only system pods on the host's network", PRIVATE, ['kube-proxy']],
    ['also a pod from before the hub was closed', { ...PRIVATE, privateSince: 20 }, ['early', 'kube-proxy']],
  ])('%s', (_, record, names) => {
    expect(restartsAfterRevert(PODS, { since: 10, ...record }).evict.map(({ name }) => name)).toEqual(names);
  });
});
