import { pause, repeat } from '../../async.js';
import { messageOf } from '../../errors.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import type { CertificateSigningRequest, Service } from '../../kube/types.js';
import type { Allowance } from './allowance.js';
import { entitlementOf } from './rules.js';

const API_SERVICE = '/api/v1/namespaces/default/services/kubernetes';
const RETRY_EVERY_MS = 2000;

interface Verdict {
  name: string;
  /** Set while the request waits for an approval that it is entitled to. */
  due?: { request: CertificateSigningRequest; what: string };
}

export interface Approving {
  client: KubeClient;
  signal: AbortSignal;
  warn: (message: string) => void;
  log?: (line: string) => void;
  /** Called once the approver has listed the existing requests. */
  onReady?: () => void;
}

/**
 * Approves requests until the signal fires. Denies none, since a request that is not ours may be for another approver.
 */
export async function approveRequests(
  { client, signal, warn, log, onReady }: Approving,
  given: Allowance,
): Promise<void> {
  const { spec: service } = await client.get<Service>(API_SERVICE);
  const allowance = { ...given, addresses: [...given.addresses, ...(service?.clusterIPs ?? [])] };
  // Before Kubernetes 1.19 there is no v1.
  const path = `/apis/certificates.k8s.io/${given.legacy ? 'v1beta1' : 'v1'}/certificatesigningrequests`;
  const judge = (request: CertificateSigningRequest): Verdict => {
    const what = request.status?.conditions?.length ? undefined : entitlementOf(request.spec, allowance);
    return { name: request.metadata.name, due: what === undefined ? undefined : { request, what } };
  };

  const inFlight = new Set<string>();
  const approve = async ({ name, due }: Verdict): Promise<void> => {
    if (!due || inFlight.has(name)) return;
    inFlight.add(name);
    try {
      if (await sendApproval(client, path, due))
        log?.(`Approved ${name}: ${due.request.spec.username ?? ''} gets ${due.what}`);
    } catch (error) {
      warn(`Cannot approve ${name}: ${messageOf(error)}`);
      await pause(RETRY_EVERY_MS, signal);
    } finally {
      inFlight.delete(name);
    }
  };
  const requests = new Informer(client, {
    path,
    slim: judge,
    onChange: (verdict, gone) => {
      if (!gone) void approve(verdict);
    },
  });
  try {
    await requests.start();
    onReady?.();
    await repeat(RETRY_EVERY_MS, signal, async () => {
      await Promise.all(requests.values().map(approve));
    });
  } finally {
    requests.stop();
  }
}

/** The resourceVersion makes the update fail if the request was replaced, or someone else has decided it. */
function sendApproval(client: KubeClient, path: string, { request, what }: Required<Verdict>['due']): Promise<unknown> {
  const condition = { type: 'Approved', status: 'True', reason: 'YurtctlApproved', message: `It is ${what}.` };
  const approval = `${path}/${encodeURIComponent(request.metadata.name)}/approval`;
  return unlessStatus(client.update(approval, { ...request, status: { conditions: [condition] } }), 404, 409);
}
