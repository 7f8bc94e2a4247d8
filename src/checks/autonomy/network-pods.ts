import type { PodInfo } from '../../cluster/pods/pods.js';
import type { Finding } from '../../findings/check.js';
import type { Pod } from '../../kube/types.js';

export const SERVER_VARIABLE = 'KUBERNETES_SERVICE_HOST';

/** The Calico setups that need a server in the cloud, by the environment variable of calico-node that reveals each. */
export const CALICO_NEEDS_CLOUD: Readonly<Record<string, Omit<Finding, 'severity'>>> = {
  FELIX_TYPHAK8SSERVICENAME: {
    message: 'Calico reads through Typha, so pods get no network after an offline reboot',
    remedy:
      "Install Calico from its manifest calico-vxlan.yaml or canal.yaml, which have no Typha, and not by Tigera's operator.",
  },
  ETCD_ENDPOINTS: {
    message: 'Calico keeps its data in etcd, so pods get no network after an offline reboot',
    remedy: 'Move it to the Kubernetes datastore, with `calicoctl datastore migrate`.',
  },
};

/** A pod of kube-proxy or of the CNI, with those of its environment variables that matter offline. */
export type NetworkPod = PodInfo & { variables?: string[] };

export function networkVariablesOf({ spec }: Pod): string[] {
  const names = (spec?.containers ?? []).flatMap(({ env = [] }) => env.map(({ name }) => name));
  return names.filter((name) => name === SERVER_VARIABLE || Object.hasOwn(CALICO_NEEDS_CLOUD, name));
}
