import type { CommandRun } from '../../cli/call.js';
import type { Command } from '../../cli/command.js';
import { formatDocument } from '../../cli/documents.js';
import { EXIT } from '../../cli/exit.js';
import { wantedComponents } from '../../components/index.js';
import { WORKLOAD_API_SETTINGS } from '../../components/manager/workload-apis.js';
import { renderComponents } from '../../components/render.js';
import { FILENAME } from '../../conversion/file/format.js';
import { withFleetFile } from '../../conversion/file/read.js';
import { namesOf, value } from '../../flags/flag.js';
import { oneOf } from '../../flags/forms.js';
import type { Manifest } from '../../kube/types.js';
import { COMPONENT_FLAGS } from '../../settings/components.js';
import type { Settings } from '../../settings/core.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { confineNodes, hubNamespace } from '../../settings/security.js';
import { SITE_SETTINGS } from '../../settings/site.js';
import { offlineResult } from './offline.js';
import { groupOfRole, roleManifests, type RoleName } from './roles.js';

const { localDns, readinessKeeper } = SITE_SETTINGS;

const COMPONENT_OPTIONS = {
  nodePool: NODE_SETTINGS.nodePool,
  ...COMPONENT_FLAGS,
  localDns,
  readinessKeeper,
  confineNodes,
  hubNamespace,
  // These settings change the manager's Deployment, which a GitOps tool would otherwise change back.
  ...WORKLOAD_API_SETTINGS,
};
const ROLE = value(
  'role',
  'Print instead the RBAC for on-call (viewer), a pipeline (operator) or rollout (releaser)',
  oneOf(['viewer', 'operator', 'releaser']),
);

export const manifestsCommand: Command = {
  name: 'manifests',
  summary: 'Print the shared components that convert installs; needs no cluster',
  note: 'Fields that controllers own are left out, so a GitOps tool can apply the output.',
  groups: { Options: { FILENAME, ...COMPONENT_OPTIONS, role: ROLE } },
  examples: [
    ['-f fleet.yaml > openyurt.yaml', 'With the settings that convert will get'],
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

async function ofComponents(call: CommandRun): Promise<Manifest[]> {
  const { args, file } = await withFleetFile(call);
  return offlineResult(call, args, (settings) => manifests(settings, file?.pools));
}

function ofRole(call: CommandRun, role: RoleName): Manifest[] {
  call.noEffect(namesOf({ FILENAME, ...COMPONENT_OPTIONS }), 'on a role');
  call.log(`note: These are bound to the group ${groupOfRole(role)}.`);
  if (role === 'releaser') call.log("note: In the workload's namespace, bind that group to Kubernetes' own role edit.");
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
