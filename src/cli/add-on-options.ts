import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import type { EvacuationOptions } from '../components/evacuator/evacuation.js';
import type { Mark } from '../components/evacuator/marks.js';
import type { Notice } from '../components/evacuator/notice-source.js';
import type { WebhookOptions } from '../components/volume-guard/review.js';
import { usageError } from '../errors.js';
import { Arguments, badValue } from '../flags/arguments.js';
import type { Flags } from '../flags/flag.js';
import { splitArguments } from '../flags/pflag.js';
import { causeOf } from '../kube/config/local-files.js';
import { isLabelKey, isObjectName, isUrl } from '../names.js';
import { quoted } from '../text.js';

const DEFAULT_TAINT = 'yurtctl.openyurt.io/evacuating:NoSchedule';
const HEADER = /^([\w!#$%&'*+.^`|~-]+): *([ -~]*)$/;

/** For a command line that convert has written, or is about to: flags of the form --NAME or --NAME=VALUE. */
export function plainArguments(argv: readonly string[], flags: Flags): Arguments {
  const split = splitArguments(argv, flags);
  const given: Record<string, boolean | string[]> = {};
  for (const { name, rawName, value } of split.flags) {
    const kind = Object.hasOwn(flags, name) ? flags[name]?.kind : undefined;
    const isSwitch = kind === 'switch' && [undefined, 'true', 'false'].includes(value);
    if (!isSwitch && (value === undefined || !kind || kind === 'switch')) {
      throw usageError(
        `Cannot pass on ${quoted(rawName)} like that`,
        `Give --NAME=VALUE, or a switch, of: ${Object.keys(flags).join(', ')}.`,
      );
    }
    const earlier = given[name];
    given[name] = isSwitch ? value !== 'false' : [...(Array.isArray(earlier) ? earlier : []), value ?? ''];
  }
  return new Arguments(given, split.words);
}

export function cloudDrivers(args: Arguments): string[] | undefined {
  return args.list('cloud-drivers', {
    test: (name) => isObjectName(name.toLowerCase()),
    hint: "Give a CSI driver's name, such as cinder.csi.openstack.org.",
  });
}

export function webhookOptions(args: Arguments): WebhookOptions {
  const [certFile, keyFile] = [args.raw('tls-cert-file'), args.raw('tls-private-key-file')];
  if (!certFile || !keyFile)
    throw usageError('The webhook needs a certificate', 'Give --tls-cert-file and --tls-private-key-file.');
  const isPort = (text: string): boolean => /^\d{1,5}$/.test(text) && Number(text) < 65536;
  return {
    ...{ certFile, keyFile },
    address: args.text('bind-address', { test: (text) => isIP(text) !== 0, hint: 'Give an IP address.' }) ?? '0.0.0.0',
    port: Number(args.text('secure-port', { test: isPort, hint: 'Give a port, or 0 for any that is free.' }) ?? 2730),
    cloudDrivers: cloudDrivers(args) ?? [],
    initializers: args.toggle('initializers') ?? false,
  };
}

export function evacuationOptions(args: Arguments, node: string | undefined): EvacuationOptions {
  if (node === undefined || !isObjectName(node))
    throw usageError("evacuate needs a node's name", '`yurtctl get nodes` lists them.');
  const withinMs = args.duration('within', 1000) ?? 120_000;
  const systemGraceMs = args.duration('system-pod-grace-period', 0) ?? Math.min(30_000, withinMs / 2);
  if (systemGraceMs >= withinMs)
    throw usageError('--system-pod-grace-period leaves no time for the other pods', 'Make it shorter than --within.');
  const isPod = (text: string): boolean => text.split('/').length === 2 && text.split('/').every(isObjectName);
  const excluded = args.list('exclude-pods', { test: isPod, hint: 'Give NAMESPACE/NAME.' }) ?? [];
  return { node, withinMs, systemGraceMs, excluded, force: args.toggle('force') ?? false, mark: markOf(args) };
}

function markOf(args: Arguments): Mark {
  const annotation = args.text('annotation', { test: isLabelKey, hint: 'Give a key, such as example.com/stopping.' });
  const text = args.text('taint');
  if (annotation !== undefined && text !== undefined)
    throw usageError('--taint and --annotation exclude each other', 'Give only one of them.');
  if (annotation !== undefined) return { annotation };
  // Google's handler wrote KEY:VALUE:EFFECT.
  const form = /^([^=:]+)(?:[=:]([A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?)?)?:(NoSchedule|PreferNoSchedule|NoExecute)$/;
  const [, key = '', value, effect = ''] = form.exec(text ?? DEFAULT_TAINT) ?? [];
  if (isLabelKey(key)) return { taint: { key, value, effect } };
  throw badValue('taint', text ?? '', 'Give KEY[=VALUE]:EFFECT, such as example.com/stopping:NoSchedule.');
}

/** No error quotes a URL or a header, since either may hold a secret. */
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
