import { Pkcs10CertificateRequest, SubjectAlternativeNameExtension } from '@peculiar/x509';
import type { Api, Json } from '../../control-plane/api.js';
import { log } from '../common/program.js';
import { inform, keyOf, WorkQueue } from './controller.js';

const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const TUNNEL_CLIENTS = ['tunnel-proxy-client', 'tunnel-agent-client'];

export async function runCsrApprover(reader: Api, writer: Api): Promise<void> {
  const queue = new WorkQueue();
  const requests = await inform(reader, CSRS, (request) => request && queue.add(keyOf(request)));
  queue.start(async (name) => {
    const request = requests.get(name);
    const conditions: Json[] = request?.status.conditions ?? [];
    if (!request || conditions.some(({ type }) => type === 'Approved' || type === 'Denied')) return;
    if (!isOpenYurts(request.spec)) return;
    const approval = { type: 'Approved', status: 'True', reason: 'AutoApproved' };
    await writer.put(`${CSRS}/${name}/approval`, { ...request, status: { conditions: [...conditions, approval] } });
    log(`approved ${name}`);
  });
}

/** Like the real approver, this never asks who made the request. */
function isOpenYurts({ request, signerName, usages }: Json): boolean {
  const { subjectName, extensions } = new Pkcs10CertificateRequest(atob(request));
  const [commonName = ''] = subjectName.getField('CN');
  const organizations = subjectName.getField('O');
  const isNode = commonName.startsWith('system:node:');
  const isOnlyIn = (organization: string) => organizations.length === 1 && organizations[0] === organization;
  const isFor = (signer: string, usage: string) =>
    signerName === `kubernetes.io/${signer}` &&
    [...new Set(usages)].sort().join() === [usage, 'digital signature', 'key encipherment'].sort().join();

  if (isFor('kubelet-serving', 'server auth')) {
    return (
      isNode &&
      isOnlyIn('system:nodes') &&
      extensions.some((extension) => extension instanceof SubjectAlternativeNameExtension)
    );
  }
  if (!isFor('kube-apiserver-client', 'client auth')) return false;
  if (isOnlyIn('openyurt:yurttunnel')) return TUNNEL_CLIENTS.includes(commonName);
  return (
    isNode &&
    organizations.length >= 2 &&
    organizations.every((name) => /^(openyurt:yurthub$|system:nodes$|openyurt:tenant:)/.test(name))
  );
}
