import { listFlag } from '../../cluster/controller-managers.js';
import { appliedHashOf } from '../../cluster/objects/objects.js';
import type { KubeReader } from '../../kube/client.js';
import type { Deployment } from '../../kube/types.js';
import type { Settings } from '../../settings/core.js';

/** A yurt-manager that yurtctl did not install. */
export interface ForeignManager {
  namespace: string;
  args: string[];
}

export async function findForeignManager(reader: KubeReader): Promise<ForeignManager | undefined> {
  const foreign = (deployment: Deployment): ForeignManager | undefined => {
    if (appliedHashOf(deployment) !== undefined) return undefined;
    const containers = deployment.spec?.template.spec?.containers ?? [];
    const args = containers.flatMap(({ command = [], args = [] }) => [...command, ...args]);
    return { namespace: deployment.metadata.namespace ?? '', args };
  };
  const query = { fieldSelector: 'metadata.name=yurt-manager' };
  return (await reader.list('/apis/apps/v1/deployments', query, foreign)).items[0];
}

export function runsController({ args }: Pick<ForeignManager, 'args'>, alias: string, fullName: string): boolean {
  const listed = listFlag(args, '--controllers');
  const mention = listed.find((item) => [alias, fullName].includes(item.replace(/^-/, '')));
  return mention === undefined ? listed.length === 0 || listed.includes('*') : !mention.startsWith('-');
}

export function runsConversionController(manager: ForeignManager): boolean {
  return runsController(manager, 'yurtnodeconversion', 'yurt-node-conversion-controller');
}

export function runsApprover(manager: Pick<ForeignManager, 'args'>): boolean {
  return runsController(manager, 'csrapprover', 'csr-approver-controller');
}

export function foreignManagerFaults(manager: ForeignManager, { confineNodes }: Settings): string[] {
  const disabledHooks = listFlag(manager.args, '--disable-independent-webhooks');
  return [
    runsConversionController(manager) && 'runs its own node conversion',
    !disabledHooks.includes('node') && !disabledHooks.includes('*') && 'has a node webhook that refuses the edge label',
    !confineNodes && !runsApprover(manager) && "does not approve the hubs' certificates",
    !runsController(manager, 'podbinding', 'pod-binding-controller') && 'does not keep pods on autonomous nodes',
  ].filter((fault) => fault !== false);
}
