import type { Container } from '../../kube/types.js';

const NAME = '[a-z][a-z0-9-]*';
const QUALIFIED = new RegExp(String.raw`(?<![\w.-])(${NAME})\.([a-z0-9-]+)(?:\.svc\b|(?![\w.-]))`, 'g');
const BARE = new RegExp(String.raw`(?<=://|@)${NAME}(?![\w.@-])|(?<![\w./-])${NAME}(?=:\d+\b)`, 'g');
const CREDENTIALS = /(?<=:\/\/)[^/\s]*@/g;
const NAMES_A_HOST = /HOST|ADDR|SERVER|SERVICE|ENDPOINT|URL/;

/**
 * Returns the Services that a container's spec seems to call. An address in a ConfigMap or in the image is not seen.
 */
export function callsOf(namespace: string, { command = [], args = [], env = [] }: Container): string[] {
  const text = [...command, ...args, ...env.map(({ value }) => value)].join(' ').replace(CREDENTIALS, '');
  const hosts = env.flatMap(({ name, value = '' }) => (NAMES_A_HOST.test(name) && /^[\w-]+$/.test(value) ? value : []));
  return [
    ...[...text.matchAll(QUALIFIED)].map(([, name = '', space = '']) => `${space}/${name}`),
    ...[...(text.match(BARE) ?? []), ...hosts].map((name) => `${namespace}/${name}`),
  ];
}
