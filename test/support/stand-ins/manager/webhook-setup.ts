import { isDeepStrictEqual } from 'node:util';
import type { Api, Json } from '../../control-plane/api.js';
import { createAuthority, type KeyPair } from '../../control-plane/pki.js';
import type { Reviewers } from './admission.js';
import { inform, keyOf, WorkQueue } from './controller.js';

const SECRET = 'yurt-manager-webhook-certs';
const SERVICE = 'yurt-manager-webhook-service';
const TEMPLATE = 'yurt-manager-template';
const RESYNC_MS = 60_000;

const CONFIGURATIONS = ['mutating', 'validating'].map((kind) => ({
  collection: `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations`,
  name: `yurt-manager-${kind}-webhook-configuration`,
}));

/** Keeps the Secret and both configurations filled in, handing on the serving certificate. Resolves after the first pass. */
export async function keepWebhooksSetUp(
  api: Api,
  namespace: string,
  reviewers: Reviewers,
  onCertificate: (pair: KeyPair) => void,
) {
  const queue = new WorkQueue();
  for (const { collection, name } of CONFIGURATIONS) {
    await inform(api, collection, (configuration) => configuration && keyOf(configuration) === name && queue.add(''));
  }
  // Unused here, but the real manager does not start without it.
  await inform(api, '/apis/apiextensions.k8s.io/v1/customresourcedefinitions');
  setInterval(() => queue.add(''), RESYNC_MS);

  await new Promise<void>((resolve) => {
    queue.start(async () => {
      const data = await ensureSecret(api, namespace);
      onCertificate({ cert: atob(data['tls.crt']), key: atob(data['tls.key']) });
      for (const { collection, name } of CONFIGURATIONS) {
        const current = await api.get(`${collection}/${name}`);
        const wanted = filledIn(current, namespace, data['ca-cert.pem'], reviewers);
        if (!isDeepStrictEqual(wanted, { webhooks: [], ...current })) await api.put(`${collection}/${name}`, wanted);
      }
      resolve();
    });
  });
}

async function ensureSecret(api: Api, namespace: string): Promise<Json> {
  const secrets = `/api/v1/namespaces/${namespace}/secrets`;
  const found = await api.tryGet(`${secrets}/${SECRET}`);
  if (found?.data?.['tls.crt']) return found.data;

  const ca = await createAuthority('webhook-ca');
  const host = `${SERVICE}.${namespace}.svc`;
  const { cert, key } = await ca.issue({ commonName: host, hosts: [host] });
  const files = {
    'ca-cert.pem': ca.cert,
    'ca-key.pem': ca.key,
    'cert.pem': cert,
    'key.pem': key,
    'tls.crt': cert,
    'tls.key': key,
  };
  // The real manager writes the whole object anew, so the installer's labels and annotations are lost.
  const secret = { metadata: { name: SECRET, resourceVersion: found?.metadata.resourceVersion }, stringData: files };
  return (await (found ? api.put(`${secrets}/${SECRET}`, secret) : api.post(secrets, secret))).data;
}

/** The hooks first seen are saved in an annotation and rule from then on, so a later edit to `webhooks` is undone. */
function filledIn(configuration: Json, namespace: string, caBundle: string, reviewers: Reviewers): Json {
  const { metadata } = configuration;
  const template = metadata.annotations?.[TEMPLATE] || JSON.stringify(configuration.webhooks ?? []);
  const webhooks = JSON.parse(template)
    .filter(({ clientConfig }: Json) => reviewers.has(clientConfig.service?.path))
    .map((hook: Json) => ({
      ...hook,
      clientConfig: { caBundle, service: { ...hook.clientConfig.service, namespace, name: SERVICE } },
    }));
  return {
    ...configuration,
    metadata: { ...metadata, annotations: { ...metadata.annotations, [TEMPLATE]: template } },
    webhooks,
  };
}
