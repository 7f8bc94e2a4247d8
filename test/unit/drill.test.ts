import { afterAll, expect, test } from '@jest/globals';
import { X509Certificate } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isRange, sitesOf } from '../../src/commands/drill/site.js';
import { trialsFor } from '../../src/commands/drill/trials.js';
import { judge } from '../../src/commands/drill/verdict.js';
import type { Json } from '../support/control-plane/index.js';
import { runInProcess } from '../support/in-process.js';
import { mustRun } from '../support/run.js';
import { ROOT } from '../support/yurtctl.js';

const dir = mkdtempSync(join(tmpdir(), 'yurtctl-drill-'));
afterAll(() => rmSync(dir, { recursive: true }));

test.each([
  ['10.0.0.0/8', true],
  ['192.0.2.1', true],
  ['2001:db8::/64', true],
  ['0.0.0.0/0', false],
  ['10.0.0.0/33', false],
  ['fe80::1%eth0', false],
  ['10.0.0.1 accept; flush ruleset', false],
  ['10.0.0.1\n', false],
])('%j may go into a rule: %s', (text, expected) => expect(isRange(text)).toBe(expected));

test.each([
  ['--probe=stock.shop', /Give an http/],
  ['--probe=file:///etc/shadow', /Give an http/],
  ['--probe=http://a/b c', /no spaces/],
  ['--probe=', /is empty/],
  ['--probe=http://ann:hunter2@stock', /^(?![^]*hunter2)[^]*user name or password/],
  ['--duration=5s', /from 15s/],
  ['--site-cidr=shop', /Give a network/],
  ['--in-pool=', /is empty/],
])('drill refuses %s', async (flag, saying) => {
  expect(await runInProcess(['drill', '--edge-nodes=a', flag])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(saying),
  });
});

test('a pool too large for one place counts as its chosen nodes, and is not cut whole', () => {
  const nodes: Json[] = Array.from({ length: 251 }, (_, at) => ({
    name: `n${at}`,
    labels: { 'apps.openyurt.io/nodepool': 'edge' },
  }));
  expect(sitesOf([nodes[0]], nodes)[0].members).toHaveLength(1);
  expect(sitesOf([nodes[0]], nodes.slice(0, 250))[0].members).toHaveLength(250);
  expect(() => sitesOf(nodes, nodes)).toThrow(/at most 250/);
});

test("the site's Services are all that have an endpoint there, with their node ports, and those that it calls come first", () => {
  const service = (reach: string, ...nodes: string[]): Json => ({
    reach,
    endpoints: new Map(nodes.map((node) => [`shop/on-${node}`, node])),
    socket: { address: '10.96.0.9', port: 80 },
  });
  const services = new Map([
    ['shop/own', service('cluster', 'a', 'b')],
    ['shop/pooled', service('pool', 'b', 'far')],
    ['shop/called', service('cluster', 'a', 'far')],
    ['shop/exporter', service('cluster', 'a', 'far')],
    ['shop/kiosk', { ...service('pool', 'b'), socket: { address: '10.96.0.9', port: 80, nodePort: 30080 } }],
    ['shop/cloud', service('cluster', 'far')],
    ['shop/on-peer', service('node', 'b')],
  ]);
  const pods: Json[] = [
    { name: 'shop/on-a', mustLast: true, hasOwnAddress: true, calls: ['shop/called', 'shop/cloud'] },
  ];
  const site: Json = { members: [{ name: 'a', addresses: ['fd00::1', '192.0.2.1'] }, { name: 'b' }] };
  const { env } = trialsFor({ node: 'a', site, pods, services, probes: [] });
  expect([env.TRIALS.match(/^services .*/gm), env.SERVING]).toEqual([
    [
      'services shop/called 10.96.0.9 80 10',
      'services shop/own 10.96.0.9 80 10',
      'services shop/pooled 10.96.0.9 80 1',
      'services shop/exporter 10.96.0.9 80 10',
      'services shop/kiosk 10.96.0.9 80 1',
      'services shop/kiosk:30080 192.0.2.1 30080 1',
    ],
    'shop/on-a',
  ]);
});

test.each([
  [undefined, false, 'NoReport'],
  ['hub=ok yurthub', false, 'DrillInterrupted'],
  ['ended=constructor', false, 'DrillInterrupted'],
  ['pods=broken a/b\nended=leaked', false, 'CutLeaked'],
  ['names=broken x\npods=broken a/b\nhub=broken yurthub\nended=completed', false, 'HubDown'],
  ['hub=broken yurtctl-site\nended=completed', false, 'AgentDown'],
  ['ended=not-judged', false, 'NotJudged'],
  ['pods=broken a/always\nended=completed', false, 'PodRestarted'],
  ['pods=broken a/b\nended=completed', true, 'PodNotBack'],
  ['pods=broken a/b\npods=broken a/always\nended=completed', true, 'ImagePullAlways'],
  ['clockLag=999999\npods=broken a/b\nended=completed', true, 'ClockWentBack'],
  ['clockLag=999999\npods=ok a/b\nended=completed', true, undefined],
  ['pods=ok a/b\nnames=untested x\nended=completed', false, 'Inconclusive'],
  ['pods=ok a/b\nnames=untested x\nprobes=ok 0\nended=completed', false, undefined],
  ['services=broken a/b\nprobes=broken 0\nended=completed', true, 'ServiceSilent'],
])('the report %j, reboot %s, gives %s', (report, reboot, reason) => {
  const snapshot: Json = {
    node: { record: {} },
    record: { reboot, pods: [{ name: 'a/always', pullsAlways: true }] },
    probes: [],
  };
  expect(judge(report, [], snapshot).problem?.reason).toBe(reason);
});

// From 2050 a certificate writes its year in full.
(process.platform === 'linux' ? test : test.skip).each([1, 365, 36_500])(
  'a host reads the end of a certificate of %i days, whether its key comes first or last',
  async (days) => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -subj /CN=system:node:a -days ${days}`;
    const pem = await mustRun('openssl', request.split(' '), { cwd: dir });
    const script = `HUB_DATA= SCRATCH=; . "$SERVANT/certificates.sh"; cat >cert; cat cert key >a; cat key cert >b; end_of a; end_of b`;
    const said = await mustRun('sh', ['-c', script], {
      cwd: dir,
      input: pem,
      env: { SERVANT: `${ROOT}templates/servant`, LC_ALL: 'C' },
    });
    const end = new Date(new X509Certificate(pem).validTo).toISOString().replace('.000', '');
    expect(said).toBe(`${end}\n${end}\n`);
  },
);
