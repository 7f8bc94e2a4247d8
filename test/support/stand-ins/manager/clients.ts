import { connect, type Api } from '../../control-plane/api.js';
import { inCluster, readKubeconfig } from '../common/kubeconfig.js';
import type { ControllerName } from './options.js';

const TOKEN_SECONDS = 3600;
// The real manager fixes this before it reads --working-namespace.
const ACCOUNTS = '/api/v1/namespaces/kube-system/serviceaccounts';

export interface Clients {
  /** The pod's own account, which does all listing and watching. */
  base: Api;
  /** The account through which a controller writes. */
  of(controller: ControllerName): Api;
}

export function createClients(kubeconfig: string | undefined): Clients {
  const connection = {
    ...(kubeconfig ? readKubeconfig(kubeconfig) : inCluster()),
    userAgent: 'yurt-manager',
    timeoutMs: 10_000,
  };
  const base = connect(connection);
  return {
    base,
    of: (controller) =>
      connect({
        ...connection,
        cert: undefined,
        key: undefined,
        token: tokenSource(base, `yurt-manager-${controller}`),
      }),
  };
}

function tokenSource(api: Api, name: string): () => Promise<string> {
  let token = '';
  let renewAt = 0;
  return async () => {
    if (Date.now() < renewAt) return token;
    if (!(await api.tryGet(`${ACCOUNTS}/${name}`))) await api.post(ACCOUNTS, { metadata: { name } });
    token = (await api.post(`${ACCOUNTS}/${name}/token`, { spec: { expirationSeconds: TOKEN_SECONDS } })).status.token;
    renewAt = Date.now() + 0.8 * TOKEN_SECONDS * 1000;
    return token;
  };
}
