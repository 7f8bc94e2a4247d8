import { matchesLabels } from '../../cluster/pods/placement.js';
import type { KubeReader } from '../../kube/client.js';
import type { Labels, LabelSelector } from '../../kube/types.js';
import { NAMESPACE } from '../../releases/keys.js';

export const POLICY_TEMPLATE = 'add-ons/local-dns-policy';

const POLICIES = `/apis/networking.k8s.io/v1/namespaces/${NAMESPACE}/networkpolicies`;
const RESOURCE = { group: 'networking.k8s.io', resource: 'networkpolicies', namespace: NAMESPACE };
// Where the hub is not private, the local pod reaches it over the network.
const TO_HUB = { ports: [{ protocol: 'TCP', port: 10268 }] };

export interface PolicyRules {
  ingress: object[];
  egress: object[];
}

interface NetworkPolicy {
  spec: Partial<PolicyRules> & { podSelector: LabelSelector; policyTypes?: string[] };
}

export const ALLOW_ALL: PolicyRules = { ingress: [{}], egress: [{}] };

/** Returns the rules that allow the local pods what CoreDNS's pods are allowed, or undefined if they may not be read. */
export async function readPolicyRules(reader: KubeReader, coreDnsLabels: Labels): Promise<PolicyRules | undefined> {
  const rights = await Promise.all(['get', 'list'].map((verb) => reader.isAllowed({ ...RESOURCE, verb })));
  if (rights.includes(false)) return undefined;
  const { items } = await reader.list(POLICIES, {}, ({ spec }: NetworkPolicy) => spec);
  const selecting = items.filter(({ podSelector }) => matchesLabels(podSelector, coreDnsLabels));
  const ofType = (type: string): typeof items => selecting.filter(({ policyTypes }) => policyTypes?.includes(type));
  const [inward, outward] = [ofType('Ingress'), ofType('Egress')];
  return {
    ingress: inward.length > 0 ? inward.flatMap(({ ingress = [] }) => ingress) : ALLOW_ALL.ingress,
    egress: outward.length > 0 ? [...outward.flatMap(({ egress = [] }) => egress), TO_HUB] : ALLOW_ALL.egress,
  };
}
