import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Json } from '../../control-plane/api.js';

/** What a request asks for, in the API server's terms. `resource` is empty for a path such as /version. */
export interface Target {
  /** The User-Agent up to its first slash. */
  agent: string;
  verb: string;
  group: string;
  version: string;
  resource: string;
  namespace: string;
  name: string;
  subresource: string;
  path: string;
  query: URLSearchParams;
  /** Asked for as a table or as metadata, and so not in the shape that the cache and the filters know. */
  reshaped: boolean;
}

export interface Exchange {
  request: IncomingMessage;
  response: ServerResponse;
  target: Target;
}

const WRITE_VERBS: Record<string, string> = { POST: 'create', PUT: 'update', PATCH: 'patch', DELETE: 'delete' };
const RESOURCE_PATH =
  /^\/(?:api|apis\/(?<group>[^/]+))\/(?<version>[^/]+)\/(?:namespaces\/(?<namespace>[^/]+)\/(?!status$|finalize$))?(?<resource>[^/]+)(?:\/(?<name>[^/]+))?(?:\/(?<subresource>[^/]+).*)?\/?$/;

export function targetOf({
  url = '/',
  method = 'GET',
  headers,
}: Pick<IncomingMessage, 'url' | 'method' | 'headers'>): Target {
  const { pathname: path, searchParams: query } = new URL(`http://hub${url}`);
  const {
    group = '',
    version = '',
    namespace = '',
    resource = '',
    name = '',
    subresource = '',
  } = RESOURCE_PATH.exec(decodeURI(path))?.groups ?? {};
  const watches = query.has('watch') && !/^(0|false)$/i.test(query.get('watch')!);
  const readVerb = name || !resource ? 'get' : watches ? 'watch' : 'list';
  const selectedName = /(?:^|,)metadata\.name==?([^,]+)/.exec(query.get('fieldSelector') ?? '')?.[1];
  return {
    agent: (headers['user-agent'] ?? '').split('/')[0]!.toLowerCase(),
    verb: WRITE_VERBS[method] ?? readVerb,
    name: name ? decodeURIComponent(name) : (selectedName ?? ''),
    reshaped: headers.accept?.includes('as=') === true,
    ...{ group, version, namespace, resource, subresource, path, query },
  };
}

export const isCollectionRead = ({ verb }: Target) => verb === 'list' || verb === 'watch';

/** The real hub lists these once, as the node, and answers every client from that. */
export const isPoolScoped = (target: Target) =>
  isCollectionRead(target) && ['services', 'endpointslices'].includes(target.resource);

export function reply(response: ServerResponse, code: number, body: Json): void {
  response.writeHead(code, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}

const REASONS = {
  400: 'BadRequest',
  403: 'Forbidden',
  404: 'NotFound',
  500: 'InternalError',
  503: 'ServiceUnavailable',
};

export function refuse(response: ServerResponse, code: keyof typeof REASONS, message: string): void {
  reply(response, code, { apiVersion: 'v1', kind: 'Status', status: 'Failure', reason: REASONS[code], code, message });
}
