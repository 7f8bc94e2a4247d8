import type { ValueType } from '../flags/flag.js';
import { badValue, textThat } from '../flags/forms.js';
import { LOGIN } from '../text.js';

const HOST = String.raw`(?:[A-Za-z0-9](?:[A-Za-z0-9.-]*[A-Za-z0-9])?|\[[0-9A-Fa-f:.]+\])`;
const PATH_PART = String.raw`[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`;
const REPOSITORY = String.raw`(?:${HOST}(?::\d+)?/)?${PATH_PART}(?:/${PATH_PART})*`;

/** Parses a flag's value that must match `pattern` and hold no password. A trailing slash is dropped. */
function address(pattern: string, hint: string): ValueType<string> {
  const form = textThat(new RegExp(`^(?:${pattern})$`), hint);
  return {
    parse(text, flag) {
      if (LOGIN.test(text)) throw badValue(flag, text, `Give no password. ${hint}`);
      return form.parse(text, flag).replace(/\/$/, '');
    },
  };
}

export const IMAGE = address(
  String.raw`${REPOSITORY}(?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?`,
  'Give an image such as registry.example.com/openyurt/yurthub:v1.7.0.',
);
export const REGISTRY = address(
  String.raw`(?:${HOST}(?::\d+)?|${REPOSITORY})/?`,
  'Give a host and path with no scheme or tag, such as registry.example.com/openyurt.',
);
export const SERVER = address(String.raw`https://${HOST}(?::\d{1,5})?/?`, 'Give https://HOST:PORT.');
export const HOST_AND_PORT = address(String.raw`${HOST}:\d{1,5}`, 'Give HOST:PORT.');
