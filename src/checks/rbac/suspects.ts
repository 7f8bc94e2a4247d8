import { NODES_PATH } from '../../cluster/nodes/nodes.js';
import { readObjects } from '../../cluster/objects/objects.js';
import { renderComponents } from '../../components/render.js';
import { type Context, reading } from '../../engine/connect.js';
import { type Inventory, readInventory } from '../../engine/inventory.js';
import { getWorkload, type WorkloadName } from '../../engine/objects/named-workload.js';
import { usageError } from '../../errors.js';
import type { CheckResult } from '../../findings/check.js';
import type { KubeReader } from '../../kube/client.js';
import { discoverResources } from '../../kube/discovery.js';
import { describeRef, refOf } from '../../kube/paths.js';
import type { Permission } from '../../kube/rbac.js';
import type { Manifest, Node, PodSpec } from '../../kube/types.js';
import { EDGE_LABEL } from '../../releases/keys.js';
import { type AccessSubject, examineAccess } from './examine.js';
import { resolveNeed } from './needs.js';
import {
  appliesTo,
  grantedBy,
  type Identity,
  identityOf,
  identityOfAccount,
  type Policy,
  policyIn,
  readPolicy,
} from './policy.js';

/** What `check rbac` examines: yurtctl's components, the denials quoted in a log, or one workload. */
export type RbacQuestion =
  | { about: 'components' }
  | { about: 'denials'; denials: ReadonlyMap<string, readonly Permission[]> }
  | {
      about: 'workload';
      workload: WorkloadName;
      namespace?: string;
      needs?: readonly string[];
      inAllNamespaces: boolean;
    };

export function checkRbac(context: Context, question: RbacQuestion): Promise<CheckResult[]> {
  return reading(context, async ({ reader, namespace }) => {
    const suspects = await (question.about === 'workload'
      ? workloadSuspect(reader, { ...question, namespace: question.namespace ?? namespace })
      : question.about === 'components'
        ? componentSuspects(reader)
        : [...question.denials].map(([user, needs]) => ({ label: user, identity: identityOf(user), needs })));
    const policy = await readPolicy(reader);
    const results: CheckResult[] = [];
    for (const suspect of suspects) results.push(...(await examineAccess(reader, policy, suspect)));
    return results;
  });
}

async function workloadSuspect(
  reader: KubeReader,
  { workload, namespace, needs, inAllNamespaces }: Extract<RbacQuestion, { about: 'workload' }> & { namespace: string },
): Promise<AccessSubject[]> {
  const ref = { ...workload, namespace };
  const object = await getWorkload(reader, ref);
  if (!needs) {
    const inventory = await readInventory(reader);
    const ours =
      inventory && componentsOf(inventory).find((manifest) => describeRef(refOf(manifest)) === describeRef(ref));
    return [suspectOf(object, ours && neededBy(identityOfPods(ours), policyIn(componentsOf(inventory))))];
  }
  const served = await discoverResources(reader);
  return [
    suspectOf(
      object,
      needs.map((text) => resolveNeed(text, served, inAllNamespaces ? undefined : namespace)),
    ),
  ];
}

async function componentSuspects(reader: KubeReader): Promise<AccessSubject[]> {
  const inventory = await readInventory(reader);
  if (!inventory) {
    throw usageError(
      'yurtctl has no components in this cluster',
      'Name a workload, as in `check rbac ds/NAME -n NAMESPACE`.',
    );
  }
  const manifests = componentsOf(inventory);
  const workloads = manifests.filter(({ apiVersion }) => apiVersion === 'apps/v1');
  const live = await readObjects(reader, workloads.map(refOf));
  const { items: edge } = await reader.list(
    NODES_PATH,
    { labelSelector: `${EDGE_LABEL}=true` },
    ({ metadata }: Node) => metadata.name,
  );
  return [
    ...workloads.flatMap((manifest) => {
      const object = live.get(describeRef(refOf(manifest)));
      return object ? [suspectOf(object, neededBy(identityOfPods(manifest), policyIn(manifests)))] : [];
    }),
    ...edge.slice(0, 1).map((node) => hubSuspect(inventory, node)),
  ];
}

/** Every hub has its rights through the same group, so checking one node's hub covers all. */
export function hubSuspect(inventory: Inventory, node: string): AccessSubject & { needs: Permission[] } {
  const identity = identityOf(`system:node:${node}`);
  return {
    label: `YurtHub, as ${identity.user}`,
    identity,
    needs: neededBy(identity, policyIn(componentsOf(inventory))),
  };
}

function componentsOf({ settings }: Inventory): Manifest[] {
  return renderComponents(settings);
}

function neededBy(identity: Identity, { grants }: Policy): Permission[] {
  return grantedBy(grants.filter((grant) => appliesTo(grant, identity)));
}

function identityOfPods({ metadata: { namespace = '' }, spec }: Manifest): Identity {
  const { template, ...own } = spec as PodSpec & { template?: { spec: PodSpec } };
  return identityOfAccount({ namespace, name: (template?.spec ?? own).serviceAccountName || 'default' });
}

function suspectOf(object: Manifest, needs: readonly Permission[] | undefined): AccessSubject {
  const workload = object.apiVersion === 'apps/v1' ? `${object.kind.toLowerCase()}/${object.metadata.name}` : undefined;
  return { label: describeRef(refOf(object)), identity: identityOfPods(object), needs, workload };
}
