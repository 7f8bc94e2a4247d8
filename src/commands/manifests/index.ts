import type { Call } from '../../cli/call.js';
import type { Command } from '../../cli/command.js';
import { formatDocument } from '../../cli/documents.js';
import { EXIT } from '../../cli/exit.js';
import { wantedComponents } from '../../components/index.js';
import { renderComponents } from '../../components/render.js';
import { namesOf, value } from '../../flags/flag.js';
import { oneOf } from '../../flags/forms.js';
import type { Manifest } from '../../kube/types.js';
import { NAMESPACE } from '../../releases/keys.js';
import { COMPONENT_FLAGS } from '../../settings/components.js';
import type { Settings } from '../../settings/core.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { confineNodes, hubNamespace } from '../../settings/security.js';
import { SITE_SETTINGS } from '../../settings/site.js';
import { FILENAME } from '../convert/file/format.js';
import { withFleetFile } from '../convert/file/read.js';
import { offlineResult } from './offline.js';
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
