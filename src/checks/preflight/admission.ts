import { mapConcurrently } from '../../async.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { ObjectStep } from '../../cluster/objects/steps.js';
import { type Check, type Finding, isDenied, unchecked } from '../../findings/check.js';
import { hasStatus, unlessStatus } from '../../kube/api-error.js';
import type { KubeReader } from '../../kube/client.js';
import { collectionPath } from '../../kube/paths.js';
import type { Endpoints, Job, Service, WebhookConfiguration } from '../../kube/types.js';
import { NAMESPACE, SERVANT_APP } from '../../releases/keys.js';
import { convertTask } from '../../servant/actions.js';
import { jobManifest } from '../../servant/job.js';
import { JOBS } from '../../servant/observed.js';
import { servantResources } from '../../servant/resources.js';
import type { Settings } from '../../settings/core.js';
import { type NewPod, newPodsOf } from './scheduling.js';

interface AdmissionInput {
  reader: KubeReader;
  settings: Settings;
  serverMinor: number;
  toConvert: readonly NodeInfo[];
  applies: readonly ObjectStep[];
}

const PODS = collectionPath({ apiVersion: 'v1', kind: 'Pod', namespace: NAMESPACE });

// A webhook that refuses dry runs says nothing about what it would do with a real pod from the Job controller.
const NO_VERDICT = /does not support dry run/;

export const admissionCheck: Check<AdmissionInput> = {
  name: 'admission',
  title: "admission lets the servant's and the components' pods in",
  problem: "admission would refuse some of yurtctl's pods",
  // An admission policy may treat a controller differently from the user, so the dry run can be wrong.
  isAdvisory: true,
  async test({ reader, settings, serverMinor, toConvert: [node], applies }) {
    const dryRun = (what: string, remedy: string, path: string, body: object): Promise<Finding | undefined> =>
      reader.dryRunCreate(path, body).then(
        () => undefined,
        (error: unknown) =>
          isDenied(error) ? unchecked(`these credentials may not try ${what}`) : refusalOf(what, remedy, error),
      );
    const ofComponents = (): Promise<Finding | undefined>[] =>
      newPodsOf(applies).map(({ name, template }) =>
        dryRun(`the pod of ${name}`, 'Allow it in the policy or quota named.', PODS, podFrom(name, template)),
      );
    if (!node) return Promise.all(ofComponents());

    const attempt = { serverMinor, timeoutMs: 0, now: 0, resources: await servantResources(reader) };
    const job = jobManifest(convertTask(settings, node.name, 'edge'), attempt) as Job;
    const remedy = `Allow a privileged pod in ${NAMESPACE} in the policy or quota named.`;
    return Promise.all([
      dryRun("the servant's Job", remedy, collectionPath(JOBS), job),
      dryRun("the servant's pod", remedy, PODS, podFrom(SERVANT_APP, job.spec?.template)),
      ...ofComponents(),
    ]);
  },
};

/**
 * Builds a pod for a dry run. Its name is fixed, because a refusal quotes it. Its ServiceAccount and its own
 * PriorityClass are left out, because they may not exist yet.
 */
function podFrom(name: string, { metadata, spec }: Partial<NewPod['template']> = {}): object {
  const priorityClassName = spec?.priorityClassName === name ? undefined : spec?.priorityClassName;
  return { metadata: { ...metadata, name }, spec: { ...spec, serviceAccountName: undefined, priorityClassName } };
}

function refusalOf(what: string, remedy: string, error: unknown): Finding | undefined {
  // A 409 means that admission passed. A 500 is a webhook that is down, which the check `webhooks` reports.
  if (hasStatus(error, 409, 500)) return undefined;
  if (!hasStatus(error, 400, 403, 422)) throw error;
  if (NO_VERDICT.test(error.detail)) return undefined;
  return { severity: 'error', message: `${what} would be refused: ${error.detail}`, remedy };
}

export const webhooksCheck: Check<Pick<AdmissionInput, 'reader' | 'serverMinor'>> = {
  name: 'webhooks',
  title: 'every webhook that fails closed has a backend',
  problem: 'a webhook that fails closed has no backend',
  isAdvisory: true,
  async test({ reader, serverMinor }) {
    const api = `/apis/admissionregistration.k8s.io/${serverMinor >= 16 ? 'v1' : 'v1beta1'}`;
    const hooks = await Promise.all(
      ['mutating', 'validating'].map(async (type) => {
        const kind = `${type}webhookconfiguration`;
        const failingClosed = ({ metadata, webhooks = [] }: WebhookConfiguration): [string, string][] =>
          webhooks.flatMap(({ failurePolicy, rules = [], clientConfig: { service } }) =>
            failurePolicy === 'Fail' && service && rules.length > 0
              ? [[`${kind}/${metadata.name}`, `${service.namespace}/${service.name}`]]
              : [],
          );
        return (await reader.list(`${api}/${kind}s`, {}, failingClosed)).items.flat();
      }),
    );
    const distinct = [...new Map(hooks.flat().map((hook) => [hook.join(), hook])).values()];
    return mapConcurrently(
      distinct,
      reader.concurrency,
      async ([configuration, service]): Promise<Finding | undefined> => {
        if (await hasBackend(reader, service)) return undefined;
        return {
          severity: 'error',
          message: `${configuration} fails closed, and its Service ${service} has no ready pod`,
          remedy: 'It refuses every write that it matches. Repair its backend, or delete it if it is left over.',
        };
      },
    );
  },
};

async function hasBackend(reader: KubeReader, service: string): Promise<boolean> {
  const [namespace = '', name = ''] = service.split('/').map(encodeURIComponent);
  const path = (resource: string): string => `/api/v1/namespaces/${namespace}/${resource}/${name}`;
  const [found, endpoints] = await Promise.all([
    reader.find<Service>(path('services')),
    unlessStatus(reader.get<Endpoints>(path('endpoints')), 404),
  ]);
  if (found?.spec?.type === 'ExternalName') return true;
  return found !== undefined && (endpoints?.subsets ?? []).some(({ addresses = [] }) => addresses.length > 0);
}
