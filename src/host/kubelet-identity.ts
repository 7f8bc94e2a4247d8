import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { readKubeconfigFile } from '../kube/config/kubeconfig-file.js';

/** Returns the node name in a kubelet's certificate, or undefined: its kubeconfig can exist with no certificate. */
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
