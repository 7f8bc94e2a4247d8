import * as v from 'valibot';
import { patchFor, type VolumeRules } from './volumes.js';

const maybe = (entries: v.ObjectEntries): v.GenericSchema => v.nullish(v.looseObject(entries));
const listOf = (item: v.GenericSchema): v.GenericSchema => v.nullish(v.array(item));

const term = v.looseObject({ matchExpressions: listOf(v.looseObject({ values: listOf(v.string()) })) });
const volume = maybe({
  metadata: maybe({ initializers: maybe({ pending: listOf(v.looseObject({})) }) }),
  spec: maybe({ csi: maybe({}), nodeAffinity: maybe({ required: maybe({ nodeSelectorTerms: listOf(term) }) }) }),
});

const review = v.object({
  // Servers before 1.16 may leave these two out.
  apiVersion: v.optional(v.picklist(['admission.k8s.io/v1', 'admission.k8s.io/v1beta1']), 'admission.k8s.io/v1beta1'),
  kind: v.optional(v.literal('AdmissionReview')),
  request: v.object({
    uid: v.string(),
    operation: v.string(),
    resource: v.object({ group: v.optional(v.string(), ''), resource: v.string() }),
    subResource: v.optional(v.string(), ''),
    object: v.optional(v.unknown()),
  }),
});

/** Gives the AdmissionReview to send back, or else what is wrong with one too malformed to answer. */
export function answerReview(body: unknown, rules: VolumeRules): object | string {
  const parsed = v.safeParse(review, body, { abortEarly: true });
  if (!parsed.success)
    return `the body is no AdmissionReview: ${v.getDotPath(parsed.issues[0]) ?? 'it'} is missing or ill-formed`;
  const { apiVersion, request } = parsed.output;
  const answer = (response: object): object => ({
    apiVersion,
    kind: 'AdmissionReview',
    response: { uid: request.uid, ...response },
  });
  const refuse = (message: string): object => answer({ allowed: false, status: { code: 400, message } });

  const { group, resource } = request.resource;
  if (group !== '' || resource !== 'persistentvolumes') return refuse('this webhook reviews only persistentvolumes');
  if (request.subResource !== '') return answer({ allowed: true });
  if (!v.is(volume, request.object)) return refuse('request.object is no PersistentVolume');
  const patch = patchFor(request.operation, request.object ?? {}, rules);
  if (patch.length === 0) return answer({ allowed: true });
  return answer({
    allowed: true,
    patchType: 'JSONPatch',
    patch: Buffer.from(JSON.stringify(patch)).toString('base64'),
  });
}
