import { isDeepStrictEqual } from 'node:util';
import { listDaemonPods, nodesMissingDaemonPod } from '../../cluster/objects/daemon-pods.js';
import { firstDifference } from '../../cluster/objects/difference.js';
import { appliedHashOf, readObjects } from '../../cluster/objects/objects.js';
import { listPodsOf } from '../../cluster/pods/pods.js';
import { type Check, type Finding, findingForNodes } from '../../findings/check.js';
import { describeRef, refOf } from '../../kube/paths.js';
import type { Labels, Manifest } from '../../kube/types.js';
import { LOCAL_DNS, NAMESPACE } from '../../releases/keys.js';
import { render } from '../../releases/render.js';
import { shellLine } from '../../text.js';
import type { CheckInput } from '../component.js';
import { missingFeatureOf, nodesWith } from '../site-features.js';
import { type CoreDns, readClusterDns } from './cluster-dns.js';
import { hubPortOf, TEMPLATE, templateValues } from './copy.js';
import { POLICIES, POLICY_CONTROLLER, policyForLocalDns, slimPolicy } from './policy.js';

const HARM = 'no cluster name resolves offline';

export const namesCheck: Check<CheckInput> = {
  name: 'offline-names',
  title: "the cluster's names, if it has any, would resolve offline",
  problem: "the cluster's names may not resolve offline",
  async test(input) {
    const { reader, settings } = input;
    const { selector, coreDns, labels = {}, whyUnsupported } = await readClusterDns(reader);
    if (!selector) return undefined;
    return [
      ...missingFeatureOf(input, 'localDns', { harm: HARM, whyUnsupported }),
      ...(settings.localDns && coreDns
        ? [...(await faultsOfCopy(input, coreDns)), await outdatedPolicy(input, labels)]
        : []),
      await stockPodsAtTheEdge(input, selector),
    ];
  },
};

async function faultsOfCopy(input: CheckInput, coreDns: CoreDns): Promise<(Finding | undefined)[]> {
  const { reader, settings, repairCommand } = input;
  const wanted = render(TEMPLATE, templateValues(coreDns, settings)).filter(({ kind }) =>
    /^(DaemonSet|ClusterRole)$/.test(kind),
  );
  const live = await readObjects(reader, wanted.map(refOf));
  const daemonSet = [...live.values()].find(({ kind }) => kind === 'DaemonSet');
  const hosts = nodesWith(input, 'localDns');
  if (!daemonSet)
    return [
      findingForNodes(hosts, {
        severity: 'error',
        message: `${LOCAL_DNS} is missing, so ${HARM}`,
        remedy: 'Make it again:',
        command: repairCommand(),
      }),
    ];

  const outdated = wanted.map((manifest): Finding | undefined => {
    const ref = describeRef(refOf(manifest));
    const object = live.get(ref);
    const path = object && firstDifference(manifest, object, '');
    if (!object || path === undefined) return undefined;
    const message = `${ref} differs from the cluster's CoreDNS at ${path}`;
    if (appliedHashOf(object) === undefined)
      return { severity: 'warning', message, remedy: 'Someone else created it, so have them change it.' };
    return {
      severity: 'warning',
      message,
      remedy: 'Copy it again:',
      command: repairCommand(),
    };
  });
  const online = hosts.filter(({ ready }) => ready).map(({ name }) => name);
  const unreadyByNode = await nodesMissingDaemonPod((one) => listDaemonPods(reader, one), daemonSet, online);
  const unready = [...unreadyByNode].filter(([, { isServed }]) => !isServed).map(([name]) => ({ name }));
  return [
    ...outdated,
    findingForNodes(unready, {
      severity: 'error',
      message: `${LOCAL_DNS} is not ready, so ${HARM}`,
      remedy: 'See why:',
      command: shellLine('kubectl', '-n', NAMESPACE, 'describe', 'pods', '-l', `app.kubernetes.io/name=${LOCAL_DNS}`),
    }),
  ];
}

async function outdatedPolicy({ reader, settings }: CheckInput, coreDnsLabels: Labels): Promise<Finding | undefined> {
  const { items: policies } = await reader.list(POLICIES, {}, slimPolicy);
  const own = policies.find(({ name }) => name === LOCAL_DNS);
  const wanted = policyForLocalDns(policies, { coreDnsLabels, hubPort: hubPortOf(settings) });
  if (policies.length === 0 || isDeepStrictEqual(own?.spec, wanted)) return undefined;
  return {
    severity: 'warning',
    message: `NetworkPolicy ${LOCAL_DNS} does not allow and deny what CoreDNS's own policies do`,
    remedy: 'See why its controller has not updated it:',
    command: shellLine('kubectl', '-n', NAMESPACE, 'logs', `deployment/${POLICY_CONTROLLER}`),
  };
}

async function stockPodsAtTheEdge(
  { reader, edgeNodes }: CheckInput,
  matchLabels: Labels,
): Promise<Finding | undefined> {
  const selecting = { metadata: { namespace: NAMESPACE }, spec: { selector: { matchLabels } } } as unknown as Manifest;
  const hosts = new Set(await listPodsOf(reader, selecting, ({ spec }) => spec?.nodeName));
  return findingForNodes(
    edgeNodes.filter(({ name }) => hosts.has(name)),
    {
      severity: 'warning',
      message: "the cluster's own DNS has pods on edge nodes, so other nodes lose queries when one goes offline",
      remedy:
        'Give its Deployment the node selector openyurt.io/is-edge-worker=false, and again after each kubeadm upgrade.',
    },
  );
}
