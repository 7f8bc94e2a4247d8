import type { KubeadmCluster } from '../kubeadm/index.js';
import { SHARED_NODE } from '../kubeadm/shared-programs.js';
import { waitFor } from '../wait.js';

// It only says which manifest a tag stands for. The hosts have that, and the layers, already.
const SERVER = `
const { readFileSync: read } = require('node:fs');
const [type, digest, size] = process.argv.slice(2);
const tls = { cert: read('/etc/kubernetes/pki/apiserver.crt'), key: read('/etc/kubernetes/pki/apiserver.key') };
require('node:https').createServer(tls, (request, response) => {
  const headers = { 'content-type': type, 'docker-content-digest': digest, 'content-length': size };
  (request.method === 'HEAD' ? response.writeHead(200, headers) : response.writeHead(404)).end();
}).listen(5000);`;

/** Gives the name under which that worker can pull that image from the control plane. */
export async function startRegistry(
  rig: KubeadmCluster,
  host = rig.workers[0],
  image = rig.images.client,
): Promise<string> {
  const { address } = rig.controlPlane;
  const listing = await host.sh(`ctr --namespace k8s.io images list | grep '^${image} '`);
  const [, type, digest] = listing.split(/\s+/);
  const blob = `/var/lib/containerd/io.containerd.content.v1.content/blobs/${digest.replace(':', '/')}`;
  const size = (await host.sh(`wc -c <${blob}`)).trim();
  await rig.controlPlane.sh(
    `cat >/run/registry.cjs; systemd-run ${SHARED_NODE} /run/registry.cjs ${type} ${digest} ${size}`,
    {
      input: SERVER,
    },
  );
  await host.sh(
    'install -D -m 644 /etc/kubernetes/pki/ca.crt /etc/ssl/certs/cluster.crt; systemctl restart containerd',
  );
  await waitFor('the registry', () =>
    host.sh(`curl --head --fail --cacert /etc/ssl/certs/cluster.crt https://${address}:5000/v2/`),
  );
  return `${address}:5000/${image.split('/').at(-1)}`;
}
