import { isAmong, type ObjectStep } from '../../cluster/objects/steps.js';
import type { Component } from '../../components/component.js';
import { COMPONENTS, workloadsOf } from '../../components/index.js';
import { possibleRefs } from '../../components/render.js';
import { formerApp } from '../../engine/objects/daemon-sets.js';
import type { Release } from '../../releases/release.js';
import { shortList } from '../../text.js';
import type { ConvertObservation } from '../observe.js';

export function componentsOf(apps: readonly (string | undefined)[], release: Release): Component[] {
  const known = new Set(apps);
  return COMPONENTS.filter((one) =>
    workloadsOf([one], release).some(({ name }) => known.has(name) || known.has(formerApp(name))),
  );
}

/** Splits the prunes: a disabled feature's DaemonSet goes at once, and what its pods need goes after the last pod. */
export function planPrunes(
  prunes: readonly ObjectStep[],
  { daemons, settings, release }: ConvertObservation,
  visited: ReadonlySet<string>,
): { now: ObjectStep[]; last: ObjectStep[]; warnings: string[] } {
  const hosts = [...daemons].filter(([, { leaving }]) => leaving.length > 0);
  const apps = hosts.flatMap(([, { leaving }]) => leaving.map(({ app }) => app));
  const needed = possibleRefs(settings, componentsOf(apps, release));
  const last = prunes.filter(({ ref }) => ref.apiVersion !== 'apps/v1' && isAmong(needed, ref));
  const now = prunes
    .filter((step) => !last.includes(step))
    .map((step) => ({ ...step, leavesPods: step.ref.kind === 'DaemonSet' && isAmong(needed, step.ref) }));
  const staying = last.length > 0 ? hosts.map(([node]) => node).filter((node) => !visited.has(node)) : [];
  if (staying.length === 0) return { now, last, warnings: [] };
  return {
    now,
    last: [],
    warnings: [
      `A feature that is off keeps its pods, and the objects that they need, until convert reaches their nodes: ${shortList(staying)}.`,
    ],
  };
}
