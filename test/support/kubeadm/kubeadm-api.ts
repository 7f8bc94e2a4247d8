// The rig's kubeadm configuration is written as v1beta4. This makes of it what an older kubeadm reads.
import type { Json } from '../control-plane/index.js';

export const KUBEADM_API = 'kubeadm.k8s.io/v1beta4';

const FIRST_WITH_V1BETA4 = 31;
const FIRST_WITH_V1BETA3 = 22;

export function forKubeadm(minor: number, document: Json): Json {
  if (minor >= FIRST_WITH_V1BETA4 || document.apiVersion !== KUBEADM_API) return document;
  const hasV1beta3 = minor >= FIRST_WITH_V1BETA3;
  const rewrite = (key: string, value: Json) => {
    if (key === 'apiVersion') return `kubeadm.k8s.io/${hasV1beta3 ? 'v1beta3' : 'v1beta2'}`;
    // With no startup probes, a busy machine may need several attempts.
    if (key === 'apiServer') return { ...value, timeoutForControlPlane: '10m' };
    if (/extraArgs$/i.test(key)) return Object.fromEntries(value.map(({ name, value }: Json) => [name, value]));
    return !hasV1beta3 && ['patches', 'skipPhases', 'imagePullPolicy'].includes(key) ? undefined : value;
  };
  return JSON.parse(JSON.stringify(document, rewrite));
}

/** An older preflight needs crictl, and insists on pulling images. */
export function kubeadmFlags(minor: number, verb: 'init' | 'join'): string {
  if (minor >= FIRST_WITH_V1BETA4) return '';
  return `--skip-phases=preflight${verb === 'init' ? ',addon/coredns' : ''}`;
}
