import { groupBy } from '../collections.js';
import { describeRef } from '../kube/paths.js';
import type { Change, NodeResult, ObjectResult, RunResult } from '../results.js';
import { count, sample } from '../text.js';

const MOST_NAMES = 10;
const MOST_LINES = 40;

const STATE_ORDER = [
  'converted',
  'reverted',
  'renewed',
  'unchanged',
  'skipped',
  'failed',
  'running',
  'not-started',
] as const;

/** What a run will do. Unless `inFull`, long lists are cut, so that the plan for any fleet fits a screen. */
export function planLines(plan: RunResult, inFull: boolean): string[] {
  const names = (items: readonly { name: string }[]): string =>
    sample(
      items.map(({ name }) => name),
      inFull ? Infinity : MOST_NAMES,
    );
  const nodes = groupBy(plan.nodes, (node) => intentOf(node, plan.command)).map(
    ([intent, group]) => `${intent}: ${names(group)}`,
  );
  const podLines = (pick: (node: NodeResult) => string[] | undefined): string[] =>
    plan.nodes.flatMap((node) => (pick(node) ? [`${node.name}: ${pick(node)?.join(', ') ?? ''}`] : []));
  const sections: [string, string[]][] = [
    ['Settings', plan.changes.map(describeChange)],
    ['Objects', objectLines(plan.objects, inFull)],
    ['Nodes', nodes],
    ['Pods to restart', podLines(({ restartPods }) => restartPods)],
    ['Pods that need a restart and will not get one', podLines(({ leftPods }) => leftPods)],
  ];
  const title = `Plan: ${plan.command}${plan.release ? ` (OpenYurt ${plan.release})` : ''}`;
  const body = sections.filter(([, lines]) => lines.length > 0);
  return [
    title,
    ...body.flatMap(([heading, lines]) => [`  ${heading}`, ...cut(lines, inFull).map((line) => `    ${line}`)]),
  ];
}

function intentOf(
  { role, state, pool, autonomy, changes, message, convertedBy }: NodeResult,
  command: RunResult['command'],
): string {
  if (state === 'skipped') return `skip, because ${message ?? ''}`;
  if (state !== 'planned') return 'leave as is';
  if (message !== undefined) return message;
  if (command === 'renew') return 'renew the certificates, and restart the hub and the kubelet';
  if (role === 'cloud') return command === 'revert' ? 'remove the cloud label' : 'label as cloud';
  if (command === 'revert') return convertedBy ? `revert (converted by ${convertedBy})` : 'revert';
  if (changes) return `change ${changes.map(describeChange).join(', ')}`;
  return `convert (${pool === undefined ? '' : `pool ${pool}, `}autonomy ${autonomy ?? ''})`;
}

function describeChange({ setting, from, to }: Change): string {
  return `${setting} ${from || '(none)'} → ${to || '(none)'}`;
}

function objectLines(objects: readonly ObjectResult[], inFull: boolean): string[] {
  return groupBy(objects, ({ action, message }) => (message ? `${action} (${message})` : action)).flatMap(
    ([action, group]) => {
      if (action === 'unchanged') return [`${group.length} unchanged`];
      if (inFull) return group.map((object) => `${action} ${describeRef(object)}`);
      const kinds = groupBy(group, ({ kind }) => kind).map(([kind, same]) =>
        same.length > 1 ? count(same.length, kind) : kind,
      );
      return [
        `${action} ${group.length <= 3 ? group.map(describeRef).join(', ') : `${group.length}: ${kinds.join(', ')}`}`,
      ];
    },
  );
}

/** Where each node stands. Those that need attention are never cut short. */
export function resultLines(result: RunResult, inFull: boolean): string[] {
  const lines = STATE_ORDER.flatMap((state) => {
    const inState = result.nodes.filter((node) => node.state === state);
    return groupBy(inState, ({ role, reason = '', message = '' }) => `${role} ${reason} ${message}`).flatMap(
      ([, group]) => {
        const [{ role, reason, message = '', hint }] = group;
        const most = inFull || (reason !== undefined && state !== 'not-started') ? Infinity : MOST_NAMES;
        const heading = `${stateLabel(state, role, result.command)}: ${sample(
          group.map(({ name }) => name),
          most,
        )}`;
        return reason === undefined ? [heading] : [heading, `  ${reason}: ${message}`, ...(hint ? [`  ${hint}`] : [])];
      },
    );
  });
  const done = result.objects.filter(({ done, action }) => done && action !== 'keep' && action !== 'unchanged');
  const objects = groupBy(done, ({ action }) => action).map(([action, group]) => `${group.length} ${action}d`);
  const restarted = result.nodes
    .filter(({ state }) => state === 'converted' || state === 'reverted')
    .flatMap(({ restartPods = [] }) => restartPods);
  const [soonest] = result.nodes
    .flatMap(({ state, changes }) => (state === 'renewed' && changes?.[0]?.to) || [])
    .sort();
  const isIdle =
    result.ok &&
    done.length === 0 &&
    result.changes.length === 0 &&
    result.nodes.every(({ state }) => state === 'unchanged' || state === 'skipped');
  return [
    ...lines,
    ...(objects.length > 0 ? [`objects: ${objects.join(', ')}`] : []),
    ...(restarted.length > 0 ? [`pods restarted: ${restarted.length}`] : []),
    ...(soonest ? [`They can stay offline until ${soonest}.`] : []),
    ...(isIdle ? ['Nothing to change.'] : []),
  ];
}

function stateLabel(state: NodeResult['state'], role: NodeResult['role'], command: RunResult['command']): string {
  if (state === 'converted' && role === 'cloud') return 'labelled as cloud';
  if (state === 'converted' && command === 'markautonomous') return 'marked';
  return role === 'cloud' ? `${state} (cloud)` : state;
}

function cut(lines: readonly string[], inFull: boolean): readonly string[] {
  if (inFull || lines.length <= MOST_LINES) return lines;
  return [...lines.slice(0, MOST_LINES), `and ${lines.length - MOST_LINES} more; -v 1 lists all`];
}
