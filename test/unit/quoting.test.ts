import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { load } from 'js-yaml';
import { readdirSync, readFileSync } from 'node:fs';
import { Arguments } from '../../src/flags/arguments.js';
import { printable } from '../../src/terminal.js';
import { readSettings } from '../../src/engine/settings.js';
import { Refusal } from '../../src/errors.js';
import { renderComponents } from '../../src/components/render.js';
import { quote } from '../../src/releases/render.js';
import { DEFAULT_SETTINGS, mergeSettings } from '../../src/engine/settings.js';
import { convertTask } from '../../src/servant/actions.js';
import { jobManifest, jobName } from '../../src/servant/job.js';
import type { Json } from '../support/control-plane/index.js';
import { mustRun } from '../support/run.js';
import { ROOT } from '../support/yurtctl.js';

const SEED = 20261225;
const LAYOUT = { cloudNodeCount: 1, pools: ['edge'], installManager: true };
const ATTEMPT = { serverMinor: 34, timeoutMs: 1000, now: 0 };

const TRAPS = [
  '"',
  "'",
  '`id`',
  '$(id)',
  '$(NODE_NAME)',
  '${X}',
  '$$',
  '$',
  '\\',
  '%n',
  '%',
  '=',
  ': ',
  ' #',
  '; ',
  '{{x}}',
  '*',
  '&a',
  ' ',
  'ü',
  '😀',
  '\u2028',
  'no',
  '0x1F',
];
const awkward = (...more: string[]) =>
  fc
    .array(fc.oneof(fc.constantFrom(...TRAPS, ...more), fc.string({ maxLength: 3 })), { maxLength: 6 })
    .map((parts) => parts.join(''));
const hostile = awkward('\n', '\nkind: Evil\n', '\r', '\0', '\x1b[2J', '\x85', '\ud800');

const afterKubelet = (value: string) =>
  value.replace(/\$\$|\$\(\w+\)/g, (match) => (match === '$$' ? '$' : 'EXPANDED'));
const afterSystemd = (line: string) =>
  [...line.matchAll(/"((?:[^"\\]|\\.)*)" /gs)].map(([, word]) =>
    word.replace(/\\(.)|([%$])(.?)/gs, (_, escaped, sign, next) => escaped ?? (sign === next ? sign : 'EXPANDED')),
  );
const shapeOf = (value: unknown) => JSON.stringify(value, (_, item) => (typeof item === 'string' ? '' : item));

test('any text comes out of YAML as it went in', () => {
  const anyText = fc.oneof(hostile, fc.string({ unit: 'binary' }));
  fc.assert(
    fc.property(anyText, (text) => void expect(load(`key: ${quote(text)}`)).toEqual({ key: text })),
    { seed: SEED, numRuns: 500 },
  );
});

test('templates print values only through the quoting helpers, which refuse a missing one', () => {
  const files = readdirSync(`${ROOT}templates`, { recursive: true, encoding: 'utf8' }).filter((name) =>
    name.endsWith('.yaml'),
  );
  const expressions = files.flatMap((name) => readFileSync(`${ROOT}templates/${name}`, 'utf8').match(/{{.*?}}/g) ?? []);
  expect(expressions.length).toBeGreaterThan(20);
  expect(
    expressions.filter((text) => !/^{{(quote |quoteForKubelet |[#/](if|each|unless)\b|else}}|> [a-z-]+}})/.test(text)),
  ).toEqual([]);
  expect(() => quote(undefined)).toThrow();
});

test('a value of any flag is refused, or changes nothing in the manifests but text', () => {
  const flags = {
    'hub-arg': '--x=',
    'yurthub-image': 'hub',
    'yurt-manager-image': 'm',
    'image-registry': 'r',
    'image-pull-secret': 's',
    'server-addr': 'https://h',
    'node-pool': 'p',
    'cache-agents': 'c',
    'yurt-tunnel-server-address': 'h:1',
  };
  const renderWith = (flag: string, value: string) => {
    const settings = mergeSettings(
      { ...DEFAULT_SETTINGS, tunnel: true },
      readSettings(new Arguments(new Map([[flag, [value]]]))),
    );
    return [
      ...renderComponents(settings, LAYOUT),
      jobManifest(convertTask(settings, 'node', settings.nodePool), ATTEMPT),
    ];
  };
  const outcomes = new Set<string>();
  const property = fc.property(fc.constantFrom(...Object.entries(flags)), hostile, ([flag, valid], text) => {
    let rendered;
    try {
      rendered = renderWith(flag, valid + text);
    } catch (error) {
      expect(error).toBeInstanceOf(Refusal);
      return void outcomes.add('refused');
    }
    outcomes.add('kept');
    expect(shapeOf(rendered)).toBe(shapeOf(renderWith(flag, valid)));
  });
  fc.assert(property, { seed: SEED, numRuns: 200 });
  expect(outcomes.size).toBe(2);
});

// The kubelet's and systemd's unquoting is modelled here. The e2e tier sends one such flag through the real ones.
test("a hub flag passes through the Job, the servant's real shell code and the unit file as one intact word", async () => {
  const hubArgs = fc.sample(awkward(), { seed: SEED, numRuns: 300 }).map((text) => `--x=${text}`);
  const settings = mergeSettings(DEFAULT_SETTINGS, readSettings(new Arguments(new Map([['hub-arg', hubArgs]]))));
  const job: Json = jobManifest(convertTask(settings, 'node', 'edge'), ATTEMPT);
  const plain = job.spec.template.spec.containers[0].env.filter(({ value }: Json) => value !== undefined);
  const env = Object.fromEntries(plain.map(({ name, value }: Json) => [name, afterKubelet(value)]));

  const script = '. ./common.sh; . ./hub.sh; KUBELET_SERVER=https://h; print_hub_unit hub-1';
  const unit = await mustRun('sh', ['-c', script], { cwd: `${ROOT}templates/servant`, env: { ...env, LC_ALL: 'C' } });
  const execStart = unit.split('\n').find((line) => line.startsWith('ExecStart='))!;
  expect(afterSystemd(execStart).slice(-hubArgs.length)).toEqual(hubArgs);
});

test('no text can put a control character on the terminal', () => {
  fc.assert(
    fc.property(hostile, (text) => void expect(printable(text)).not.toMatch(/\p{Cc}/u)),
    { seed: SEED },
  );
});

test('Job names are valid, and differ for nodes that share a long prefix', () => {
  const label = fc.stringMatching(/^[a-z0-9]([a-z0-9-]{0,40}[a-z0-9])?$/);
  const property = fc.property(fc.array(label, { minLength: 1, maxLength: 6 }), (labels) => {
    const [one, two] = ['1', '2'].map((end) => jobName('convert', labels.join('.') + end));
    expect(one).toMatch(/^(?=.{1,63}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/);
    expect(one).not.toBe(two);
  });
  fc.assert(property, { seed: SEED, numRuns: 500 });
  expect(jobName('revert', 'shop-1')).toBe('yurtctl-servant-revert-shop-1');
});
