import * as v from 'valibot';
import { FlagError } from '../errors.js';
import { list, repeated, value } from '../flags/flag.js';
import { mapped, oneOf, textThat, UNCHECKED } from '../flags/forms.js';
import { SERVER } from './addresses.js';
import { hubNamespace } from './security.js';
import { defineSetting } from './setting.js';
import { SITE_SETTINGS } from './site.js';

export const BOOTSTRAP_MODES = ['auto', 'kubeletcertificate', 'token'] as const;

// Hub flags that --hub-arg may not set: the servant or the kubelet relies on them, or a yurtctl flag sets them.
const RESERVED_HUB_FLAGS: ReadonlyMap<string, string> = new Map([
  ['server-addr', 'Use --server-addr.'],
  ['nodepool-name', 'Use --node-pool.'],
  ['namespace', 'Use --hub-namespace.'],
  ...['bootstrap-mode', 'bootstrap-file', 'join-token'].map(
    (name) => [name, 'Use --bootstrap-mode; yurtctl supplies the token.'] as const,
  ),
  ...[
    'node-name',
    'working-mode',
    'root-dir',
    'disk-cache-path',
    'bind-address',
    'bind-proxy-address',
    'serve-port',
    'proxy-port',
  ].map((name) => [name, 'The servant depends on its value, so leave it out.'] as const),
]);

/** Hides all but the flag's name, since its value, or a word with no dash before it, may be a token. */
function nameAlone(arg: string): string {
  const name = /^\s*-[\w-]*[=\s]?/.exec(arg)?.[0] ?? '';
  return name === arg ? arg : `${name}[hidden]`;
}

const ONE_FLAG = textThat(
  /^--[a-z][a-z0-9_-]*(=|$)/,
  'Give one flag of the hub, as --hub-arg=--NAME=VALUE.',
  nameAlone,
);

const HUB_ARG = mapped(UNCHECKED, (arg, flag) => {
  const name = /^-*([\w-]*)/.exec(arg)?.[1]?.replaceAll('_', '-') ?? '';
  const hint = RESERVED_HUB_FLAGS.get(name);
  if (hint) throw new FlagError(flag, `cannot set --${name}`, hint);
  return ONE_FLAG.parse(arg, flag);
});

export const HUB_FLAGS = {
  serverAddr: defineSetting(list('server-addr', 'https:// addresses at which hubs reach the API server', SERVER), [], {
    shownDefault: "each kubelet's own",
  }),
  hubArgs: defineSetting(
    repeated('hub-arg', "One more flag for the hub, as --hub-arg=--v=4; repeatable. '' clears those recorded", HUB_ARG),
    [],
  ),
  bootstrapMode: defineSetting(
    value('bootstrap-mode', 'How the hub gets its identity: auto, kubeletcertificate or token', oneOf(BOOTSTRAP_MODES)),
    'auto',
    { schema: v.picklist(BOOTSTRAP_MODES), initialIn: (release) => release.defaultBootstrapMode },
  ),
};

/** The settings that decide what runs on a host. */
export const HUB_SETTINGS = { ...HUB_FLAGS, ...SITE_SETTINGS, hubNamespace };

/** Returns every value that --hub-arg passes for one flag of the hub. */
export function hubArgValues(hubArgs: readonly string[], flag: string): string[] {
  return hubArgs.flatMap((arg) => {
    const [, name = '', values = ''] = /^--([^=]+)=(.*)$/.exec(arg) ?? [];
    return name.replaceAll('_', '-') === flag ? values.split(',').filter(Boolean) : [];
  });
}
