import { usageError } from '../../errors.js';
import type { ServedResource } from '../../kube/discovery.js';
import type { Permission } from '../../kube/rbac.js';
import type { PolicyRule } from '../../kube/types.js';
import { didYouMean, quoted } from '../../text.js';

export function qualifiedResource({ resource, group }: Permission): string {
  const [main, ...sub] = resource.split('/');
  return group === '' ? resource : [`${main ?? ''}.${group}`, ...sub].join('/');
}

export function describeNeed(need: Permission): string {
  const scope = need.namespace === undefined ? '' : ` in ${need.namespace}`;
  return `${need.verb} ${qualifiedResource(need)}${scope}`;
}

/** Returns every request that these rules allow. */
export function needsOf(rules: readonly PolicyRule[], namespace: string | undefined): Permission[] {
  return rules.flatMap(({ verbs, apiGroups = [], resources = [], resourceNames = [], nonResourceURLs = [] }) =>
    verbs.flatMap((verb) => [
      ...(namespace === undefined ? nonResourceURLs : []).map((resource) => ({ verb, group: '', resource })),
      ...apiGroups.flatMap((group) =>
        resources.flatMap((resource) =>
          (resourceNames.length > 0 ? resourceNames : [undefined]).map((name) => ({
            verb,
            group,
            resource,
            name,
            namespace,
          })),
        ),
      ),
    ]),
  );
}

export const NEED_FORM = /^([a-z*]+):(?:(\/\S*)|([\w*-]+)(\/[a-z-]+)?(?:\.([a-z0-9.-]+))?(\/[a-z-]+)?)$/;

const VERBS =
  'get list watch create update patch delete deletecollection use bind escalate impersonate approve sign attest *'.split(
    ' ',
  );

/** Reads VERB:RESOURCE[.GROUP] with kubectl's spellings. A namespaced resource is needed in `namespace`, or in all. */
export function resolveNeed(
  text: string,
  served: readonly ServedResource[],
  namespace: string | undefined,
): Permission {
  const [, verb = '', url, spelt = '', subBefore, group, subAfter] = NEED_FORM.exec(text) ?? [];
  if (url) return { verb, group: '', resource: url };
  if (!VERBS.includes(verb)) {
    throw usageError(
      `--needs has no verb ${quoted(verb)}`,
      `${didYouMean(verb, VERBS)}Use one of: ${VERBS.join(', ')}.`,
    );
  }
  const found = served.find(
    ({ name, kind, shortNames = [], ...resource }) =>
      (group ?? resource.group) === resource.group &&
      !name.includes('/') &&
      [name, kind.toLowerCase(), ...shortNames].includes(spelt.toLowerCase()),
  );
  if (!found) {
    const names = served.map(({ name, group }) => qualifiedResource({ verb, group, resource: name }));
    const asked = group ? `${spelt}.${group}` : spelt;
    throw usageError(
      `The server has no resource ${quoted(asked)}`,
      `${didYouMean(asked, names)}See \`kubectl api-resources\`.`,
    );
  }
  const resource = found.name + (subBefore ?? subAfter ?? '');
  return { verb, group: found.group, resource, namespace: found.namespaced ? namespace : undefined };
}
