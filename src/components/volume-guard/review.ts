import * as v from 'valibot';
import type { Arguments } from '../../flags/arguments.js';
import { list, toggle, withDefault } from '../../flags/flag.js';
import { textThat } from '../../flags/forms.js';
import { isObjectName } from '../../names.js';
import { allow, type Answer, readReview, refuse } from '../webhooks/admission-review.js';
import { readListener } from '../webhooks/flags.js';
import { serveReviews } from '../webhooks/review-server.js';
import { patchFor, type VolumeRules } from './volumes.js';

const maybe = (entries: v.ObjectEntries): v.GenericSchema => v.nullish(v.looseObject(entries));
const listOf = (item: v.GenericSchema): v.GenericSchema => v.nullish(v.array(item));
const term = v.looseObject({ matchExpressions: listOf(v.looseObject({ values: listOf(v.string()) })) });
const volume = maybe({
  metadata: maybe({ initializers: maybe({ pending: listOf(v.looseObject({})) }) }),
  spec: maybe({ csi: maybe({}), nodeAffinity: maybe({ required: maybe({ nodeSelectorTerms: listOf(term) }) }) }),
});

export function answerReview(body: unknown, rules: VolumeRules): Answer {
  const asked = readReview(body);
  if (typeof asked === 'string') return asked;
  const { resource, subResource, operation, object } = asked.request;
  if (resource.group !== '' || resource.resource !== 'persistentvolumes')
    return refuse(asked, 'this webhook reviews only persistentvolumes');
  if (subResource !== '') return allow(asked);
  if (!v.is(volume, object)) return refuse(asked, 'request.object is no PersistentVolume');
  return allow(asked, patchFor(operation, object ?? {}, rules));
}

const DRIVER = textThat(
  (name) => isObjectName(name.toLowerCase()),
  "Give a CSI driver's name, such as cinder.csi.openstack.org.",
);

export const GUARD_FLAGS = {
  cloudDrivers: withDefault(
    '',
    list('cloud-drivers', 'More CSI drivers whose volumes attach only in the cloud', DRIVER),
  ),
  initializers: toggle('initializers', 'Also add the initializer pvlabel.kubernetes.io, for Kubernetes up to 1.13'),
};

/** The volume guard, which `yurtctl webhook` runs too. */
export function serveGuard(args: Arguments, signal: AbortSignal, log: (line: string) => void): Promise<void> {
  const [listener, rules] = [readListener(args), args.readAll(GUARD_FLAGS)];
  const hook = { path: '/webhooks/mutate-pv-initializers', answer: (body: unknown) => answerReview(body, rules) };
  return serveReviews(hook, listener, signal, log);
}
