import { load } from 'js-yaml';
import { createHash, X509Certificate } from 'node:crypto';
import * as v from 'valibot';
import { YurtctlError } from '../../errors.js';
import type { KubeReader } from '../../kube/client.js';
import type { ConfigMap } from '../../kube/types.js';
import { shellLine } from '../../text.js';

const cluster = v.object({ server: v.string(), 'certificate-authority-data': v.string() });
const kubeconfig = v.object({ clusters: v.looseTuple([v.object({ cluster })]) });

/** What a cluster tells anyone who wants to join it. */
export interface PublicInfo {
  server: string;
  /** Each CA in PEM, with the hash by which kubeadm pins it. */
  authorities: { pem: string; hash: string }[];
  /** The IDs of the tokens that may be used to join. */
  tokenIds: string[];
}

export async function readPublicInfo(reader: KubeReader): Promise<PublicInfo> {
  const { data = {} } = (await reader.find<ConfigMap>('/api/v1/namespaces/kube-public/configmaps/cluster-info')) ?? {};
  try {
    const [{ cluster }] = v.parse(kubeconfig, load(data.kubeconfig ?? '')).clusters;
    const bundle = Buffer.from(cluster['certificate-authority-data'], 'base64').toString();
    const authorities = (bundle.match(/-----BEGIN CERTIFICATE[^]*?END CERTIFICATE-----/g) ?? []).map((pem) => {
      const key = new X509Certificate(pem).publicKey.export({ type: 'spki', format: 'der' });
      return { pem, hash: `sha256:${createHash('sha256').update(key).digest('hex')}` };
    });
    const tokenIds = Object.keys(data).flatMap((key) => /^jws-kubeconfig-(\w+)$/.exec(key)?.[1] ?? []);
    return { server: cluster.server, authorities, tokenIds };
  } catch (cause) {
    const hint = 'Make it again with `kubeadm init phase bootstrap-token` on a control-plane node.';
    throw new YurtctlError('NoClusterInfo', 'kube-public/cluster-info does not name a server and a CA', hint, {
      cause,
    });
  }
}

export function joinCommandFor(
  { server, authorities }: Omit<PublicInfo, 'tokenIds'>,
  token: string,
  isConverted: boolean,
): string {
  const flags = ['--token', token, '--discovery-token-ca-cert-hash', authorities.map(({ hash }) => hash).join()];
  return shellLine(
    'yurtctl',
    'join',
    server.replace(/^https:\/\//, ''),
    ...flags,
    ...(isConverted ? [] : ['--node-type', 'cloud']),
  );
}
