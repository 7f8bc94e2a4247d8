// Core kinds, and the two others that are large or frequent enough for protobuf to matter.
const KNOWN = /^\/api\/|^\/apis\/(discovery\.k8s\.io\/v1\/.*endpointslices|coordination\.k8s\.io\/v1\/.*leases)\b/;
const RESOURCE = /^\/apis\/[^/]+\/[^/]+\/./;

/** The hub stalls a watch in protobuf of a kind that is newer than it is. In JSON it passes and caches any kind. */
export const isKnownToHub = (path: string): boolean => KNOWN.test(path) || !RESOURCE.test(path);

/** Returns an Accept header that asks for JSON wherever this one asks for protobuf. client-go decodes either. */
export const withoutProtobuf = (accept = '*/*'): string =>
  accept.replaceAll('application/vnd.kubernetes.protobuf', 'application/json');
