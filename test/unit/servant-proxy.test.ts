// The servant's requests must take the route that the kubelet, a Go program, takes with the same variables.
import { afterAll, expect, test } from '@jest/globals';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { proxyFor } from '../../src/kube/config/proxy-choice.js';
import { createAuthority } from '../support/control-plane/pki.js';
import { Recorder } from '../support/kubeconfig/servers.js';
import { mustRun } from '../support/run.js';
import { ROOT } from '../support/yurtctl.js';

const dir = mkdtempSync(join(tmpdir(), 'yurtctl-proxy-'));
const recorder = new Recorder();
afterAll(() => {
  recorder.close();
  rmSync(dir, { recursive: true });
});

const ca = await createAuthority('ca');
const node = await ca.issue({ commonName: 'node' });
const port = await recorder.server('api', await ca.issue({ commonName: 'api', hosts: ['api.corp.test', '127.0.0.1'] }));
const [proxy, other] = [await recorder.httpProxy('proxy'), await recorder.httpProxy('other')].map(
  (number) => `127.0.0.1:${number}`,
);

const onLinux = process.platform === 'linux' ? test : test.skip;
const servant = (script: string, env = {}, input = '') =>
  mustRun('sh', ['-uc', `. "$SERVANT/common.sh"; . "$SERVANT/api.sh"; SCRATCH=$PWD; ${script}`], {
    cwd: dir,
    input,
    env: { SERVANT: `${ROOT}templates/servant`, ...env },
  });

onLinux.each<[string, string | undefined, string?]>([
  [`HTTPS_PROXY=${proxy}`, 'proxy'],
  [`HTTPS_PROXY=${proxy} NO_PROXY=*.corp.test`, undefined],
  [`HTTPS_PROXY=${proxy} NO_PROXY=a.test,*`, undefined],
  [`HTTPS_PROXY=${proxy} no_proxy=api.corp.test:${port}`, undefined],
  [`HTTPS_PROXY=${proxy} NO_PROXY=.api.corp.test`, 'proxy'],
  [`HTTPS_PROXY=${proxy} NO_PROXY=corp.test no_proxy=a.test`, undefined],
  [`HTTPS_PROXY=http://u:p@${proxy}/ https_proxy=${other}`, 'proxy u:p'],
  [`HTTPS_PROXY=${proxy}`, undefined, '127.0.0.1'],
  ['', undefined],
])("with the kubelet's %j, the real curl goes by way of %s", async (variables, via, host = 'api.corp.test') => {
  const fields = { 'certificate-authority': ca.cert, 'client-certificate': node.cert, 'client-key': node.key };
  const lines = Object.entries(fields).map(([name, pem]) => `${name}-data: ${btoa(pem)}`);
  writeFileSync(join(dir, 'kubelet.conf'), [`server: https://${host}:${port}`, ...lines].join('\n'));
  await servant(
    `original_kubeconfig() { echo kubelet.conf; }; kubelet_proxy_settings() { echo "$KUBELET" | tr ' ' '\\n'; }
    load_credentials && api /version --resolve api.corp.test:${port}:127.0.0.1`,
    // The proxy of whoever runs join is not the kubelet's.
    { KUBELET: variables, ALL_PROXY: other, NO_PROXY: undefined, no_proxy: undefined },
  );
  expect(recorder.seen.kubectl.splice(0).map((seen) => seen.via)).toEqual([via]);
});

onLinux('NO_PROXY is read as yurtctl itself reads it, which is tested against kubectl', async () => {
  const hosts = ['api.corp.test', 'corp.test', 'xcorp.test', 'localhost', '127.0.0.9', '10.1.2.3', '10.129.0.1'];
  const ipv6 = ['[fd00::1]', '[FD00:0:0:0:0:0:0:1]', '[fd00:8000::1]', '[::1]'];
  const rules = `*.corp.test .corp.test CORP.test corp.test:6443 corp.test:443 test *corp.test 10.1.2.3 10.1.2.3:6443 .3 2.3
    10.0.0.0/8 10.0.0.0/9 10.1.2.3/32 10.1.2.0/33 0.0.0.0/0 ::/0 fd00::/16 fd00::/17 fd00:0::1 [fd00::1]:6443 fd00::2 x/8 *`;
  const cases = fc.sample(
    fc.tuple(
      fc.constantFrom(...hosts, ...ipv6),
      fc.constantFrom('', ':6443', ':6443/prefix'),
      fc.array(fc.constantFrom('', ...rules.split(/\s+/)), { maxLength: 3 }),
    ),
    { seed: 12, numRuns: 400 },
  );
  const lines = cases.map(([host, rest, list]) => [`https://${host}${rest}`, list.join(', ')]);
  const said = await servant(
    'while read -r url list; do is_exempt_from_proxy "$url" "$list" && echo direct || echo proxy; done',
    {},
    lines.map((line) => `${line.join(' ')}\n`).join(''),
  );
  const expected = ([url, NO_PROXY]: string[]) =>
    proxyFor(new URL(url), { file: '' }, { HTTPS_PROXY: proxy, NO_PROXY }) ? 'proxy' : 'direct';
  expect(lines.filter((line, index) => said.split('\n')[index] !== expected(line))).toEqual([]);
});

onLinux.each([
  ['proxy.test', 'http://proxy.test:80'],
  ['http://u:1@[fd00::1]/', 'http://u:1@[fd00::1]:80'],
  ['https://proxy.test', 'https://proxy.test'],
  ['socks5://proxy.test:9', 'socks5h://proxy.test:9'],
])("Go's proxy %s is curl's %s", async (given, expected) => {
  expect(await servant('proxy_for_curl "$GIVEN"', { GIVEN: given })).toBe(`${expected}\n`);
});
