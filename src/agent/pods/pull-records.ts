import { containersOf, hasRunImage, repositoryOf } from '../../cluster/pods/images.js';
import type { Pod, Secret } from '../../kube/types.js';
import { parseJson } from '../../stored.js';
import { type HubCache, keyOfKubelet } from '../cache/files.js';
import { namesIn } from '../processes.js';
import { readText, writeFileAtomic } from '../system.js';

interface PullRecord {
  credentialMapping?: Record<string, { kubernetesSecrets?: { uid: string; namespace: string; name: string }[] }>;
}

/**
 * Updates the kubelet's pull records with the uid of a recreated pull Secret, or its pods could not start offline. From
 * Kubernetes 1.35 the kubelet records the uid of the Secret that pulled each image, and pulls again for any other,
 * though it trusts one that was edited. The namespace must have a pod here that was given the image already, so a
 * new owner of the namespace's name gains nothing.
 */
export function followPullSecrets(kubeletRoot: string, cache: Pick<HubCache, 'object' | 'pods'>): void {
  const folder = `${kubeletRoot}/image_manager/pulled`;
  for (const name of namesIn(folder).filter((one) => /^sha256-\w+$/.test(one))) {
    const record = parseJson(readText(`${folder}/${name}`)) as PullRecord | undefined;
    const before = JSON.stringify(record);
    for (const [repository, { kubernetesSecrets = [] }] of Object.entries(record?.credentialMapping ?? {}))
      for (const recorded of kubernetesSecrets) {
        const secret = cache.object(keyOfKubelet('secrets', `${recorded.namespace}/${recorded.name}`));
        const uid = (secret as Secret | undefined)?.metadata.uid ?? recorded.uid;
        const isUser = (pod: Pod): boolean => pod.metadata.namespace === recorded.namespace && hasRun(pod, repository);
        if (uid !== recorded.uid && cache.pods().some(isUser)) recorded.uid = uid;
      }
    if (JSON.stringify(record) !== before) writeFileAtomic(`${folder}/${name}`, JSON.stringify(record), 0o600);
  }
}

function hasRun(pod: Pod, repository: string): boolean {
  return containersOf(pod).some((one) => repositoryOf(one.image ?? '') === repository && hasRunImage(pod, one));
}
