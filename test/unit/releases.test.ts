import { expect, test } from '@jest/globals';
import { load } from 'js-yaml';
import { CONVERT_CHECKS } from '../../src/checks/preflight/index.js';
import { runsNodeController } from '../../src/cluster/controller-managers.js';
import { settingWarnings } from '../../src/conversion/settings.js';
import { requiredApisCheck, versionCheck } from '../../src/engine/access.js';
import { defaultSettings } from '../../src/engine/settings.js';
import { chooseRelease, releaseFor } from '../../src/releases/index.js';
import { V0_6_1 } from '../../src/releases/v0.6.1.js';
import type { Json } from '../support/control-plane/index.js';
import { mustRun } from '../support/run.js';
import { ROOT } from '../support/yurtctl.js';

const versionFinding = (minor: number, release = releaseFor(minor)) =>
  versionCheck.test({ version: { minor, text: `v1.${minor}` }, release } as never);
const finding = (name: string, input: Json) =>
  CONVERT_CHECKS.find((check) => check.name === name)!.test({ release: V0_6_1, ...input });

test('the release follows the server on the first convert, and the record after that', () => {
  expect([12, 21, 22, 35].map((minor) => releaseFor(minor).version)).toEqual(['v0.6.1', 'v0.6.1', 'v1.7.0', 'v1.7.0']);
  expect(chooseRelease(22, 'v0.6.1').version).toBe('v0.6.1');
  expect(() => chooseRelease(22, 'v0.6.1', 'v1.7.0')).toThrow('cannot be changed to v1.7.0 in place');
});

test('a server outside every line is refused with the ranges, and v0.6.1 is refused on 1.22', async () => {
  expect(await versionFinding(11)).toMatchObject({
    severity: 'error',
    message: expect.stringMatching(/1.12 to 1.21.*1.22 to 1.34/),
  });
  expect([await versionFinding(12), await versionFinding(21)]).toEqual([undefined, undefined]);
  expect(await versionFinding(22, V0_6_1)).toMatchObject({
    severity: 'error',
    remedy: expect.stringContaining('v1.7.0'),
  });
});

const imageWarnings = (minor: number, images: Json, given: Json = { images }) =>
  settingWarnings({
    settings: { ...defaultSettings(releaseFor(minor)), images },
    given,
    steps: [],
  });

test("the other line's manager image gets one warning, from the run that names it", () => {
  const images = { 'yurt-controller-manager': 'c:v0.6.1' };
  expect(imageWarnings(22, images)).toEqual([expect.stringContaining('see --yurt-manager-image')]);
  expect([imageWarnings(21, images), imageWarnings(22, images, {})]).toEqual([[], []]);
});

test.each([
  ['hub:latest', 1],
  ['hub:v0.3.0', 1],
  ['hub:v1.70.0-amd64', 1],
  ['hub:v1.7.2-amd64', 0],
  ['registry:5000/hub:patched', 0],
  ['registry:5000/hub', 1],
  ['hub:0.6.1', 1],
  ['hub:1.7.0', 0],
  ['hub:v0.6.1@sha256:0a', 1],
  ['hub@sha256:0a', 0],
])('on v1.7.0, the hub image %s gets %i warnings', (yurthub, count) => {
  expect(imageWarnings(22, { yurthub })).toEqual(Array(count).fill(expect.stringContaining('may not be of OpenYurt')));
});

test('a server with no leases is refused, by the name of that API', async () => {
  const reader = { find: async () => undefined };
  expect(await requiredApisCheck.test({ reader, release: V0_6_1 } as never)).toMatchObject({
    severity: 'error',
    message: expect.stringContaining('coordination.k8s.io/v1'),
  });
});

test.each([
  [17, {}, 'error'],
  [17, { 'yurt-controller-manager': 'patched' }, 'warning'],
  [18, {}, undefined],
])('on 1.%i, the manager image %j gives %s', async (serverMinor, images, severity) => {
  const settings = { ...defaultSettings(V0_6_1), images };
  expect((await finding('manager-image', { serverMinor, settings }))?.severity).toBe(severity);
});

test.each([
  [[], 'warning'],
  [[{ node: { name: 'cp', ready: false }, runsNodeController: true }], 'error'],
  [[{ node: { name: 'cp', ready: false }, runsNodeController: false }], undefined],
])('the controller managers %j give %s', async (controllerManagers, severity) => {
  expect((await finding('node-controller', { controllerManagers }))?.severity).toBe(severity);
});

test.each([
  ['  - command:\n    - kube-controller-manager\n    - --controllers=*,tokencleaner\n', false],
  ['  - command:\n    - kube-controller-manager\n    - --v=2\n', true],
  [
    '  - command:\n      - "/usr/bin/kube-controller-manager"\n    args:\n      - --controllers\n      - nodelifecycle,job\n',
    false,
  ],
])(
  "the servant's edit of %j switches off that controller alone, and adds only its marked line",
  async (container, addsStar) => {
    const manifest = `spec:\n  containers:\n${container}    name: kube-controller-manager\n`;
    const edited = await mustRun('sh', ['-c', '. ./node-controller.sh; with_controller_off'], {
      cwd: `${ROOT}templates/servant`,
      input: manifest,
    });
    const wordsOf = (text: string): string[] => {
      const [{ command, args = [] }] = (load(text) as Json).spec.containers;
      return [...command, ...args];
    };
    expect([manifest, edited].map(wordsOf).map(runsNodeController)).toEqual([true, false]);
    expect(wordsOf(edited)).toEqual(
      wordsOf(manifest).toSpliced(1, 0, `--controllers=-nodelifecycle${addsStar ? ',*' : ''}`),
    );
    expect(edited.replace(/^.*# yurtctl.*\n/m, '')).toBe(manifest);
  },
);
