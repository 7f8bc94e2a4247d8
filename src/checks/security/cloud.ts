import { isUnforgeable } from '../../cluster/nodes/trust.js';
import { requiredTermsOf } from '../../cluster/pods/pods.js';
import type { Check, Finding } from '../../findings/check.js';
import type { Deployment, NodeSelectorTerm, PodSpec } from '../../kube/types.js';
import { TUNNEL_SERVER } from '../../releases/keys.js';
import { byConvertingAnew, byFlag, type Fix, isOurs, type SecurityInput, severityOf } from './input.js';

const TUNNEL_PORT = '10263';

const podOf = ({ spec }: Deployment): PodSpec | undefined => spec?.template.spec;

function byConfining(input: SecurityInput, otherwise: Fix): Fix {
  return byFlag(input, ({ settings, repairCommand }) =>
    settings.confineNodes
      ? otherwise
      : { remedy: 'Close it. No host changes:', command: repairCommand('--confine-nodes') },
  );
}

const AS_EDITED = 'If it has been edited, delete it, and run `yurtctl convert` to make it again.';

export const tunnelCheck: Check<SecurityInput> = {
  name: 'security-tunnel',
  title: 'the tunnel, if there is one, takes requests only from its own host',
  problem: 'the tunnel takes requests from other hosts',
  test(input) {
    const isGuarded = (server: Deployment): boolean =>
      podOf(server)?.containers.some(({ lifecycle }) =>
        lifecycle?.postStart?.exec?.command?.some((word) => word.includes(TUNNEL_PORT)),
      ) ?? false;
    const open = input.deployments.filter((one) => one.metadata.name === TUNNEL_SERVER && !isGuarded(one));
    return open.map((server) => ({
      severity: severityOf(input, 'confineNodes'),
      message: `whoever reaches port ${TUNNEL_PORT} of ${TUNNEL_SERVER} can exec into any edge pod, with no credentials`,
      ...(isOurs(server)
        ? byConfining(input, { remedy: AS_EDITED })
        : byConvertingAnew(
            input,
            `kubectl delete -n ${server.metadata.namespace ?? ''} --ignore-not-found deployment ${TUNNEL_SERVER}`,
          )),
    }));
  },
};

function isPinned(pod: PodSpec | undefined): boolean {
  const isClosed = ({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm): boolean =>
    matchFields.some(({ operator }) => operator === 'In') ||
    matchExpressions.some(({ key, operator }) => isUnforgeable(key) && ['In', 'Exists'].includes(operator));
  return (
    Boolean(pod?.nodeName) ||
    Object.keys(pod?.nodeSelector ?? {}).some(isUnforgeable) ||
    (requiredTermsOf(pod)?.every(isClosed) ?? false)
  );
}

export const placementCheck: Check<SecurityInput> = {
  name: 'security-placement',
  title: 'no edge node can draw a cloud component, and so its token',
  problem: 'an edge node can draw a cloud component, and so its token',
  test(input) {
    if (input.converted?.nodes.length === 1) return undefined;
    const loose = input.deployments.filter((one) => !isPinned(podOf(one)));
    const finding = (some: readonly Deployment[], fix: Fix): Finding | undefined =>
      some[0] && {
        severity: severityOf(input, 'confineNodes'),
        message: `a node that labels itself a cloud node can be given the pods of ${some.map(({ metadata }) => metadata.name).join(', ')}`,
        ...fix,
      };
    const theirs = loose.filter((one) => !isOurs(one));
    return [
      finding(
        loose.filter(isOurs),
        byConfining(input, { remedy: `Name a cloud node with --cloud-nodes. ${AS_EDITED}` }),
      ),
      finding(
        theirs.filter(({ metadata }) => metadata.name !== 'yurt-manager'),
        byConvertingAnew(input),
      ),
      finding(
        theirs.filter(({ metadata }) => metadata.name === 'yurt-manager'),
        {
          remedy:
            'In its affinity, require a label that a kubelet cannot set, such as node-role.kubernetes.io/control-plane.',
        },
      ),
    ];
  },
};
