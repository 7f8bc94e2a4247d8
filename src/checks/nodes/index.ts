import { commandForNodes } from '../../cluster/nodes/repairs.js';
import { movingByLabel } from '../../engine/nodes/sites.js';
import { byProblem, type Check, type Finding, findingForNodes } from '../../findings/check.js';
import type { CertificateSigningRequest } from '../../kube/types.js';
import { APPROVER, EVACUATION } from '../../releases/keys.js';
import { count, shellLine, shortList } from '../../text.js';
import { GRACE_MS } from '../edge-pods.js';
import type { FleetCheckInput } from '../input.js';

/** Groups the nodes' problems into findings. A node that is also offline shows its other problem, the likely cause. */
function problemsOf(
  { nodes }: FleetCheckInput,
  isWanted: (reason: string) => boolean,
  severity: Finding['severity'],
): (Finding | undefined)[] {
  const problems = nodes.flatMap(({ name, nodeStatus: { problem } }) =>
    problem && isWanted(problem.reason) ? [{ name, ...problem }] : [],
  );
  return byProblem(problems, () => severity);
}

const conversions: Check<FleetCheckInput> = {
  name: 'conversions',
  title: 'no node is half converted, or off its hub',
  problem: 'some nodes are half converted, outdated or off their hub',
  test(input) {
    const behind = (input.lock?.isLive ? [] : input.nodes).filter(
      ({ nodeStatus: { role, state, hold, conversion } }) =>
        role === 'edge' && state === 'pending' && !hold && conversion !== 'reverting',
    );
    const lacksOnlyPrograms = ({ nodeStatus }: (typeof behind)[number]): boolean =>
      nodeStatus.lacks.join() === 'programs';
    const isUnproven = input.inventory.hubBefore !== undefined;
    return [
      ...problemsOf(input, (reason) => reason !== 'NotReady', 'error'),
      findingForNodes(
        behind.filter((node) => !lacksOnlyPrograms(node)),
        {
          severity: 'warning',
          message: 'these do not run the recorded hub configuration yet',
          remedy: isUnproven ? 'No node has proved it, so try it on one:' : 'Roll it out:',
        },
        (names) => commandForNodes('convert')(isUnproven ? names.slice(0, 1) : names),
      ),
      findingForNodes(
        behind.filter(lacksOnlyPrograms),
        { severity: 'warning', message: "these hosts lack this yurtctl's programs", remedy: 'Roll them out:' },
        () => 'yurtctl convert',
      ),
    ];
  },
};

const online: Check<FleetCheckInput> = {
  name: 'online',
  title: 'every node is Ready',
  problem: 'some nodes are not Ready',
  // An edge node may be offline by design.
  test: (input) => problemsOf(input, (reason) => reason === 'NotReady', 'warning'),
};

const pools: Check<FleetCheckInput> = {
  name: 'pools',
  title: 'no node is in another pool than its label names',
  problem: 'some nodes are in the wrong pool',
  test: ({ nodes, settings }) =>
    findingForNodes(
      nodes.filter(({ nodeStatus }) => nodeStatus.misplaced),
      {
        severity: 'warning',
        message: `the label ${settings.poolFromLabel} of these nodes names another pool`,
        remedy: 'Put the label right, or move them, which restarts each hub and kubelet:',
      },
      movingByLabel(settings),
    ),
};

const evacuations: Check<FleetCheckInput> = {
  name: 'evacuations',
  title: 'no node is marked as evacuated',
  problem: 'some nodes are marked as evacuated',
  test: ({ nodes }) =>
    findingForNodes(
      nodes.filter(({ annotations }) => EVACUATION in annotations),
      {
        severity: 'warning',
        message: 'these are marked as about to stop',
        remedy: 'Once they are back in service, clear the marks:',
      },
      (names) => names.map((name) => shellLine('yurtctl', 'evacuate', name, '--undo')).join(' && '),
    ),
};

const leftovers: Check<FleetCheckInput> = {
  name: 'leftovers',
  title: 'no run has left a Job or its lock',
  problem: 'a run still has Jobs or the lock',
  test({ jobs, lock }) {
    if (lock?.isLive) {
      return {
        severity: 'warning',
        message: `a run by ${lock.holder} is in progress`,
        remedy: 'Check again when it has ended.',
      };
    }
    const remedy = 'Run the command that was interrupted again, which clears this away.';
    const names = [...jobs.values()].map(({ name }) => name);
    return [
      lock && { severity: 'warning', message: `${lock.holder} left the lock behind`, remedy },
      names.length === 0
        ? undefined
        : { severity: 'warning', message: `${count(names.length, 'Job')} left: ${shortList(names, 3)}`, remedy },
    ];
  },
};

const certificates: Check<FleetCheckInput> = {
  name: 'hub-certificates',
  title: "no hub's certificate request is pending or denied",
  problem: 'some hubs have not got their certificates',
  async test({ reader, serverMinor, nodes, settings }) {
    const edge = new Set(
      nodes.filter(({ nodeStatus }) => nodeStatus.role === 'edge').map(({ name }) => `system:node:${name}`),
    );
    const ifPending = (request: CertificateSigningRequest): CertificateSigningRequest | undefined => {
      const isNew = reader.serverNow() - Date.parse(request.metadata.creationTimestamp ?? '') < GRACE_MS;
      return request.status?.certificate || isNew ? undefined : request;
    };
    const path = `/apis/certificates.k8s.io/${serverMinor >= 19 ? 'v1' : 'v1beta1'}/certificatesigningrequests`;
    const { items: pending } = await reader.list(path, {}, ifPending);
    if (pending.length === 0) return undefined;
    // The X.509 library is large, and few runs need it.
    const { subjectOf } = await import('./request-subject.js');
    const items = pending
      .filter(({ spec }) => subjectOf(spec.request).some((part) => part.startsWith('openyurt:') || edge.has(part)))
      .map(({ metadata }) => metadata.name);
    if (items.length === 0) return undefined;
    return {
      severity: 'error',
      message: `${count(items.length, 'request')} with no certificate yet: ${shortList(items, 3)}`,
      remedy: settings.confineNodes
        ? `${APPROVER} approves them and kube-controller-manager signs them. See their logs, and \`kubectl get csr\`. One that asks for more than its requestor may have stays pending: see docs/security.md.`
        : "OpenYurt's manager approves them and kube-controller-manager signs them. See their logs, and `kubectl get csr`.",
    };
  },
};

export const NODE_CHECKS = [conversions, online, pools, evacuations, leftovers, certificates];
