import { anySignal, mapInWindow } from '../async.js';
import { byProblem, type CheckResult, resultOf } from '../checks/check.js';
import type { NodeInfo } from '../cluster/nodes.js';
import { applyObject } from '../cluster/objects.js';
import { TokenSource } from '../cluster/tokens.js';
import type { KubeClient, Listing } from '../kube/client.js';
import { objectPath, refOf } from '../kube/paths.js';
import { RECONVERT, readRecord } from '../plan/standing.js';
import type { Settings } from '../releases/settings.js';
import type { Problem } from '../results.js';
import { Board } from '../servant/board.js';
import { parseVerdict } from '../servant/diagnosis.js';
import { hintFor } from '../servant/hints.js';
import { convertTask, jobName, scriptManifest } from '../servant/job.js';
import { JOBS } from '../servant/observed.js';
import { Servants } from '../servant/servants.js';
import type { Context } from './context.js';

export interface HostSurvey {
  nodes: Listing<NodeInfo>;
  targets: readonly NodeInfo[];
  settings: Settings;
  serverMinor: number;
  timeoutMs: number;
  concurrency: number;
}

const RECONVERT_HINT = `Run \`${RECONVERT}\`, then \`yurtctl convert --edge-nodes NAME\`.`;

/** Runs the servant's host checks as Jobs, and removes all that it made. It changes no host, so it needs no lock. */
export async function checkHosts(
  client: KubeClient,
  { emit, ...context }: Context,
  survey: HostSurvey,
): Promise<CheckResult> {
  const { nodes, targets, settings, serverMinor, timeoutMs, concurrency } = survey;
  const signal = anySignal(context.signal);
  // A copy of its own, so that removing it takes nothing from a conversion.
  const shared = scriptManifest(serverMinor);
  const script = { ...shared, metadata: { ...shared.metadata, name: `${shared.metadata.name}-check` } };
  const board = new Board(client);
  const tokens = new TokenSource(client, timeoutMs);
  const servants = new Servants(client, board, {
    serverMinor,
    timeoutMs,
    tokens,
    signal,
    emit,
    scriptName: script.metadata.name,
  });

  const examine = async (node: NodeInfo): Promise<(Problem & { name: string })[]> => {
    signal.throwIfAborted();
    const { name } = node;
    const { record } = readRecord(node);
    const task = convertTask(settings, name, '');
    try {
      const outcome = await servants.run({
        ...task,
        action: 'check',
        image: record?.role === 'edge' ? record.image : task.image,
      });
      if (outcome.kind === 'succeeded')
        return problemsIn(outcome.verdict, record?.role === 'edge' && record.state === 'converted').map((problem) => ({
          name,
          ...problem,
        }));
      const { reason, message } = outcome.problem;
      return [{ name, reason, message: `the host could not be checked: ${message}`, hint: hintFor(reason) }];
    } finally {
      if (servants.visited.has(name)) await client.delete(objectPath({ ...JOBS, name: jobName('check', name) }), {});
    }
  };

  try {
    emit({ type: 'step', message: `Checking ${targets.length} hosts` });
    await applyObject(client, script);
    await board.start(nodes);
    const problems = (await mapInWindow(targets, concurrency, examine)).flat();
    signal.throwIfAborted();
    await servants.waitForPodsToGo();
    const findings = byProblem(problems, (reason) => (reason === 'HostBusy' ? 'warning' : 'error'));
    return resultOf(
      'Hosts',
      { name: 'hosts', title: `the hosts are fit for the hub (${targets.length} checked)` },
      findings,
    );
  } finally {
    board.stop();
    await client.delete(objectPath(refOf(script)), {});
  }
}

function problemsIn(verdict: string, shouldBeOnHub: boolean): Problem[] {
  const problems = [...verdict.matchAll(/^problem=(\w+) (.*)$/gm)].map(([, reason = '', message = '']) => ({
    ...{ reason, message },
    hint: reason === 'DropInDrifted' ? RECONVERT_HINT : hintFor(reason),
  }));
  const path = parseVerdict(verdict).get('path');
  if (path === undefined)
    return [{ reason: 'NoVerdict', message: 'its Job ended with no report', hint: hintFor('NoVerdict') }];
  const isOffHub = shouldBeOnHub && path === 'direct';
  const offHub = {
    reason: 'OffHub',
    message: 'the kubelet has fallen back from its hub, or was reverted on site',
    hint: RECONVERT_HINT,
  };
  return isOffHub ? [offHub, ...problems] : problems;
}
