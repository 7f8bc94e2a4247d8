import { readObjects } from '../../cluster/objects/objects.js';
import { whyNotReady } from '../../cluster/objects/readiness.js';
import { mergeRefs } from '../../cluster/objects/steps.js';
import { findForeignManager } from '../../components/manager/foreign.js';
import { renderComponents } from '../../components/render.js';
import type { KubeReader } from '../../kube/client.js';
import { describeRef } from '../../kube/paths.js';
import type { DaemonSet, Deployment, Manifest, ObjectRef } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { NAMESPACE } from '../../releases/keys.js';
import type { Inventory } from '../inventory.js';

/** A shared component that has pods. `-o json` prints this as it is. */
export interface Workload {
  kind: string;
  namespace?: string;
  name: string;
  ready: number;
  wanted: number;
  problem?: string;
}

/** Reads the health of the manager, whoever installed it, and of the add-ons. */
export async function readWorkloads(reader: KubeReader, { settings, objects }: Inventory): Promise<Workload[]> {
  const { manager: name } = releaseNamed(settings.release);
  const namespace = (name === 'yurt-manager' && (await findForeignManager(reader))?.namespace) || NAMESPACE;
  const manager = { apiVersion: 'apps/v1', kind: 'Deployment', namespace, name };
  const refs = mergeRefs([manager], objects).filter(({ apiVersion }) => apiVersion === 'apps/v1');
  const live = await readObjects(reader, refs);
  // The inventory goes on listing an add-on that has been turned off.
  const wanted = renderComponents(settings);
  const isWanted = (ref: ObjectRef): boolean => wanted.some(({ metadata }) => metadata.name === ref.name);
  return refs.filter(isWanted).map((ref) => ({
    ...{ kind: ref.kind, namespace: ref.namespace, name: ref.name },
    ...healthOf(live.get(describeRef(ref))),
  }));
}

function healthOf(object: Manifest | undefined): Pick<Workload, 'ready' | 'wanted' | 'problem'> {
  if (!object) return { ready: 0, wanted: 0, problem: 'it is missing' };
  if (object.kind === 'DaemonSet') {
    const { numberReady: ready = 0, desiredNumberScheduled: wanted = 0 } = (object as DaemonSet).status ?? {};
    return { ready, wanted, problem: ready === 0 && wanted > 0 ? 'it has no ready pod' : whyNotReady(object) };
  }
  const { spec, status } = object as Deployment;
  return { ready: status?.availableReplicas ?? 0, wanted: spec?.replicas ?? 0, problem: whyNotReady(object) };
}
