import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { readKubeconfigFile } from '../kube/config/kubeconfig-file.js';

/** The node that a kubelet's certificate is for. A kubelet writes its kubeconfig before it has one, and may never get it. */
export async function certifiedNodeName(kubeconfig: string): Promise<string | undefined> {
  try {
    const user = (await readKubeconfigFile(kubeconfig))?.users[0]?.user;
    const data = user?.['client-certificate-data'];
    const pem = data
      ? Buffer.from(data, 'base64')
      : await readFile(resolve(dirname(kubeconfig), user?.['client-certificate'] ?? ''));
    return /^CN=system:node:(.+)$/m.exec(new X509Certificate(pem).subject)?.[1];
  } catch {
    return undefined;
  }
}
