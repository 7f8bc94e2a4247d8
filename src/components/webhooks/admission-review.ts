import * as v from 'valibot';

const review = v.object({
  // Servers before 1.16 may leave these two out.
  apiVersion: v.optional(v.picklist(['admission.k8s.io/v1', 'admission.k8s.io/v1beta1']), 'admission.k8s.io/v1beta1'),
  kind: v.optional(v.literal('AdmissionReview')),
  request: v.object({
    uid: v.string(),
    operation: v.string(),
    resource: v.object({ group: v.optional(v.string(), ''), resource: v.string() }),
    subResource: v.optional(v.string(), ''),
    userInfo: v.optional(v.unknown()),
    object: v.optional(v.unknown()),
    oldObject: v.optional(v.unknown()),
  }),
});

export type Review = v.InferOutput<typeof review>;

/** The AdmissionReview to send back, or an error message if the request is too malformed to answer. */
export type Answer = object | string;

export function readReview(body: unknown): Review | string {
  const parsed = v.safeParse(review, body, { abortEarly: true });
  if (parsed.success) return parsed.output;
  return `the body is no AdmissionReview: ${v.getDotPath(parsed.issues[0]) ?? 'it'} is missing or ill-formed`;
}

export function allow(asked: Review, patch: readonly object[] = []): object {
  if (patch.length === 0) return respond(asked, { allowed: true });
  const encoded = Buffer.from(JSON.stringify(patch)).toString('base64');
  return respond(asked, { allowed: true, patchType: 'JSONPatch', patch: encoded });
}

export function refuse(asked: Review, message: string): object {
  return respond(asked, { allowed: false, status: { code: 400, message } });
}

function respond({ apiVersion, request }: Review, response: object): object {
  return { apiVersion, kind: 'AdmissionReview', response: { uid: request.uid, ...response } };
}
