import type { Secret } from '../../kube/types.js';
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
 * though it trusts one that was edited. No other Secret gains a right to the image.
 */
export function followPullSecrets(kubeletRoot: string, cache: Pick<HubCache, 'object'>): void {
  const folder = `${kubeletRoot}/image_manager/pulled`;
  for (const name of namesIn(folder).filter((one) => /^sha256-\w+$/.test(one))) {
    const record = parseJson(readText(`${folder}/${name}`)) as PullRecord | undefined;
    const before = JSON.stringify(record);
    for (const { kubernetesSecrets = [] } of Object.values(record?.credentialMapping ?? {}))
      for (const recorded of kubernetesSecrets) {
        const secret = cache.object(keyOfKubelet('secrets', `${recorded.namespace}/${recorded.name}`));
        recorded.uid = (secret as Secret | undefined)?.metadata.uid ?? recorded.uid;
      }
    if (JSON.stringify(record) !== before) writeFileAtomic(`${folder}/${name}`, JSON.stringify(record), 0o600);
  }
}
