import { readFileSync } from 'node:fs';
import { usageError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import { list, repeated, toggle, value, withDefault } from '../../flags/flag.js';
import { duration, FILE, readAs, textThat, UNCHECKED } from '../../flags/forms.js';
import { causeOf } from '../../kube/config/local-files.js';
import { isLabelKey, isObjectName, isUrl } from '../../names.js';
import type { EvacuationOptions } from './evacuation.js';
import type { Notice } from './notice-source.js';

const DEFAULT_TAINT = 'yurtctl.openyurt.io/evacuating:NoSchedule';
const HEADER = /^([\w!#$%&'*+.^`|~-]+): *([ -~]*)$/;
const POD = textThat(
  (text) => text.split('/').length === 2 && text.split('/').every(isObjectName),
  'Give NAMESPACE/NAME.',
);
const ANNOTATION = textThat(isLabelKey, 'Give a key, such as example.com/stopping.');
const TAINT = readAs((text) => {
  // Google's handler wrote KEY:VALUE:EFFECT.
  const form = /^([^=:]+)(?:[=:]([A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?)?)?:(NoSchedule|PreferNoSchedule|NoExecute)$/;
  const [, key = '', value, effect = ''] = form.exec(text) ?? [];
  return isLabelKey(key) ? { key, value, effect } : undefined;
}, 'Give KEY[=VALUE]:EFFECT, such as example.com/stopping:NoSchedule.');

/** The flags of `evacuate` that convert can pass on to the evacuator's DaemonSet. */
export const EVACUATION_FLAGS = {
  withinMs: withDefault('2m', value('within', 'Time until the node stops', duration(1000))),
  systemGraceMs: value('system-pod-grace-period', 'The last part of that time, kept for system pods', duration(0), {
    shownDefault: '30s, or half',
  }),
  excluded: withDefault('', list('exclude-pods', 'Pods to leave, as NAMESPACE/NAME', POD)),
  force: toggle('force', 'When time is short, delete the pods that a disruption budget protects'),
  taint: withDefault(DEFAULT_TAINT, value('taint', 'The mark, as KEY[=VALUE]:EFFECT', TAINT)),
  annotation: value('annotation', 'Mark the node by setting this annotation to true, and not by a taint', ANNOTATION),
};

export const NOTICE_HEADER = repeated(
  'notice-header',
  "A header for the notice's URL, as 'NAME: VALUE'; repeatable",
  UNCHECKED,
);

export const NOTICE_FLAGS = {
  source: value(
    'on-notice',
    "Wait, and evacuate whenever this file exists or this URL gives a notice: true, AWS's or Azure's",
    FILE,
  ),
  headers: { ...NOTICE_HEADER, describe: `${NOTICE_HEADER.describe}. @FILE reads a secret one` },
};

export function evacuationOptions(args: Arguments, node: string | undefined): EvacuationOptions {
  if (node === undefined || !isObjectName(node))
    throw usageError("evacuate needs a node's name", '`yurtctl get nodes` lists them.');
  const { taint, annotation, ...options } = args.readAll(EVACUATION_FLAGS);
  const { withinMs, systemGraceMs = Math.min(30_000, withinMs / 2) } = options;
  if (systemGraceMs >= withinMs)
    throw usageError('--system-pod-grace-period leaves no time for the other pods', 'Make it shorter than --within.');
  if (annotation !== undefined && args.given('taint'))
    throw usageError('--taint and --annotation exclude each other', 'Give only one of them.');
  return { ...options, node, systemGraceMs, mark: annotation === undefined ? { taint } : { annotation } };
}

export function readNotice(args: Arguments): Notice | undefined {
  // An empty header clears nothing here, so it is most likely an unset shell variable, and is refused.
  return noticeOf('on-notice', args.read(NOTICE_FLAGS.source), args.given(NOTICE_HEADER.name));
}

/** Validates a notice's source and headers. No error quotes a URL or a header, since either may hold a secret. */
export function noticeOf(
  flag: string,
  source: string | undefined,
  headers: readonly string[] = [],
): Notice | undefined {
  if (headers.length > 0 && !isUrl(source ?? ''))
    throw usageError("--notice-header is for a notice's URL", `Give --${flag} a URL.`);
  if (source === undefined) return undefined;
  const url = isUrl(source) && URL.canParse(source) ? new URL(source) : undefined;
  if (source === '' || (!url && /^\w+:\/\//.test(source)) || url?.username || url?.password) {
    throw usageError(`Invalid --${flag}`, "Give a file's path, or an http or https URL with no credentials in it.");
  }
  const pairs = headers.map((header): [string, string] => {
    const [, name, value = ''] = HEADER.exec(header.startsWith('@') ? readHeader(header.slice(1)) : header) ?? [];
    if (name === undefined) throw usageError('Invalid --notice-header', "Give 'NAME: VALUE', in ASCII.");
    return [name, value];
  });
  return { source, headers: Object.fromEntries(pairs) };
}

function readHeader(path: string): string {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch (error) {
    throw usageError(`Cannot read ${path}: ${causeOf(error)}`, 'Check the path given to --notice-header.');
  }
}
