// What must hold of every record, so that a new one cannot be half added.
import { expect, test } from '@jest/globals';
import { readdirSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { flagsOf } from '../../src/cli/command-spec.js';
import { COMPONENTS } from '../../src/components/index.js';
import { renderComponents } from '../../src/components/render.js';
import { recoverSettings } from '../../src/engine/recovered-settings.js';
import {
  DEFAULT_SETTINGS,
  defaultSettings,
  offlineSettings,
  readSettings,
  settingChanges,
  settingEntries,
} from '../../src/engine/settings.js';
import { knownResourceOf } from '../../src/kube/paths.js';
import { NEWEST_RELEASE, RELEASES } from '../../src/releases/index.js';
import { actionNamed, ACTIONS } from '../../src/servant/actions.js';
import { CORE_SETTINGS } from '../../src/settings/core.js';
import { HUB_FLAGS } from '../../src/settings/hub.js';
import { NODE_SETTINGS } from '../../src/settings/nodes.js';
import { SITE_SETTINGS } from '../../src/settings/site.js';
import { COMMANDS, findCommand, parseRun } from '../support/commands.js';
import type { Json } from '../support/control-plane/index.js';
import { ROOT } from '../support/yurtctl.js';

const repeatsIn = (items: readonly unknown[]) => items.filter((item, index) => items.indexOf(item) !== index);

test('no folder of src holds more than 15 files', () => {
  const folders = readdirSync(`${ROOT}src`, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath }) => parentPath);
  expect([...new Set(folders)].filter((folder) => folders.filter((other) => other === folder).length > 15)).toEqual([]);
});

test.each(COMMANDS)('no two flags of $name have one name or one letter', (command) => {
  expect(repeatsIn(flagsOf(command).flatMap(({ name, alias }) => [name, ...(alias ?? '')]))).toEqual([]);
});

test('no two settings are stored under one key, and no two components have one rank', () => {
  const keys = [CORE_SETTINGS, ...COMPONENTS.map(({ settings = {} }) => settings)].flatMap(Object.keys);
  expect(repeatsIn(['images', ...keys, ...COMPONENTS.map(({ rank }) => rank)])).toEqual([]);
});

test.each(settingEntries(DEFAULT_SETTINGS).map(([record, initial, key]) => ({ ...record, initial, key })))(
  '--$name is a flag of convert and check, can be stored, and shows in a plan',
  ({ name, schema, initial, key }) => {
    for (const command of ['convert', 'check'])
      expect(flagsOf(findCommand([command]).command).map((flag) => flag.name)).toContain(name);
    expect([v.is(schema, initial), v.is(schema, {})]).toEqual([true, false]);
    expect(settingChanges(DEFAULT_SETTINGS, { ...DEFAULT_SETTINGS, [key]: 'other' })).toEqual([
      expect.objectContaining({ setting: `--${name}`, to: 'other' }),
    ]);
  },
);

// Otherwise a convert after the inventory is lost would change the setting, or remove its component.
test('each setting is read back from the objects, but for those that live on hosts and Nodes', async () => {
  const { args } = await parseRun(
    `convert -t -e --image-registry=r.test --nodejs-image=n:1 --image-pull-secret=s --yurt-tunnel-server-address=t.test:1
    --toleration=k=v:NoSchedule --cache-agents=a,b --volume-guard --cloud-drivers=d.test
    --termination-notice=http://127.0.0.1/$n --notice-header=A:b --evacuate-arg=--force --no-confine-nodes
    --hub-namespace=kube-system`.split(/\s+/),
  );
  const settings = offlineSettings(readSettings(args));
  const untried = settingEntries(settings).filter(([{ initial }, chosen]) => isDeepStrictEqual(chosen, initial));
  expect(untried.map(([, , key]) => key)).toEqual([
    'release',
    ...Object.keys({ ...HUB_FLAGS, ...SITE_SETTINGS, ...NODE_SETTINGS }),
  ]);
  expect(recoverSettings(NEWEST_RELEASE, renderComponents(settings), [])).toEqual(settings);
});

test.each(RELEASES)('on $version, each component declares the workloads that it renders', (release) => {
  for (const component of COMPONENTS) {
    const rendered: Json[] = renderComponents(defaultSettings(release), {}, [component]);
    const workloads = rendered
      .filter(({ apiVersion }) => apiVersion === 'apps/v1')
      .map(({ metadata, spec: { template } }) => ({
        names: [metadata.name, template.metadata.labels['app.kubernetes.io/name']],
        isEdge: template.spec.nodeSelector?.['openyurt.io/is-edge-worker'] === 'true',
      }));
    const declared = component.workloads?.(release) ?? [];
    expect(workloads).toEqual(declared.map(({ name, on }) => ({ names: [name, name], isEdge: on === 'edge' })));
  }
});

test('each servant action has its script, and each script its action', () => {
  const scripts = readdirSync(`${ROOT}templates/servant`).flatMap((name) => /^action-(.*)\.sh$/.exec(name)?.[1] ?? []);
  expect(scripts.sort()).toEqual(
    Object.keys(ACTIONS)
      .filter((name) => !actionNamed(name).onlyPulls)
      .sort(),
  );
});

test('no plural is guessed', () => {
  expect(['Service', 'NetworkPolicy', 'constructor'].map(knownResourceOf)).toEqual(['services', undefined, undefined]);
});
