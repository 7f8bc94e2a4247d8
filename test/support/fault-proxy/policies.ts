import type { Json } from '../control-plane/index.js';
import { waitFor } from '../wait.js';
import type { FaultRig } from './rig.js';

export const ADMISSION = '/apis/admissionregistration.k8s.io/v1';

/** Waits until the server refuses to create the probe, in these words: admission takes a moment to change. */
export async function untilRefused({ fleet }: FaultRig, collection: string, probe: Json, words: string) {
  await waitFor(`a refusal that says "${words}"`, () =>
    fleet.api.post(`${collection}?dryRun=All`, probe).then(
      () => false,
      (error) => error.message.includes(words) || Promise.reject(error),
    ),
  );
}

/** A real admission policy that denies creating the objects for which the CEL expression `when` is true. */
export async function deny(rig: FaultRig, resource: string, when: string, message: string): Promise<void> {
  const name = `deny-${resource}`;
  const rule = { apiGroups: ['*'], apiVersions: ['*'], operations: ['CREATE'], resources: [resource] };
  await rig.createFor(`${ADMISSION}/validatingadmissionpolicies`, {
    metadata: { name },
    spec: { matchConstraints: { resourceRules: [rule] }, validations: [{ expression: `!(${when})`, message }] },
  });
  await rig.createFor(`${ADMISSION}/validatingadmissionpolicybindings`, {
    metadata: { name },
    spec: { policyName: name, validationActions: ['Deny'] },
  });
}
