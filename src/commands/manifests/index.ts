import { isDeepStrictEqual } from 'node:util';
import type { Call } from '../../cli/call.js';
import type { Command } from '../../cli/command.js';
import { formatDocument } from '../../cli/documents.js';
import { EXIT } from '../../cli/exit.js';
import { filterEntries } from '../../collections.js';
import { ADD_ON_SETTINGS, listImages, wantedComponents } from '../../components/index.js';
import { renderComponents } from '../../components/render.js';
import { offlineSettings, readSettings, recordsIn } from '../../engine/settings.js';
import type { Arguments } from '../../flags/arguments.js';
import { namesOf, value } from '../../flags/flag.js';
import { oneOf } from '../../flags/forms.js';
import type { Manifest } from '../../kube/types.js';
import { NAMESPACE } from '../../releases/keys.js';
import { IMAGE_NAMES } from '../../releases/release.js';
import { COMPONENT_FLAGS } from '../../settings/components.js';
import type { Settings } from '../../settings/core.js';
import { IMAGE_FLAGS, IMAGE_SETTINGS } from '../../settings/images.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { confineNodes, hubNamespace } from '../../settings/security.js';
import { SITE_SETTINGS } from '../../settings/site.js';
import { FILENAME } from '../convert/file/format.js';
import { withFleetFile } from '../convert/file/read.js';
import { groupOfRole, roleManifests, type RoleName } from './roles.js';

const { localDns } = SITE_SETTINGS;

// A pipeline may apply and prune the output in a converted fleet, whose hubs rely on what earlier releases printed.
const AS_RELEASED = { confineNodes: false, hubNamespace: NAMESPACE } as const;
const OPEN_UNLESS_GIVEN = {
  confineNodes: { ...confineNodes, shownDefault: 'false' },
  hubNamespace: { ...hubNamespace, shownDefault: NAMESPACE },
};

const COMPONENT_OPTIONS = { nodePool: NODE_SETTINGS.nodePool, ...COMPONENT_FLAGS, localDns, ...OPEN_UNLESS_GIVEN };
const ROLE = value(
  'role',
  'Print instead the RBAC for on-call (viewer) or a pipeline (operator)',
  oneOf(['viewer', 'operator']),
);

export const manifestsCommand: Command = {
  name: 'manifests',
  summary: 'Print the shared components that convert installs; needs no cluster',
  note: 'Fields that controllers own are left out, so a GitOps tool can apply the output.',
  groups: { Options: { FILENAME, ...COMPONENT_OPTIONS, role: ROLE } },
  examples: [
    ['--confine-nodes --hub-namespace kube-public > openyurt.yaml', 'For a first conversion'],
    ['-t -o json', 'With the tunnel, as one JSON List'],
    ['--role viewer', 'The rights to read the fleet, for the group yurtctl:viewers'],
  ],
  async run(call) {
    const role = call.args.read(ROLE);
    const items = role ? ofRole(call, role) : await ofComponents(call);
    if (call.format === 'json') return call.show({ apiVersion: 'v1', kind: 'List', items }, []);
    call.io.stdout.write(items.map((item) => `---\n${formatDocument(item, 'yaml')}`).join(''));
    return EXIT.ok;
  },
};

export const imagesCommand: Command = {
  name: 'images',
  summary: 'List the images that convert pulls; needs no cluster',
  groups: {
    Options: { FILENAME, ...IMAGE_SETTINGS, ...IMAGE_FLAGS, localDns, confineNodes },
    'Add-ons': ADD_ON_SETTINGS,
  },
  examples: [
    ['-t', 'All images, to copy to a mirror'],
    ['--image-registry registry.example.com/openyurt', 'Their names in that mirror'],
  ],
  async run(call) {
    const { args, file } = await withFleetFile(call);
    const piloted = file?.pilot?.settings.images?.yurthub;
    const images = [
      ...offlineResult(call, args, listImages),
      ...(piloted ? [{ name: 'yurthub', image: piloted }] : []),
    ];
    const lines = images.map(({ image }) => image);
    return call.show({ images }, lines);
  },
};

async function ofComponents(call: Call): Promise<Manifest[]> {
  const { args, file } = await withFleetFile(call);
  // What a file leaves out is as in a first conversion with it.
  const items = offlineResult(call, args, (settings) => manifests(settings, file?.pools), file ? {} : AS_RELEASED);
  if (!file && namesOf(OPEN_UNLESS_GIVEN).every((name) => !args.given(name)))
    call.log(
      'note: These let a node pose as another. For a first conversion, add --confine-nodes --hub-namespace kube-public.',
    );
  return items;
}

function ofRole(call: Call, role: RoleName): Manifest[] {
  call.noEffect(namesOf({ FILENAME, ...COMPONENT_OPTIONS }), 'on a role');
  call.log(`note: These are bound to the group ${groupOfRole(role)}.`);
  if (role === 'operator')
    call.log('note: Whoever may run privileged Jobs and make roles can become cluster-admin. Guard it as you do that.');
  return roleManifests(role);
}

/** The shared components as convert would install them in a cluster with one cloud node. */
function manifests(settings: Settings, listed: readonly string[] = []): Manifest[] {
  const pools = [...new Set([settings.nodePool, ...listed])];
  return wantedComponents(settings).flatMap((one) =>
    renderComponents(settings, { pools }, [one]).filter((object) => !one.needsCluster?.(object)),
  );
}

/** Warns of each flag that changes a setting, and yet not the result. One that only restates a default is not idle. */
function offlineResult<T>(
  call: Call,
  args: Arguments,
  resultOf: (settings: Settings) => T,
  unlessGiven: Partial<Settings> = {},
): T {
  const given = readSettings(args);
  const settingsOf = (some: Partial<Settings>): Settings =>
    offlineSettings({ ...unlessGiven, ...filterEntries<unknown>(some, (value) => value !== undefined) });
  const settings = settingsOf(given);
  const result = resultOf(settings);
  const isIdle = (leftOut: Partial<Settings>): boolean => {
    const without = settingsOf({ ...given, ...leftOut });
    // An add-on's image is listed for it, even where something else needs that too.
    const isSwitch = wantedComponents(settings).length !== wantedComponents(without).length;
    return !isSwitch && !isDeepStrictEqual(without, settings) && isDeepStrictEqual(resultOf(without), result);
  };
  const idle = [
    ...recordsIn(given).flatMap(([{ name }, , key]) => (isIdle({ [key]: undefined }) ? [name] : [])),
    ...IMAGE_NAMES.flatMap((key) =>
      isIdle({ images: { ...given.images, [key]: '' } }) ? [IMAGE_FLAGS[key].name] : [],
    ),
  ];
  call.noEffect(idle, `on these ${call.command.name}`);
  for (const note of wantedComponents(settings).flatMap(({ notes }) => notes?.[call.command.name] ?? []))
    call.log(`note: ${note}`);
  return result;
}
