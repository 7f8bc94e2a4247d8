import { hash } from 'node:crypto';
import { basename } from 'node:path';
import type { Permission } from '../../kube/rbac.js';
import { readText } from '../system.js';

/** The User-Agent under which the hub caches what Felix watches: every pod, Node, Namespace and policy. */
export const CALICO_NODE = 'calico-node';

/** authorizeClients gives the CNI plugin this User-Agent, so that the hub answers it offline from what Felix has watched. */
export const PLUGIN_USER_AGENT = `${CALICO_NODE}/cni-plugin`;
/** Offline, the plugin's token is calico-node's own with this suffix, which tells the two apart. */
export const LENT_TOKEN_SUFFIX = '~cni-plugin';

const KUBECONFIG = '/etc/cni/net.d/calico-kubeconfig';
const POD_SETUP = ['get pods', 'get nodes', 'get namespaces', 'get clusterinformations', 'patch pods/status'];

/** Whether the plugin makes such a request to start or stop a pod. Its IPAM's requests do not count. */
export const isPodSetup = ({ verb, resource }: Permission): boolean => POD_SETUP.includes(`${verb} ${resource}`);

/** calico-node reads its custom resources with Go's default User-Agent, which any other program may have too. */
export const isCalicoNode = (account: string, userAgent: string): boolean =>
  /\/(calico-node|canal)$/.test(account) && userAgent.startsWith('Go-http-client/');

/** `program` is the path of a process's executable. */
export const isCalicoPlugin = (program: string): boolean => /^calico(-ipam)?( \(deleted\))?$/.test(basename(program));

/** Calico's CNI plugin calls the API from outside any pod, with a kubeconfig that calico-node writes on the host. */
export class CalicoPlugin {
  constructor(private readonly kubeconfig = KUBECONFIG) {}

  /** The kubeconfig has the host's CA once calico-node has restarted on a converted host. */
  trusts(certificate: string): boolean {
    return Buffer.from(this.field('certificate-authority-data'), 'base64').includes(certificate);
  }

  hasToken(token: string): boolean {
    // Digests are compared, so that the time taken tells nothing of the token.
    return hash('sha256', token) === hash('sha256', this.field('token'));
  }

  private field(name: string): string {
    return new RegExp(`^ *${name}: *"?([^"\\s]+)`, 'm').exec(readText(this.kubeconfig) ?? '')?.[1] ?? '';
  }
}
