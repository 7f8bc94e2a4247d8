import { shortHash } from '../../hash.js';
import { describeRef, knownResourceOf, refOf } from '../../kube/paths.js';
import type { Manifest, ObjectRef } from '../../kube/types.js';
import type { ObjectAction, ObjectResult } from '../../results.js';
import { appliedHashOf, type LiveObjects } from './objects.js';

/** What a plan does to one object. */
export interface ObjectStep {
  ref: ObjectRef;
  action: ObjectAction;
  desired?: Manifest;
  live?: Manifest;
  message?: string;
  /** Deletes a DaemonSet without its pods, which keep running. */
  leavesPods?: boolean;
}

const NOT_OURS = 'yurtctl did not create it';

interface ApplyRules {
  residue?: readonly ObjectRef[];
  /** Whether the live object has been edited, and this run is asked to undo that. */
  isOverruled?: (desired: Manifest, live: Manifest) => boolean;
}

export function planApply(
  desired: readonly Manifest[],
  liveObjects: LiveObjects,
  { residue = [], isOverruled }: ApplyRules = {},
): ObjectStep[] {
  return desired.map((manifest): ObjectStep => {
    const ref = refOf(manifest);
    const live = liveObjects.get(describeRef(ref));
    const step = { ref, desired: manifest, live };
    if (!live) return { ...step, action: 'create' };
    if (isAmong(residue, ref)) return { ...step, action: 'unchanged' };
    if (appliedHashOf(live) === undefined) return { ...step, action: 'keep', message: NOT_OURS };
    if (live.metadata.deletionTimestamp) return { ...step, action: 'create' };
    if (isOverruled?.(manifest, live)) return { ...step, action: 'update' };
    return { ...step, action: appliedHashOf(live) === shortHash(manifest) ? 'unchanged' : 'update' };
  });
}

// Webhooks go before their backend, custom objects before their CRD, and workloads before the rights they need to stop.
export function deletionRank({ kind }: ObjectRef): number {
  if (kind.endsWith('WebhookConfiguration')) return 0;
  if (kind === 'NodePool' || knownResourceOf(kind) === undefined) return 1;
  return kind === 'Deployment' || kind === 'DaemonSet' ? 2 : 3;
}

/** Plans deletions. `residue` lists objects that OpenYurt's programs write, so they lack yurtctl's annotation. */
export function planDelete(
  refs: readonly ObjectRef[],
  residue: readonly ObjectRef[],
  liveObjects: LiveObjects,
): ObjectStep[] {
  return mergeRefs(refs.toReversed(), residue)
    .sort((a, b) => deletionRank(a) - deletionRank(b))
    .flatMap((ref): ObjectStep[] => {
      const live = liveObjects.get(describeRef(ref));
      if (!live) return [];
      const isOurs = appliedHashOf(live) !== undefined || isAmong(residue, ref);
      return [isOurs ? { ref, live, action: 'delete' } : { ref, live, action: 'keep', message: NOT_OURS }];
    });
}

export function isAmong(refs: readonly ObjectRef[], ref: ObjectRef): boolean {
  return refs.some((other) => describeRef(other) === describeRef(ref));
}

export function isWrite({ action }: Pick<ObjectStep, 'action'>): boolean {
  return action !== 'keep' && action !== 'unchanged';
}

export function objectResult(
  { ref: { kind, namespace, name }, action, message }: ObjectStep,
  done = false,
): ObjectResult {
  return { kind, namespace, name, action, done: done || !isWrite({ action }), message };
}

export function mergeRefs(...lists: (readonly ObjectRef[])[]): ObjectRef[] {
  return [...new Map(lists.flat().map((item) => [describeRef(item), item])).values()];
}
