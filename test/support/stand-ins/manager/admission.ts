import type { RequestListener } from 'node:http';
import { json } from 'node:stream/consumers';
import type { Api, Json } from '../../control-plane/api.js';
import { logError } from '../common/program.js';
import { excuser, patchForEndpoints, patchForSlice } from './endpoints.js';
import { POOL_LABEL } from './node-pools.js';
import { isWebhookOn, type ManagerOptions } from './options.js';

/** Takes an AdmissionReview's request and gives its response. */
type Reviewer = (request: Json) => Json;

export type Reviewers = Map<string, Reviewer>;

const ALLOWED = { allowed: true };
const POOL_SCOPED = [
  { group: '', version: 'v1', resource: 'services' },
  { group: 'discovery.k8s.io', version: 'v1', resource: 'endpointslices' },
];

export function reviewersFor(options: ManagerOptions, api: Api): Reviewers {
  const reviewers: Reviewers = new Map();
  const isExcused = excuser(api);
  if (isWebhookOn(options, 'endpoints'))
    reviewers.set('/mutate-core-openyurt-io-v1-endpoints', ({ object }) =>
      patchForEndpoints(object, isExcused).then(patched),
    );
  if (isWebhookOn(options, 'endpointslice'))
    reviewers.set('/mutate-discovery-k8s-io-v1-endpointslice', ({ object }) =>
      patchForSlice(object, isExcused).then(patched),
    );
  if (options.enabled.has('nodepool-controller')) {
    reviewers.set('/mutate-apps-openyurt-io-v1beta2-nodepool', defaultPool);
    reviewers.set('/validate-apps-openyurt-io-v1beta2-nodepool', (request) => validatePool(request, api));
  }
  return reviewers;
}

export function admissionHandler(reviewers: Reviewers): RequestListener {
  return async (incoming, response) => {
    const reviewer = reviewers.get(incoming.url!.split('?')[0]!);
    if (!reviewer) return void response.writeHead(404).end();
    try {
      const { apiVersion, kind, request }: Json = await json(incoming);
      const review = { apiVersion, kind, response: { uid: request.uid, ...(await reviewer(request)) } };
      response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(review));
    } catch (error) {
      logError(error);
      response.writeHead(500).end();
    }
  };
}

function defaultPool({ object: { metadata, spec: given } }: Json) {
  const spec = { type: 'Edge', leaderElectionStrategy: 'random', leaderReplicas: 1, poolScopeMetadata: [], ...given };
  const missing = POOL_SCOPED.filter(
    ({ resource }) => !spec.poolScopeMetadata.some((entry: Json) => entry.resource === resource),
  );
  const patch = [
    { op: 'add', path: '/spec', value: { ...spec, poolScopeMetadata: [...spec.poolScopeMetadata, ...missing] } },
    {
      op: 'add',
      path: '/metadata/labels',
      value: { ...metadata.labels, 'nodepool.openyurt.io/type': spec.type.toLowerCase() },
    },
  ];
  return patched(patch);
}

function patched(patch: Json[]) {
  if (patch.length === 0) return ALLOWED;
  return { ...ALLOWED, patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') };
}

async function validatePool({ operation, object, oldObject }: Json, api: Api) {
  const denied = (message: string) => ({ allowed: false, status: { code: 403, message } });
  if (operation === 'UPDATE' && object.spec?.type !== oldObject.spec?.type)
    return denied("a pool's type cannot change");
  if (operation !== 'DELETE') return ALLOWED;
  const { items } = await api.get(`/api/v1/nodes?labelSelector=${POOL_LABEL}=${oldObject.metadata.name}`);
  return items.length > 0 ? denied('the pool still has nodes') : ALLOWED;
}
