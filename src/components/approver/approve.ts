import { pause, repeat } from '../../async.js';
import { messageOf } from '../../errors.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient } from '../../kube/client.js';
import { Mirror } from '../../kube/mirror.js';
import type { CertificateSigningRequest, Service } from '../../kube/types.js';
import type { Allowance } from './allowance.js';
import { entitlementOf } from './rules.js';

const REQUESTS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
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
  /** Called once it has seen every request that there is. */
  onReady?: () => void;
}

/** Runs until the signal fires. It denies nothing, since a request that is not ours may be for another approver. */
export async function approveRequests(
  { client, signal, warn, log, onReady }: Approving,
  given: Allowance,
): Promise<void> {
  const { spec: service } = await client.get<Service>(API_SERVICE);
  const allowance = { ...given, addresses: [...given.addresses, ...(service?.clusterIPs ?? [])] };
  const judge = (request: CertificateSigningRequest): Verdict => {
    const what = request.status?.conditions?.length ? undefined : entitlementOf(request.spec, allowance);
    return { name: request.metadata.name, due: what === undefined ? undefined : { request, what } };
  };

  const inHand = new Set<string>();
  const approve = async ({ name, due }: Verdict): Promise<void> => {
    if (!due || inHand.has(name)) return;
    inHand.add(name);
    try {
      if (await sendApproval(client, due))
        log?.(`Approved ${name}: ${due.request.spec.username ?? ''} gets ${due.what}`);
    } catch (error) {
      warn(`Cannot approve ${name}: ${messageOf(error)}`);
      await pause(RETRY_EVERY_MS, signal);
    } finally {
      inHand.delete(name);
    }
  };
  const requests = new Mirror(client, {
    path: REQUESTS,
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

/** The version makes it fail for a request that was replaced under the same name, or that another has decided. */
function sendApproval(client: KubeClient, { request, what }: Required<Verdict>['due']): Promise<unknown> {
  const { name, resourceVersion } = request.metadata;
  const condition = { type: 'Approved', status: 'True', reason: 'YurtctlApproved', message: `It is ${what}.` };
  const patch = { metadata: { resourceVersion }, status: { conditions: [condition] } };
  return unlessStatus(client.patch(`${REQUESTS}/${encodeURIComponent(name)}/approval`, patch), 404, 409);
}
