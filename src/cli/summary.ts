import { groupBy } from '../collections.js';
import { describeRef } from '../kube/paths.js';
import type { Change, NodeResult, ObjectResult, RunResult } from '../results.js';
import { count, shortList } from '../text.js';

const MOST_NAMES = 10;
const MOST_POOLS = 5;
const MOST_LINES = 30;
const MORE = '-v 1 lists all';

const STATE_ORDER = [
  'converted',
  'reverted',
  'renewed',
  'updated',
  'held',
  'unheld',
  'pulled',
  'unchanged',
  'deferred',
  'skipped',
  'failed',
  'running',
  'not-started',
] as const;

/** What a run will do. Unless `inFull`, long lists are cut, so that the plan for any fleet fits a screen. */
export function planLines(plan: RunResult, inFull: boolean, namesObjects = inFull): string[] {
  const alike = groupBy(plan.nodes, (node) => intentOf({ ...node, pool: undefined }, plan.command)).map(
    ([, group]) => group,
  );
  // Nodes that the run changes come first, so that they are the last to be cut from a long list.
  const nodes = alike
    .toSorted(([a], [b]) => Number(b.state === 'planned') - Number(a.state === 'planned'))
    .flatMap((group) => {
      const pool = group.every((node) => node.pool === group[0].pool) ? group[0].pool : undefined;
      return byPool(intentOf({ ...group[0], pool }, plan.command), group, inFull);
    });
  const podLines = (pick: (node: NodeResult) => string[] | undefined): string[] =>
    cut(
      plan.nodes.flatMap((node) => (pick(node) ? [`${node.name}: ${pick(node)?.join(', ') ?? ''}`] : [])),
      inFull,
      MOST_NAMES,
    );
  const sections: [string, string[]][] = [
    ['Settings', plan.changes.map(describeChange)],
    ['Objects', objectLines(plan.objects, inFull, namesObjects)],
    ['Nodes', cut(nodes, inFull)],
    ['Pods to restart', podLines(({ restartPods }) => restartPods)],
    ['Pods that need a restart and will not get one', podLines(({ leftPods }) => leftPods)],
  ];
  const title = `Plan: ${plan.command}${plan.release ? ` (OpenYurt ${plan.release})` : ''}`;
  const body = sections.filter(([, lines]) => lines.length > 0);
  return [title, ...body.flatMap(([heading, lines]) => [`  ${heading}`, ...lines.map((line) => `    ${line}`)])];
}

function names(nodes: readonly NodeResult[], inFull: boolean): string {
  return shortList(
    nodes.map(({ name }) => name),
    inFull ? Infinity : MOST_NAMES,
  );
}

function byPool(heading: string, nodes: readonly NodeResult[], inFull: boolean): string[] {
  const pools = groupBy(nodes, ({ pool = '<none>' }) => pool);
  if (pools.length === 1) return [`${heading}: ${names(nodes, inFull)}`];
  const shown = inFull ? pools : pools.slice(0, MOST_POOLS);
  return [
    `${heading}: ${count(nodes.length, 'node')} in ${pools.length} pools`,
    ...shown.map(([pool, members]) => `  ${pool}: ${names(members, inFull)}`),
    ...(shown.length < pools.length ? [`  and ${count(pools.length - shown.length, 'more pool')}; ${MORE}`] : []),
  ];
}

function intentOf(node: NodeResult, command: RunResult['command']): string {
  const { state, message, why } = node;
  if (state === 'skipped' || (state === 'not-started' && message)) return `skip, because ${message ?? ''}`;
  if (state === 'deferred') return `defer, because ${message ?? ''}`;
  if (state !== 'planned') return 'leave as is';
  return `${actionOn(node, command)}${why === undefined ? '' : `, because ${why}`}`;
}

function actionOn(
  { role, pool, autonomy, changes, message, convertedBy }: NodeResult,
  command: RunResult['command'],
): string {
  if (message !== undefined) return message;
  if (command === 'hold' || command === 'unhold') return command;
  if (command === 'renew') return 'renew the certificates, and restart the hub and the kubelet';
  if (role === 'cloud') return command === 'revert' ? 'remove the cloud label' : 'label as cloud';
  if (command === 'revert') return convertedBy ? `revert (converted by ${convertedBy})` : 'revert';
  if (changes) return `change ${changes.map(describeChange).join(', ')}`;
  return `convert (${pool === undefined ? '' : `pool ${pool}, `}autonomy ${autonomy ?? ''})`;
}

export function describeChange({ setting, from, to }: Change): string {
  return `${setting} ${from || '(none)'} → ${to || '(none)'}`;
}

function objectLines(objects: readonly ObjectResult[], inFull: boolean, namesEach: boolean): string[] {
  return groupBy(objects, ({ action, message }) => (message ? `${action} (${message})` : action)).flatMap(
    ([action, group]) => {
      if (action === 'unchanged') return [`${group.length} unchanged`];
      if (namesEach) {
        const lines = (isPool: boolean): string[] =>
          group
            .filter(({ kind }) => (kind === 'NodePool') === isPool)
            .flatMap((object) => [
              `${action} ${describeRef(object)}`,
              ...cut(
                (object.changes ?? []).map((change) => `  ${describeChange(change)}`),
                inFull,
                MOST_NAMES,
              ),
            ]);
        return [...lines(false), ...cut(lines(true), inFull, MOST_POOLS)];
      }
      const kinds = groupBy(group, ({ kind }) => kind).map(([kind, same]) =>
        same.length > 1 ? count(same.length, kind) : kind,
      );
      return [
        `${action} ${group.length <= 3 ? group.map(describeRef).join(', ') : `${group.length}: ${kinds.join(', ')}`}`,
      ];
    },
  );
}

/** Lists each node's outcome. Each state has its own line limit, so that no failure is crowded out. */
export function resultLines(result: RunResult, inFull: boolean): string[] {
  const lines = STATE_ORDER.flatMap((state) => {
    const inState = result.nodes.filter((node) => node.state === state);
    const alike = groupBy(inState, ({ role, reason = '', message = '' }) => `${role} ${reason} ${message}`);
    const all = alike.flatMap(([, group]) => {
      const [{ name, role, reason, message = '', hint, journal = [] }] = group;
      const label = stateLabel(state, role, result.command);
      const heading = group.length <= MOST_NAMES ? [`${label}: ${names(group, true)}`] : byPool(label, group, inFull);
      if (reason === undefined) return heading;
      const logged =
        journal.length > 0 ? [`  From the journal of ${name}:`, ...journal.map((line) => `    ${line}`)] : [];
      return [...heading, `  ${reason}: ${message}`, ...logged, ...(hint ? [`  ${hint}`] : [])];
    });
    return cut(all, inFull, inState.some(({ journal }) => journal) ? 3 * MOST_LINES : MOST_LINES);
  });
  const done = result.objects.filter(({ done, action }) => done && action !== 'keep' && action !== 'unchanged');
  const objects = groupBy(done, ({ action }) => action).map(([action, group]) => `${group.length} ${action}d`);
  const restarted = result.nodes
    .filter(({ state }) => ['converted', 'reverted', 'updated'].includes(state))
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
    ...(soonest ? [`The nodes can stay offline until ${soonest}.`] : []),
    ...(isIdle ? ['Nothing to change.'] : []),
  ];
}

function stateLabel(state: NodeResult['state'], role: NodeResult['role'], command: RunResult['command']): string {
  if (state === 'converted' && role === 'cloud') return 'labelled as cloud';
  if (state === 'converted' && command === 'markautonomous') return 'marked';
  return role === 'cloud' ? `${state} (cloud)` : state;
}

function cut(lines: string[], inFull: boolean, most = MOST_LINES): string[] {
  if (inFull || lines.length <= most + 1) return lines;
  return [...lines.slice(0, most), `and ${lines.length - most} more lines; ${MORE}`];
}
