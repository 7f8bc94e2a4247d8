import type { AccessReview, PolicyRule } from './types.js';

/** A permission that a program needs. With no namespace it is needed at the cluster scope. */
export interface Permission {
  verb: string;
  group: string;
  /** The resource with any subresource, as in pods/eviction. A value that starts with a slash is a non-resource URL. */
  resource: string;
  name?: string;
  namespace?: string;
}

export const isUrl = ({ resource }: Permission): boolean => resource.startsWith('/');

export function attributesOf(need: Permission): AccessReview {
  if (isUrl(need)) return { nonResourceAttributes: { verb: need.verb, path: need.resource } };
  const [resource, subresource] = need.resource.split('/');
  return { resourceAttributes: { ...need, resource, subresource } };
}

/** Whether the rule grants the permission, by the RBAC authorizer's matching. */
export function allows(rule: PolicyRule, need: Permission): boolean {
  const has = (list: readonly string[] = [], ...wanted: string[]): boolean =>
    list.some((item) => item === '*' || wanted.includes(item));
  if (!has(rule.verbs, need.verb)) return false;
  if (isUrl(need)) {
    const matches = (url: string): boolean =>
      url.endsWith('*') ? need.resource.startsWith(url.slice(0, -1)) : url === need.resource;
    return (rule.nonResourceURLs ?? []).some(matches);
  }
  return (
    has(rule.apiGroups, need.group) &&
    has(rule.resources, need.resource, need.resource.replace(/^[^/]+\//, '*/')) &&
    (!rule.resourceNames?.length || rule.resourceNames.includes(need.name ?? ''))
  );
}
