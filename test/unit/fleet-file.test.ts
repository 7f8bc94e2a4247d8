import { expect, test } from '@jest/globals';
import Ajv from 'ajv';
import { load } from 'js-yaml';
import { readFileSync } from 'node:fs';
import { poolFor } from '../../src/settings/nodes.js';
import { fleetSchema } from '../support/fleet-schema.js';
import { scratchFolders } from '../support/scratch.js';
import { ROOT, succeeded, yurtctl } from '../support/yurtctl.js';

const HEAD = 'apiVersion: yurtctl.openyurt.io/v1\nkind: Fleet\n';
const EXAMPLE = /```yaml\n([^`]*)/.exec(readFileSync(`${ROOT}docs/rollout.md`, 'utf8'))![1];

const folderWith = scratchFolders();
const images = (input: string | Buffer, ...flags: string[]) => yurtctl(['images', '-f', '-', ...flags], { input });

test("the shipped schema is current, takes the manual's example, and finds an unknown key", () => {
  const shipped = readFileSync(`${ROOT}docs/fleet.schema.json`, 'utf8');
  expect(JSON.parse(shipped)).toEqual(JSON.parse(fleetSchema()));
  const isValid = new Ajv().compile(JSON.parse(shipped));
  expect([EXAMPLE, EXAMPLE.replace('hub-arg', 'hub-args')].map((text) => isValid(load(text)))).toEqual([true, false]);
});

test("images has the file's registry and its pilot's hub, however the file is saved, and a flag wins", async () => {
  const { stdout, stderr } = succeeded(await images(EXAMPLE));
  expect(stdout).toMatch(/^registry.example.com\/openyurt\/yurthub:v1.7.0$[^]*^registry.example.com\/yurthub:v1.7.1$/m);
  expect(stderr).not.toContain('warning');
  const fromWindows = Buffer.from(`\ufeff${EXAMPLE.replaceAll('\n', '\r\n')}`, 'utf16le');
  expect((await images(fromWindows)).stdout).toBe(stdout);
  expect((await images(EXAMPLE, '--image-registry=r.test')).stdout).toMatch(/^r.test\/yurthub:v1.7.0$/m);
});

test("a hub's flag written as two items is refused, and its value not repeated", async () => {
  const { code, stderr } = await images(`${HEAD}settings:\n  hub-arg: [--token, s3cret]\n`);
  expect([code, stderr]).toEqual([2, expect.stringContaining('line 4: settings.hub-arg cannot be "[hidden]"')]);
});

test("manifests has the file's pools, under the names that were typed", async () => {
  const input = `${HEAD}pools:\n  - name: 007\n  - name: 1e3\n`;
  const { items } = JSON.parse(succeeded(await yurtctl(['manifests', '-f', '-', '-o', 'json'], { input })).stdout);
  expect(items.filter(({ kind }) => kind === 'NodePool').map(({ metadata }) => metadata.name)).toEqual([
    'edge',
    '007',
    '1e3',
  ]);
});

test.each([
  [`${HEAD}settings:\n  # note\n  hub-args: [--v=4]`, 'line 5: settings.hub-args is unknown. Did you mean hub-arg?'],
  [
    `${HEAD}pools:\n  - name: a\n  - name: b\n    selectr: { a: b }`,
    'line 6: pools.1.selectr is unknown. Did you mean selector?',
  ],
  [`${HEAD}settings: { window: always }`, 'line 3: settings.window belongs under rollout'],
  [`${HEAD}rollout: { window: '' }`, 'line 3: rollout.window is empty'],
  [`${HEAD}rollout:\n  window:\n`, 'line 4: rollout.window is empty'],
  [`${HEAD}pools:\n  - name: a\n    window:\n`, 'line 5: pools.0.window is empty'],
  [`${HEAD}pilot: { nodes: [a] }`, 'line 3: pilot needs settings to try'],
  [`${HEAD}hold: []`, 'line 3: hold is unknown. Did you mean holds?'],
  [`${HEAD}settings: { local-dns: maybe }`, 'line 3: settings.local-dns must be true or false'],
  [`${HEAD}rollout:\n  concurrency: 0`, 'line 4: rollout.concurrency cannot be "0". Give a whole number, 1 or more'],
  [`${HEAD}pools:\n  - name: a\n    selector: {}`, 'line 5: pools.0.selector is empty'],
  [`${HEAD}pools:\n  - name: a\n    selector: { site: }`, 'line 5: pools.0.selector must be labels'],
  [`${HEAD}pools:\n  - name: a\n  - name: a`, 'line 5: pools.1.name is that of an earlier pool'],
  [
    `${HEAD}pools:\n  - { name: a, nodes: [n] }\n  - { name: b, nodes: [n] }`,
    'line 5: pools.1.nodes has n, as pool a does',
  ],
  [`${HEAD}holds:\n  - reason: r`, 'line 4: holds.0 needs pools or nodes'],
  [
    `${HEAD}pilot:\n  nodes: [a]\n  settings: { image-registry: r }`,
    'line 5: pilot.settings.image-registry is unknown',
  ],
  [`${HEAD}settings: { node-pool: a, pool-from-label: b }`, 'exclude each other'],
  [`${HEAD}settings:\n\tlocal-dns: true`, 'Line 4 is indented with a tab'],
  [`${HEAD}---\n${HEAD}`, 'has 2 documents'],
  [HEAD.replace('v1', 'v2'), 'is newer than this yurtctl'],
  ['kind: Config', 'is not a fleet file'],
  ['# nothing', 'is empty'],
])('%j is refused', async (input, words) => {
  expect(await images(input)).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(words) });
});

test('a file that is nested or aliased past all reason is refused', async () => {
  const aliases = Array.from({ length: 12 }, (_, n) => `k${n}: &a${n} [${Array(9).fill(n ? `*a${n - 1}` : 'x')}]`);
  for (const body of [`pools: ${'['.repeat(50_000)}`, aliases.join('\n')])
    expect(await images(HEAD + body)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/not valid YAML|too large/),
    });
});

test('a reason that was saved as cp1252 is refused, and not garbled', async () => {
  const input = Buffer.from(`${HEAD}holds:\n  - reason: Inventur K\xf6ln\n    pools: [a]\n`, 'latin1');
  expect(await images(input)).toMatchObject({ code: 2, stderr: expect.stringContaining('is not UTF-8 at line 4') });
});

test('a window that is padded with 200,000 spaces is refused', async () => {
  const { code, stderr } = await images(`${HEAD}rollout: { window: 'Mon${' '.repeat(200_000)}x' }`);
  expect([code, stderr.length < 1000]).toEqual([2, true]);
});

test.each(['images -f', 'init --dry-run --cfg', 'status --kubeconfig'])(
  '%s refuses a flat list of 14 MB, in a heap of 512 MB',
  async (line) => {
    const file = `${folderWith({ list: `pools: [${'a,'.repeat(7_000_000)}]` })}/list`;
    const { code, stderr } = await yurtctl([...line.split(' '), file], {
      env: { NODE_OPTIONS: '--max-old-space-size=512' },
    });
    expect([code, stderr]).toEqual([2, expect.stringContaining('is too large')]);
  },
);

test('a node is in the first pool whose every label it has', () => {
  const rule = {
    nodePool: 'rest',
    poolFromLabel: '',
    poolSelectors: ['lab:tier=lab,site=a', 'a:site=a', 'late:tier=lab'],
  };
  const labels: Record<string, string>[] = [{ site: 'a', tier: 'lab' }, { site: 'a' }, { tier: 'lab', site: 'b' }, {}];
  expect(labels.map((own) => poolFor({ labels: own }, rule))).toEqual(['lab', 'a', 'late', 'rest']);
});
