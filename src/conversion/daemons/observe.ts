import { type DaemonPod, type DaemonPods, isRolledOut, slimDaemonPod } from '../../cluster/objects/daemon-pods.js';
import { fieldChanges } from '../../cluster/objects/difference.js';
import { isWrite, type ObjectStep } from '../../cluster/objects/steps.js';
import type { PodInfo } from '../../cluster/pods/pods.js';
import { wantedComponents, workloadsOf } from '../../components/index.js';
import { renderComponents } from '../../components/render.js';
import type { Inventory } from '../../engine/inventory.js';
import { EDGE_WORKLOADS, formerApp } from '../../engine/objects/daemon-sets.js';
import type { KubeReader } from '../../kube/client.js';
import type { DaemonSet } from '../../kube/types.js';
import { APP_NAME } from '../../releases/keys.js';
import { inNamespace } from '../../servant/observed.js';
import { type ComponentObservation, planComponents } from '../components.js';
import type { Decision } from '../decide.js';

/** The pods of yurtctl's DaemonSets that one node has to replace, remove or verify. */
export interface DaemonWork {
  /** Pods of an earlier revision. */
  outdated: PodInfo[];
  /** Pods of a feature that is off, and pods that were taken out of their DaemonSet to await a successor. */
  leaving: PodInfo[];
  /** Pods of a revision that is ready nowhere. Their nodes stay the canaries, so a rerun breaks no more nodes. */
  unproven: PodInfo[];
}

type DaemonObservation = Pick<Decision, 'settings' | 'release' | 'options'> &
  ComponentObservation & { found?: Inventory };

export async function readDaemonWork(
  reader: KubeReader,
  podsOf: DaemonPods,
  observed: DaemonObservation,
): Promise<Map<string, DaemonWork>> {
  const { settings, layout, found, options } = observed;
  const work = new Map<string, DaemonWork>();
  const note = (kind: keyof DaemonWork, pods: readonly DaemonPod[]): void => {
    for (const { node, info } of pods) {
      const own = work.get(node) ?? { outdated: [], leaving: [], unproven: [] };
      work.set(node, { ...own, [kind]: [...own[kind], info] });
    }
  };
  if (!found) return work;

  const desired = renderComponents(settings, layout).filter(({ kind }) => kind === 'DaemonSet');
  for (const step of planComponents(desired, { ...observed, move: undefined }, { found, given: options.settings })) {
    const { spec } = (isWrite(step) ? step.desired : step.live) as DaemonSet;
    const hasNewTemplate = changesPods(step);
    if (!step.live || spec?.updateStrategy?.type !== 'OnDelete' || (!hasNewTemplate && isRolledOut(step.live)))
      continue;
    const pods = await podsOf(step.live);
    const [current, outdated] = [
      pods.filter(({ isCurrent }) => isCurrent && !hasNewTemplate),
      pods.filter(({ isCurrent }) => !isCurrent || hasNewTemplate),
    ];
    note('outdated', outdated);
    if (outdated.length > 0 && current.every(({ gap }) => gap)) note('unproven', current);
  }
  note('leaving', await listLeaving(reader, observed));
  return work;
}

/** Whether a step changes the pod template. A removed field shows no diff, so an update with an empty diff counts. */
function changesPods(step: ObjectStep): boolean {
  const changes = fieldChanges(step);
  return (
    changes !== undefined &&
    (changes.length === 0 || changes.some(({ setting }) => setting.startsWith('spec.template')))
  );
}

export async function listLeaving(
  reader: KubeReader,
  { settings, release, found }: Pick<DaemonObservation, 'settings' | 'release' | 'found'>,
): Promise<DaemonPod[]> {
  const wanted = workloadsOf(wantedComponents(settings), release).map(({ name }) => name);
  const ours = EDGE_WORKLOADS.filter(({ name }) =>
    found?.objects.some((ref) => ref.kind === 'DaemonSet' && ref.name === name),
  );
  const apps = ours.flatMap(({ name, surges }) => [
    ...(wanted.includes(name) ? [] : [name]),
    ...(surges ? [formerApp(name)] : []),
  ]);
  if (apps.length === 0) return [];
  return (
    await reader.list(
      inNamespace('Pod'),
      { labelSelector: `${APP_NAME} in (${[...new Set(apps)].join()})` },
      slimDaemonPod,
    )
  ).items;
}
