import type { Manifest } from '../../kube/types.js';
import { component } from '../component.js';
import { runsApprover } from './foreign.js';

/** The manager saves the first webhooks that it sees in this annotation, and restores them after any change. */
export const hasSavedHooks = (live?: Manifest): boolean =>
  'yurt-manager-template' in (live?.metadata.annotations ?? {});

export const manager = component({
  rank: 10,
  render: ({ release, layout, templates }) => (layout.installManager ? templates(release.templates.manager) : []),
  workloads: ({ manager: name }) => [{ name, image: name, on: 'cloud' }],
  // New webhook configurations are applied first, because the manager fills them in as it starts. Those that it has
  // filled in stay until the new manager works and their replacement exists.
  isLate: (_, live) => hasSavedHooks(live),
  warnings: ({ settings, given, foreignManager }) => [
    settings.confineNodes &&
      foreignManager !== undefined &&
      runsApprover(foreignManager) &&
      "The yurt-manager here is someone else's, and its approver gives any node a certificate in another's name. Afterwards `yurtctl check` prints the command that ends that.",
    foreignManager !== undefined &&
      Boolean(given.images?.['yurt-manager']) &&
      "--yurt-manager-image has no effect, because the yurt-manager here is someone else's.",
  ],
});

export const managerApprover = component({
  rank: 11,
  isWanted: (settings) => !settings.confineNodes,
  render: ({ release, layout, templates }) =>
    layout.installManager ? templates(release.templates.managerApprover) : [],
});
