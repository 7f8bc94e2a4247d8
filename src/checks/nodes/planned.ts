import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { Repairable } from '../../cluster/nodes/repairs.js';
import { groupBy } from '../../collections.js';
import { isDecision, NOT_LINUX, NOT_READY } from '../../engine/nodes/skip-reasons.js';
import { type Check, type Finding, findingForNodes } from '../../findings/check.js';
import type { NodeResult } from '../../results.js';

// These problems do not stop convert. It skips the affected nodes, so these checks look for skipped nodes in its plan.

export interface PlannedNodes {
  results: readonly NodeResult[];
  toConvert: readonly NodeInfo[];
}

const STOCK_ARCHITECTURES = ['amd64', 'arm64', 'arm'];

function skips(
  results: readonly NodeResult[],
  wanted: (reason: string) => boolean,
  severity: Finding['severity'],
): (Finding | undefined)[] {
  const skipped = results.filter(({ state, reason = '' }) => state === 'skipped' && wanted(reason));
  return groupBy(skipped, ({ message = '' }) => message).map(([message, nodes]) => {
    const { hint = '', repair }: Partial<Repairable> = nodes[0];
    const { remedy = hint, commandFor } = repair?.() ?? {};
    return findingForNodes(
      nodes,
      { severity, message: `convert would skip these, because ${message}`, remedy },
      commandFor,
    );
  });
}

export const PLANNED_NODE_CHECKS: readonly Check<PlannedNodes>[] = [
  {
    name: 'node-readiness',
    title: 'the nodes to convert are Ready',
    problem: 'some nodes to convert are not Ready',
    test: ({ results }) => skips(results, (reason) => reason === NOT_READY.reason, 'error'),
  },
  {
    name: 'platform',
    title: "the hub runs on the nodes' OS and architecture",
    problem: "the hub may not run on some nodes' OS or architecture",
    test: ({ results, toConvert }) => [
      ...skips(results, (reason) => reason === NOT_LINUX.reason, 'warning'),
      ...groupBy(toConvert, ({ architecture }) => architecture)
        .filter(([architecture]) => !STOCK_ARCHITECTURES.includes(architecture))
        .map(([architecture, nodes]) =>
          findingForNodes(nodes, {
            severity: 'warning',
            message: `OpenYurt publishes no hub for ${architecture}`,
            remedy: 'Give --yurthub-image a build for it, or leave these nodes out with --cloud-nodes.',
          }),
        ),
    ],
  },
  {
    name: 'node-obstacles',
    title: 'no node is full, or would lose a pod to a kubelet restart',
    problem: 'something keeps nodes from being converted',
    test: ({ results }) =>
      skips(
        results,
        (reason) => ![NOT_READY.reason, NOT_LINUX.reason].includes(reason) && !isDecision(reason),
        'error',
      ),
  },
];
