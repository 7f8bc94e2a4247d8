const DNS_SUBDOMAIN = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;

export const POOL_NAME_RULE = 'A pool name has up to 63 lower-case letters, digits, dots and dashes.';

export function isObjectName(text: string): boolean {
  return text.length <= 253 && DNS_SUBDOMAIN.test(text);
}

/** A pool name must be valid both as an object's name and as a label's value. */
export function isPoolName(text: string): boolean {
  return text.length <= 63 && DNS_SUBDOMAIN.test(text);
}

export function isLabelKey(text: string): boolean {
  const [name = '', prefix, ...extra] = text.split('/').reverse();
  const isName = /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/.test(name);
  return isName && extra.length === 0 && (prefix === undefined || isObjectName(prefix));
}

export function isUrl(text: string): boolean {
  return /^https?:\/\//i.test(text);
}

/** A converted host has the log collector's sources.sh under this name, for `yurtctl site`. */
export const HOST_SOURCES = 'log-sources.sh';
