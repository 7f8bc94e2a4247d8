import { filterEntries } from '../../collections.js';
import type { Component, Edit } from '../../components/component.js';
import { COMPONENTS } from '../../components/index.js';
import type { KubeReader } from '../../kube/client.js';
import { describeRef, objectPath } from '../../kube/paths.js';
import type { ConfigMap } from '../../kube/types.js';
import type { ObjectResult } from '../../results.js';
import type { Session } from '../change-cluster.js';
import type { Inventory } from '../inventory.js';

// Changes to ConfigMaps that are someone else's. The inventory holds each text as it was, from before it is changed.

export interface EditStep {
  edit: Edit;
  isUndo: boolean;
  from: string;
  /** Of a step that undoes: the text before the edit. */
  prior: string;
}

export interface Edits {
  steps: EditStep[];
  /** What the inventory is to hold, once those that undo are done, and before the others are. */
  priors: Inventory['edits'];
}

/** Makes the edits of the wanted components, and undoes those of the others. */
export async function readEdits(
  reader: KubeReader,
  wanted: readonly Component[],
  recorded: Inventory['edits'] = {},
): Promise<Edits> {
  const steps: EditStep[] = [];
  let priors = recorded;
  for (const component of COMPONENTS) {
    const { edit } = component;
    if (!edit) continue;
    const name = `${describeRef(edit.ref)} ${edit.key}`;
    const [prior, isUndo] = [recorded[name], !wanted.includes(component)];
    if (isUndo) priors = filterEntries(priors, (_, key) => key !== name);
    if (isUndo ? prior === undefined : !(await edit.applies(reader))) continue;
    const from = (await reader.find<ConfigMap>(objectPath(edit.ref)))?.data?.[edit.key];
    if (from === undefined) continue;
    const step = { edit, isUndo, from, prior: prior ?? '' };
    if (textAfter(step, from) === from) continue;
    steps.push(step);
    if (!isUndo) priors = { ...priors, [name]: from };
  }
  return { steps, priors: Object.keys(priors).length > 0 ? priors : undefined };
}

/** An edit is undone to the byte, unless someone has changed the text since. Then their change stays. */
function textAfter({ edit, isUndo, prior }: EditStep, text: string): string {
  if (!isUndo) return edit.make(text);
  return text === edit.make(prior) ? prior : edit.undo(text, prior);
}

export function editResult({ edit: { ref, purpose }, isUndo }: EditStep, done = false): ObjectResult {
  const message = isUndo ? "yurtctl's edit is undone" : purpose;
  return { kind: ref.kind, namespace: ref.namespace, name: ref.name, action: 'update', done, message };
}

export async function applyEdits({ client, report }: Session, steps: readonly EditStep[]): Promise<void> {
  for (const step of steps) {
    const { edit, from, isUndo } = step;
    const path = objectPath(edit.ref);
    const { metadata, data } = await client.get<ConfigMap>(path);
    const text = data?.[edit.key] ?? '';
    const to = textAfter(step, text);
    if (text !== to) {
      // The inventory holds another text to go back to. An undoing has no second chance, as that record goes next.
      if (text !== from && !isUndo) {
        report.warn(
          `${describeRef(edit.ref)} was changed meanwhile, and is left as it is. Run the same command again.`,
        );
        continue;
      }
      await client.patch(path, { metadata: { resourceVersion: metadata.resourceVersion }, data: { [edit.key]: to } });
    }
    report.setObject(editResult(step, true));
  }
}
