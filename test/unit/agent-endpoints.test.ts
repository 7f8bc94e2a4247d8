import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { slimSlice } from '../../src/agent/endpoints/live-slices.js';
import { OwnPods } from '../../src/agent/endpoints/own-pods.js';
import { parseSelector } from '../../src/agent/endpoints/selector.js';
import { siteOnlyRules } from '../../src/agent/endpoints/site-only-rules.js';
import { dependsOnUplink, slicesAtSite } from '../../src/agent/endpoints/table.js';
import { Uplink } from '../../src/agent/endpoints/uplink.js';
import type { Json } from '../support/control-plane/index.js';
import { scratchFolders } from '../support/scratch.js';
import { waitFor } from '../support/wait.js';

const folder = scratchFolders();
const ADDRESS: Json = { self: '10.244.1.5', peer: '10.244.2.5', far: '10.244.3.5' };
const endpoint = (node: string, more: Json = {}): Json => ({
  ...{ addresses: [ADDRESS[node]], nodeName: node, conditions: { ready: true } },
  ...{ targetRef: { kind: 'Pod', uid: `on-${node}` }, ...more },
});
const slice = (endpoints: Json[], more: Json = {}): Json => ({
  ...{ metadata: { name: 'a', namespace: 'shop', labels: { 'kubernetes.io/service-name': 'a' } } },
  ...{ addressType: 'IPv4', ports: [{ name: 'http', port: 80 }], endpoints, ...more },
});
const says = (node: string, isReady = true, addresses = [ADDRESS[node]]) => ({
  pods: { [`on-${node}`]: { isReady, addresses } },
  isComplete: false,
});
const site = ({ nodes = {}, ...more }: Json = {}): Json => ({
  ...{ nodeName: 'self', podRanges: ['10.244.1.0/24'], members: new Set(['self', 'peer']), isUplinkUp: true },
  nodes: new Map(Object.entries({ self: says('self'), peer: says('peer'), ...nodes })),
  ...more,
});
const service = (more: Json = {}): Json => ({ reach: 'cluster', isHeadless: false, publishesNotReady: false, ...more });
const ready = (slices: Json[], rules: Json, view: Json): string[] =>
  slicesAtSite(slices, service(rules), site(view)).flatMap(({ endpoints }) =>
    endpoints!.flatMap(({ addresses, conditions }) => (conditions?.ready ? addresses : [])),
  );

describe('a client is told', () => {
  const ALL = ['self', 'peer', 'far'].map((node) => endpoint(node));
  const DROPPED = { conditions: { ready: false } };
  const DARK = { isUplinkUp: false };

  test.each<[string, Json[], Json, Json, string[]]>([
    ['every ready endpoint, while all is well', ALL, {}, {}, ['self', 'peer', 'far']],
    [
      "what the site's kubelets say, over the API server",
      ['self', 'peer', 'far'].map((node) => endpoint(node, DROPPED)),
      {},
      {},
      ['self', 'peer'],
    ],
    ['nothing of a pod that fails its probe', ALL, {}, { nodes: { peer: says('peer', false) } }, ['self', 'far']],
    ['nothing of a dead host', ALL, {}, { nodes: { peer: 'dead' } }, ['self', 'far']],
    [
      "the API server's word on a peer whose agent is silent",
      ALL,
      {},
      { nodes: { peer: 'silent' } },
      ['self', 'peer', 'far'],
    ],
    [
      'the same on a pod that its kubelet has not reported',
      ALL,
      {},
      { nodes: { peer: { pods: {}, isComplete: false } } },
      ['self', 'peer', 'far'],
    ],
    [
      'nothing of such a pod after a boot',
      ALL,
      {},
      { nodes: { peer: { pods: {}, isComplete: true } } },
      ['self', 'far'],
    ],
    ['nothing of a pod that is being deleted', [endpoint('self', { conditions: { terminating: true } })], {}, {}, []],
    [
      'every endpoint that the Service publishes',
      ALL,
      { publishesNotReady: true },
      { nodes: { self: says('self', false), peer: 'dead' } },
      ['self', 'peer', 'far'],
    ],
    [
      'what is cached, where all that the dark site publishes is dead',
      [endpoint('peer'), endpoint('far')],
      { publishesNotReady: true },
      { ...DARK, nodes: { peer: 'dead' } },
      ['peer', 'far'],
    ],
    ['only of the site in the dark', ALL, {}, DARK, ['self', 'peer']],
    [
      'what is cached, where the dark site cannot serve',
      ALL,
      {},
      { ...DARK, nodes: { self: says('self', false), peer: 'dead' } },
      ['far'],
    ],
    [
      "a StatefulSet member's own name in the dark",
      [endpoint('self'), endpoint('far', { hostname: 'db-1' })],
      { isHeadless: true },
      DARK,
      ['self', 'far'],
    ],
    ['only of the pool, for a site-only Service', ALL, { reach: 'pool' }, {}, ['self', 'peer']],
    ['nothing, where such a Service has nothing at the site', [endpoint('far')], { reach: 'pool' }, {}, []],
    [
      'nothing of an endpoint that names no node, for it',
      [endpoint('far', { nodeName: undefined })],
      { reach: 'pool' },
      {},
      [],
    ],
    ['only of this node, while its pool is unknown', ALL, { reach: 'pool' }, { members: new Set() }, ['self']],
    ['only of this node, for a node-only Service', ALL, { reach: 'node' }, {}, ['self']],
    [
      "nothing by a peer's word on another node's pod",
      [endpoint('far', DROPPED)],
      {},
      { nodes: { peer: says('far') } },
      [],
    ],
    [
      "nothing of a peer's pod at an address outside its node's range",
      ALL,
      {},
      { nodes: { peer: says('peer', true, ['10.244.3.9']) } },
      ['self', 'far'],
    ],
  ])('%s', (_, endpoints, rules, view, nodes) => {
    expect(ready([slice(endpoints)], rules, view)).toEqual(nodes.map((node) => ADDRESS[node]));
  });

  test("a pod's new address, in each family", () => {
    const slices = [
      slice([endpoint('peer')]),
      slice([endpoint('peer', { addresses: ['fd00:2::5'] })], { addressType: 'IPv6' }),
    ];
    const addresses = ['10.244.2.9', 'fd00:2::9'];
    expect(ready(slices, {}, { nodes: { peer: says('peer', true, addresses) } })).toEqual(addresses);
  });

  test.each([
    ['family', { addressType: 'IPv6' }, 'fd00:3::5'],
    ['port', { ports: [{ name: 'admin', port: 81 }] }, ADDRESS.far],
  ])('in the dark, what is cached for a %s that the site does not serve', (_, other, address) => {
    const slices = [slice([endpoint('self')]), slice([endpoint('far', { addresses: [address] })], other)];
    expect(ready(slices, {}, DARK)).toEqual([ADDRESS.self, address]);
  });

  test('nothing from elsewhere of a site-only Service, whatever the endpoints and the site are like', () => {
    const maybe = (...values: Json[]) => fc.constantFrom(undefined, ...values);
    const odd = fc.record({
      addresses: fc.constantFrom([], ['10.244.2.5'], ['fd00::1'], ['db.example']),
      nodeName: maybe('self', 'peer', 'far', ''),
      conditions: maybe({}, { ready: true }),
      targetRef: maybe({}, { kind: 'Pod', uid: 'on-peer' }, { kind: 'Pod', uid: 'constructor' }),
    });
    const view = fc.record({
      isUplinkUp: fc.boolean(),
      nodes: fc.record({ peer: fc.constantFrom<Json>('dead', 'silent', says('peer')) }),
    });
    const holds = (endpoints: Json[], state: Json) =>
      slicesAtSite([slice(endpoints), slice(null as never)], service({ reach: 'pool' }), site(state)).every((told) =>
        told.endpoints!.every(({ nodeName }) => nodeName === 'self' || nodeName === 'peer'),
      );
    fc.assert(fc.property(fc.array(odd), view, holds), { seed: 28 });
  });

  test('the uplink is probed only for a Service that is both at the site and elsewhere', () => {
    const cases: [Json[], Json][] = [
      [ALL, {}],
      [ALL, { reach: 'pool' }],
      [[endpoint('far')], {}],
      [[endpoint('peer')], {}],
    ];
    expect(cases.map(([endpoints, rules]) => dependsOnUplink([slice(endpoints)], service(rules), site()))).toEqual([
      true,
      false,
      false,
      false,
    ]);
  });
});

describe("a kubelet's report", () => {
  const cached = (isReady: boolean) =>
    JSON.stringify({
      metadata: { uid: 'u' },
      status: { conditions: [{ type: 'Ready', status: isReady ? 'True' : 'False' }], podIPs: [{ ip: '10.0.0.1' }] },
    });
  const patch = (status: Json) => JSON.stringify({ metadata: { uid: 'u' }, status });
  const report = (pods: OwnPods, read: string, status: Json) => {
    pods.noteRead('a/b', read);
    pods.notePatch('a/b', patch(status));
    return pods.report().pods.u;
  };
  const FAILED = { conditions: [{ type: 'Ready', status: 'False' }] };

  test('is a difference from the cached pod, and not from its last report', () => {
    const pods = new OwnPods(folder(), false, () => {});
    expect(report(pods, cached(true), FAILED).isReady).toBe(false);
    expect(report(pods, cached(true), { conditions: [{ type: 'Ready', lastTransitionTime: 'later' }] }).isReady).toBe(
      true,
    );
  });

  test.each<[Json, string[]]>([
    [{}, ['10.0.0.1']],
    [{ podIPs: null }, []],
    [
      {
        '$setElementOrder/podIPs': [{ ip: '10.0.0.2' }],
        podIPs: [{ ip: '10.0.0.2' }, { ip: '10.0.0.1', $patch: 'delete' }],
      },
      ['10.0.0.2'],
    ],
    [
      { '$setElementOrder/podIPs': [{ ip: '10.0.0.1' }, { ip: 'fd00::1' }], podIPs: [{ ip: 'fd00::1' }] },
      ['10.0.0.1', 'fd00::1'],
    ],
  ])('%j leaves the addresses %j', (status, addresses) => {
    expect(report(new OwnPods(folder(), false, () => {}), cached(true), status).addresses).toEqual(addresses);
  });

  test("outlasts a restart of the agent, and is not undone by the node controller's word", () => {
    const memory = folder();
    report(new OwnPods(memory, true, () => {}), cached(true), {});
    const next = new OwnPods(memory, false, () => {});
    next.noteRead('a/b', cached(false));
    expect(next.report()).toEqual({ pods: { u: { isReady: true, addresses: ['10.0.0.1'] } }, isComplete: true });
  });

  test('that a running pod is not ready waits while a restarted kubelet probes it, but not after a boot', async () => {
    const [passing, failing, booted] = [false, false, true].map((isBoot) => new OwnPods(folder(), isBoot, () => {}));
    for (const pods of [passing, failing, booted]) pods.noteKubeletStart(1);
    expect([passing, failing, booted].map((pods) => report(pods, cached(true), FAILED).isReady)).toEqual([
      true,
      true,
      false,
    ]);
    report(passing, cached(true), {});
    await waitFor('the held report', () => !failing.report().pods.u.isReady);
    expect(passing.report().pods.u.isReady).toBe(true);
  });

  test('that is missed is made good by its next read, which no patch follows', async () => {
    const pods = new OwnPods(folder(), false, () => {}, 1);
    report(pods, cached(true), FAILED);
    pods.noteRead('a/b', cached(true));
    await waitFor('the read to count', () => pods.report().pods.u.isReady);
  });

  test('goes with the pod', () => {
    const pods = new OwnPods(folder(), false, () => {});
    report(pods, cached(true), {});
    pods.forgetDeparted(folder({ 'pods/u/etc-hosts': '' }), () => false);
    // One that was evicted offline has no folder.
    pods.forgetDeparted(folder(), () => true);
    expect(Object.keys(pods.report().pods)).toEqual(['u']);
    pods.forgetDeparted(folder(), () => false);
    expect(pods.report().pods).toEqual({});
  });
});

test('the uplink is down at one failure, up only after three successes, and stays so through a restart', async () => {
  const [answers, states, memoryFolder] = [[false, true, true, false, true, true, true], [] as boolean[], folder()];
  const probe = async () => {
    states.push(uplink.isUp);
    if (answers.length === 0) uplink.setNeeded(false);
    return answers.shift() ?? false;
  };
  const make = () =>
    new Uplink(
      { memoryFolder, isBoot: false },
      probe,
      () => {},
      () => {},
      1,
    );
  const uplink = make();
  uplink.setNeeded(true);
  await waitFor('the last probe', () => states.length === 8 && !uplink.isUp);
  expect([states, make().isUp]).toEqual([[true, false, false, false, false, false, false, true], false]);
});

describe('the fence', () => {
  const RANGES = { pods: ['10.244.0.0/16'], cloud: ['10.244.0.0/24'], peers: new Map([['peer', ['10.244.2.0/24']]]) };
  const named = (name: string, endpoints: Json[]) =>
    slimSlice(
      slice(endpoints, { metadata: { name, namespace: 'shop', labels: { 'kubernetes.io/service-name': name } } }),
    );
  const fence = (slices: Json[], ranges: Json = {}) => {
    const live = {
      slicesOn: () => slices,
      rulesOf: (key: string) => service({ reach: key === 'shop/db' ? 'pool' : 'cluster' }),
    };
    return siteOnlyRules(live, site(), { ...RANGES, ...ranges })['inet yurtctl-fence'];
  };
  const allowedBy = (rules = '') => [...rules.matchAll(/saddr (\S+) return/g)].map(([, range]) => range);

  test("guards this node's site-only sockets from all pods but the site's and the cloud's", () => {
    const rules = fence([named('db', [endpoint('self'), endpoint('far')])]);
    expect(allowedBy(rules)).toEqual(['10.244.1.0/24', '10.244.2.0/24', '10.244.0.0/24']);
    expect([...new Set(rules!.match(/daddr .* dport \d+/g))]).toEqual(['daddr 10.244.1.5 tcp dport 80']);
  });

  test("takes a member's range from its endpoints, where it is no peer", () => {
    expect(allowedBy(fence([named('db', [endpoint('self'), endpoint('peer')])], { peers: new Map() }))).toContain(
      '10.244.2.5/24',
    );
  });

  test.each<[string, Json[], Json]>([
    [
      'for a socket that another Service offers to all',
      [named('db', [endpoint('self')]), named('all', [endpoint('self')])],
      {},
    ],
    ["while a member's range is unknown", [named('db', [endpoint('self')])], { peers: new Map() }],
    ["where a pod lies outside its Node's range", [named('db', [endpoint('self', { addresses: ['10.244.9.9'] })])], {}],
    ["where the cluster's range is unknown", [named('db', [endpoint('self')])], { pods: [] }],
  ])('is left out %s', (_, slices, ranges) => {
    expect(fence(slices, ranges)).toBeUndefined();
  });
});

test.each<[string, boolean | undefined]>([
  ['', true],
  ['!a.io/headless,!b', true],
  ['app,!tier', false],
  ['app=shop,tier==', true],
  ['app!=shop', false],
  ['other!=x', true],
  ['app in (a, shop),tier notin (x,y)', true],
  ['constructor', false],
  ['app > 1', undefined],
])('the label selector %j gives %s', (text, wanted) => {
  expect(parseSelector(text)?.({ app: 'shop', tier: '' })).toBe(wanted);
});
