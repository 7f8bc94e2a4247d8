// The API server acts on some writes only once a cache of its own has caught up.
import { waitFor } from '../wait.js';
import type { Api, Json } from './api.js';

export async function untilEstablished(api: Api, crd: string): Promise<void> {
  // `kubectl wait` fails on a CRD that has no conditions yet.
  await waitFor(`${crd} to be established`, async () => {
    const { status } = await api.get(`/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${crd}`);
    return status.conditions.some(({ type, status }: Json) => type === 'Established' && status === 'True');
  });
}

/** Takes the spec of a SubjectAccessReview. */
export async function untilDenied(api: Api, spec: Json): Promise<void> {
  await waitFor(`the authorizer to deny ${JSON.stringify(spec)}`, async () => {
    const { status } = await api.post('/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec });
    return !status.allowed;
  });
}
