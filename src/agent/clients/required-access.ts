import type { Permission } from '../../kube/rbac.js';

const VERBS: Readonly<Record<string, string | undefined>> = {
  ...{ GET: 'get', HEAD: 'get', POST: 'create' },
  ...{ PUT: 'update', PATCH: 'patch', DELETE: 'delete' },
};
const NAMESPACE_SUBRESOURCES = ['status', 'finalize'];
const BY_NAME = /^metadata\.name=([\w.:-]+)$/;

/**
 * Returns the permission that the API server requires for a request. The hub parses URLs with the API server's library,
 * so this returns undefined for any URL that those two might read differently from this function.
 */
export function requiredAccessOf(method: string, url: string): Permission | undefined {
  const [spelt = '', search = ''] = url.split(/\?(.*)/s);
  const path = decoded(spelt);
  if (!path?.startsWith('/') || /[#;]/.test(search) || spelt.includes('#')) return undefined;
  const [prefix, ...parts] = path.replace(/^\/+|\/+$/g, '').split('/');
  const group = prefix === 'apis' ? parts.shift() : prefix === 'api' ? '' : undefined;
  if (group === undefined || parts.length < 2) return { verb: method.toLowerCase(), group: '', resource: path };

  parts.shift();
  const pathVerb = parts[0] === 'watch' || parts[0] === 'proxy' ? parts.shift() : undefined;
  const namespace = parts[0] === 'namespaces' ? parts[1] : undefined;
  if (namespace !== undefined && parts.length > 2 && !NAMESPACE_SUBRESOURCES.includes(parts[2] ?? ''))
    parts.splice(0, 2);
  const [resource, name, subresource] = parts;
  const verb = pathVerb ?? VERBS[method];
  const isOdd = (part: string | undefined): boolean => part === '' || part === '.' || part === '..';
  if (!verb || !resource || [namespace, resource, name, subresource].some(isOdd)) return undefined;

  const need = { verb, group, resource: subresource ? `${resource}/${subresource}` : resource, namespace, name };
  if (name !== undefined || (verb !== 'get' && verb !== 'delete')) return need;
  if (verb === 'delete') return { ...need, verb: 'deletecollection' };
  const query = new URLSearchParams(search);
  const isWatch = query.has('watch') && !/^(0|false)$/i.test(query.get('watch') ?? '');
  return { ...need, verb: isWatch ? 'watch' : 'list', name: BY_NAME.exec(query.getAll('fieldSelector').join())?.[1] };
}

function decoded(path: string): string | undefined {
  try {
    return decodeURIComponent(path);
  } catch {
    return undefined;
  }
}
