import { matchesLabels } from '../../cluster/pods/placement.js';
import { value, withDefault } from '../../flags/flag.js';
import { ANY_TEXT, wholeNumber } from '../../flags/forms.js';
import type { Labels, LabelSelector, Metadata } from '../../kube/types.js';
import { HUB_SECURE_PORT, LOCAL_DNS, NAMESPACE } from '../../releases/keys.js';

/** The Deployment that keeps local DNS's NetworkPolicy in step with those of CoreDNS. */
export const POLICY_CONTROLLER = 'yurtctl-dns-policy';

export const POLICY_CONTROLLER_FLAGS = {
  deployment: withDefault('coredns', value('deployment', "The name of CoreDNS's Deployment", ANY_TEXT)),
  hubPort: withDefault(
    String(HUB_SECURE_PORT),
    value('hub-port', 'The port at which pods reach a hub that is not private', wholeNumber(1)),
  ),
};

export const POLICIES = `/apis/networking.k8s.io/v1/namespaces/${NAMESPACE}/networkpolicies`;

const ALLOW_ALL = [{}];

interface PolicySpec {
  podSelector: LabelSelector;
  policyTypes?: string[];
  ingress?: object[];
  egress?: object[];
}

export interface NetworkPolicy {
  metadata: Metadata;
  spec: PolicySpec;
}

export interface NamedSpec {
  name: string;
  spec: PolicySpec;
}

/** What local DNS's policy depends on, besides the other policies. */
interface PolicyInput {
  coreDnsLabels: Labels;
  hubPort: number;
}

export const slimPolicy = ({ metadata, spec }: NetworkPolicy): NamedSpec => ({ name: metadata.name, spec });

/**
 * Returns the policy that allows the local pods what CoreDNS's pods are allowed, exactly as the API server stores it.
 * The local pods cannot have CoreDNS's labels instead, since its Service would then send other nodes' queries to them.
 */
export function policyForLocalDns(policies: readonly NamedSpec[], { coreDnsLabels, hubPort }: PolicyInput): PolicySpec {
  const selecting = policies
    .filter(({ name, spec }) => name !== LOCAL_DNS && matchesLabels(spec.podSelector, coreDnsLabels))
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .map(({ spec }) => spec);
  const ofType = (type: string): PolicySpec[] => selecting.filter(({ policyTypes }) => policyTypes?.includes(type));
  const [inward, outward] = [ofType('Ingress'), ofType('Egress')];
  const ingress = inward.length > 0 ? inward.flatMap((spec) => spec.ingress ?? []) : ALLOW_ALL;
  const toHub = { ports: [{ protocol: 'TCP', port: hubPort }] };
  return {
    podSelector: { matchLabels: { 'app.kubernetes.io/name': LOCAL_DNS } },
    policyTypes: ['Ingress', 'Egress'],
    ...(ingress.length > 0 && { ingress }),
    egress: outward.length > 0 ? [...outward.flatMap((spec) => spec.egress ?? []), toHub] : ALLOW_ALL,
  };
}
