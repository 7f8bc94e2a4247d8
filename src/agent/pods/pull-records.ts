import { parseJson } from '../../stored.js';
import type { Secret } from '../../kube/types.js';
import { type HubCache, keyOfKubelet } from '../cache/files.js';
import { namesIn } from '../processes.js';
import { keepFile, readText } from '../system.js';

interface PullRecord {
  credentialMapping?: Record<string, { kubernetesSecrets?: { uid: string; namespace: string; name: string }[] }>;
}

/**
 * From Kubernetes 1.35 the kubelet records which Secret pulled each image, by its uid, and pulls again for any other.
 * It trusts a Secret that was edited. So one that was deleted and made again takes the place of the old one, or its
 * pods could not start offline. No other Secret gains a right to the image.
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
    if (JSON.stringify(record) !== before) keepFile(`${folder}/${name}`, JSON.stringify(record), 0o600);
  }
}
