// Fills the cache with what the test tiers would otherwise fetch, one after the other, when they first need it.
import { kubernetesBinaries } from './support/binaries/index.js';
import { debianRootfs } from './support/kubeadm/rootfs.js';

async function fetchKubernetes(): Promise<void> {
  for (const version of [undefined, '1.18', '1.22']) await kubernetesBinaries(version);
}

await Promise.all([debianRootfs(), fetchKubernetes()]);
