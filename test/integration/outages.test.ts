import { afterAll, beforeAll, expect } from '@jest/globals';
import { outageLines } from '../../src/commands/outages/screen.js';
import type { Json } from '../support/control-plane/api.js';
import { RECORD } from '../support/fleet.js';
import { NODES, ScheduledFleet } from '../support/scheduled.js';
import { testOnNewLine as test } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { succeeded, yurtctl } from '../support/yurtctl.js';

const OUTAGES = 'yurtctl.openyurt.io/outages';
const NOW = Math.floor(Date.now() / 1000);

let site: ScheduledFleet;
let viewer: string;

/** From so many minutes ago to so many. */
const span = (kind: string, from: number, to?: number, name?: string) => ({
  kind,
  name,
  from: NOW - from * 60,
  to: to && NOW - to * 60,
});
const annotate = (node: string, text: string) =>
  site.fleet.api.patch(`/api/v1/nodes/${node}`, { metadata: { annotations: { [OUTAGES]: text } } });
const tell = (node: string, ...spans: Json[]) =>
  annotate(node, JSON.stringify({ format: 1, seesServices: true, peers: [], spans }));
const asViewer = async (line: string) => succeeded(await yurtctl([...line.split(' '), '--kubeconfig', viewer])).stdout;
const sitesOf = async (flags = '') => JSON.parse(await asViewer(`get outages -o json${flags}`)).sites;

beforeAll(async () => {
  site = await ScheduledFleet.start();
  await site.convertAll();
  for (const object of (await site.fleet.run('manifests', '--role=viewer')).json.items) await site.fleet.create(object);
  viewer = await site.fleet.cp.kubeconfigFor('on-call', ['yurtctl:viewers']);
  // The boxes were converted long before.
  for (const node of NODES) {
    const annotations = { [RECORD]: JSON.stringify({ ...(await site.recordOf(node)), since: 1 }) };
    await site.fleet.api.patch(`/api/v1/nodes/${node}`, { metadata: { annotations } });
  }
  await Promise.all([
    tell('a1', span('uplink', 600, 480), span('uplink', 3000, 2990)),
    tell('a2', span('uplink', 600, 480), span('uplink', 3000, 2990)),
    tell('b1', span('uplink', 120, 60), span('peer', 100, 80, 'b2'), span('service', 100, 79, 'shop/scales')),
    tell('b2', span('uplink', 120, 60), span('host', 100, 80), span('service', 80, 79, 'shop/scales')),
    // Only its own cable was out.
    tell('c1', span('uplink', 30, 20), span('peer', 30, 20, 'c2')),
    tell('c2', span('peer', 30, 20, 'c1')),
  ]);
});
afterAll(() => site.fleet.stop());

test("the viewer sees each site's outages, the worst first, as JSON, text and metrics", async () => {
  const [b, a, c] = await sitesOf();
  expect([b, a, c]).toMatchObject([
    { site: 'b', totals: { outages: 1, offlineSeconds: 3600, downSeconds: 1260 } },
    { site: 'a', totals: { outages: 2, offlineSeconds: 7800, downSeconds: 0 } },
    { site: 'c', outages: [{ keptServing: true, offlineSeconds: 0, powerlessSeconds: 0 }] },
  ]);
  expect(b.outages[0]).toMatchObject({
    keptServing: false,
    boxes: [{ node: 'b2', hasBooted: true }],
    services: [{ name: 'shop/scales' }],
  });
  expect(await sitesOf(' --since=1d --edge-nodes=a2')).toMatchObject([{ site: 'a', totals: { outages: 1 } }]);
  expect((await sitesOf(' --since=9h --in-pool=a'))[0].totals.offlineSeconds).toBeLessThanOrEqual(3600);
  expect(await asViewer('get outages --since=12h')).toMatch(
    /^b {2}─+▒*█+▒*─+ [^]*b2 off for 20m\n +Down: shop\/scales for 21m\.[^]*^a {2}─+▒+─+ [^]*It kept serving/m,
  );
  expect(await asViewer('status -o prometheus')).toMatch(
    /site_offline_seconds\{.*site="a"\} 7200\n[^]*site_down_seconds\{.*site="b"\} 1260\n/,
  );
});

test('a site whose other box has had no outage was not offline', async () => {
  await annotate('c2', '');
  await tell('c1', span('uplink', 30, 20));
  expect((await sitesOf(' --in-pool=c'))[0].outages).toMatchObject([{ offlineSeconds: 0, boxes: [{ node: 'c1' }] }]);
});

test("a node's word cannot reach the terminal, or another site's history", async () => {
  const before = await sitesOf(' --in-pool=a,b');
  for (const spoil of [
    () => tell('c1', span('service', 30, 20, '\u001b[2J')),
    () => tell('c1', span('peer', 1e5, -1e5, 'a1'), span('uplink', 10, 500)),
    () => tell('c1', ...Array(2000).fill(span('uplink', 30, 20))),
    () => annotate('c1', '{"format":2}'),
  ]) {
    await spoil();
    expect([await sitesOf(' --in-pool=a,b'), (await asViewer('get outages')).includes('\u001b')]).toEqual([
      before,
      false,
    ]);
  }
});

test('status shows a cordoned node and a running drill as that, and revert removes the records', async () => {
  const { fleet } = site;
  const drill = {
    format: 1,
    id: 'a',
    startedAt: new Date().toISOString(),
    durationSeconds: 180,
    reboot: false,
    asked: 'a',
  };
  await fleet.api.patch('/api/v1/nodes/b1', {
    metadata: { annotations: { 'yurtctl.openyurt.io/drill': JSON.stringify(drill) } },
  });
  await Promise.all([fleet.sim.setReady('b1', false), fleet.cp.kubectl('cordon', 'a1')]);
  await waitFor('the cordon to show', async () => /^a1 +cordon .*\nb1 +drill /m.test(await asViewer('status')));
  expect(await asViewer('get nodes')).toMatch(/^a1 .*converted,cordoned[^]*^b1 .*offline,drill/m);
  await fleet.api.patch('/api/v1/nodes/b1', { metadata: { annotations: { 'yurtctl.openyurt.io/drill': null } } });
  await fleet.sim.setReady('b1', true);
  await fleet.run('revert', '--canary=0');
  expect(await Promise.all(NODES.map(async (node) => (await fleet.metadataOf(node)).annotations[OUTAGES]))).toEqual(
    NODES.map(() => undefined),
  );
});

test('the text stays short for 5,000 sites with 50 outages each', () => {
  const outage = {
    from: '2027-01-02T00:00:00Z',
    to: '2027-01-02T01:00:00Z',
    seconds: 3600,
    offlineSeconds: 3600,
    powerlessSeconds: 0,
    keptServing: true,
    boxes: [],
    services: [],
  };
  const one = {
    nodes: [],
    completeSince: null,
    outages: Array.from({ length: 50 }, () => ({ ...outage })),
    totals: { outages: 50, offlineSeconds: 1, downSeconds: 0 },
  };
  const sites = Array.from({ length: 5000 }, (_, index) => ({ site: `store-${index}`, ...one }));
  const lines = outageLines(
    { since: '2027-01-01T00:00:00Z', until: '2027-01-08T00:00:00Z', siteCount: 5000, sites },
    80,
    false,
  );
  expect([lines.length < 100, lines.at(-1)]).toEqual([true, 'and 4990 more sites; -v 1 lists all']);
});
