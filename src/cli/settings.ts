import { parseDuration } from '../duration.js';
import { usageError } from '../errors.js';
import { type Arguments, badValue, type Rule } from '../flags/arguments.js';
import { isLabelKey, isObjectName, isPoolName, isUrl, POOL_NAME_RULE } from '../names.js';
import { releaseNamed } from '../releases/index.js';
import { IMAGE_NAMES } from '../releases/release.js';
import { BOOTSTRAP_MODES, type Settings } from '../releases/settings.js';
import { parseToleration } from '../settings/tolerations.js';
import { EVACUATION_FLAGS } from './add-on-flags.js';
import { cloudDrivers, evacuationOptions, noticeOf, plainArguments } from './add-on-options.js';

const HOST = String.raw`(?:[A-Za-z0-9](?:[A-Za-z0-9.-]*[A-Za-z0-9])?|\[[0-9A-Fa-f:.]+\])`;
const PATH_PART = String.raw`[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`;
const REPOSITORY = String.raw`(?:${HOST}(?::\d+)?/)?${PATH_PART}(?:/${PATH_PART})*`;

const matching = (pattern: string, hint: string): Rule => ({
  test: (text) => new RegExp(`^(?:${pattern})$`).test(text),
  hint,
});
/** An empty value clears what an earlier run recorded. */
const orEmpty = ({ test, hint }: Rule): Rule => ({ test: (text) => text === '' || test(text), hint });

const IMAGE = matching(
  String.raw`${REPOSITORY}(?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?`,
  'Give an image such as registry.example.com/openyurt/yurthub:v1.7.0.',
);
export const REGISTRY = matching(
  String.raw`(?:${HOST}(?::\d+)?|${REPOSITORY})/?`,
  'Give a host and path with no scheme or tag, such as registry.example.com/openyurt.',
);
const SERVER = matching(String.raw`https://${HOST}(?::\d{1,5})?/?`, 'Give https://HOST:PORT.');
const HOST_AND_PORT = matching(String.raw`${HOST}:\d{1,5}`, 'Give HOST:PORT.');
const AGENT = matching(
  String.raw`[\w.-]+|\*`,
  'Give the part of a User-Agent before its first slash, such as cilium-agent.',
);
const HUB_ARG = matching(
  String.raw`--[a-z][a-z0-9_-]*(?:=[^]*)?`,
  'Give one flag of the hub, as --hub-arg=--NAME=VALUE.',
);

const TOLERATION: Rule = {
  test: (text) => parseToleration(text) !== undefined,
  hint: 'Give KEY[=VALUE][:EFFECT], such as dedicated:NoSchedule, once for each taint.',
};

// The servant or the kubelet relies on these, or another flag of ours sets them.
const RESERVED_HUB_FLAGS: ReadonlyMap<string, string> = new Map([
  ['server-addr', 'Use --server-addr.'],
  ['nodepool-name', 'Use --node-pool.'],
  ...['bootstrap-mode', 'bootstrap-file', 'join-token'].map(
    (name) => [name, 'Use --bootstrap-mode; yurtctl supplies the token.'] as const,
  ),
  ...[
    'node-name',
    'namespace',
    'working-mode',
    'root-dir',
    'disk-cache-path',
    'bind-address',
    'bind-proxy-address',
    'serve-port',
    'proxy-port',
  ].map((name) => [name, 'The servant depends on its value, so leave it out.'] as const),
]);

/** The settings that the command line gives. */
export function readSettings(args: Arguments): Partial<Settings> {
  const release = args.text('openyurt-version');
  const nodePool = args.text('node-pool', { test: isPoolName, hint: POOL_NAME_RULE });
  const poolFromLabel = args.text('pool-from-label', {
    test: isLabelKey,
    hint: 'Give a label key, such as example.com/site.',
  });
  if (nodePool !== undefined && poolFromLabel !== undefined) {
    throw usageError('--node-pool and --pool-from-label exclude each other', 'Give only one of them.');
  }
  const images = IMAGE_NAMES.flatMap((name) => {
    const image = args.text(`${name}-image`, orEmpty(IMAGE));
    return image === undefined ? [] : [[name, image] as const];
  });
  return {
    release: release === undefined ? undefined : releaseNamed(release).version,
    imageRegistry: args.text('image-registry', REGISTRY)?.replace(/\/$/, ''),
    images: Object.fromEntries(images),
    imagePullSecret: args.text(
      'image-pull-secret',
      orEmpty({ test: isObjectName, hint: "Give a Secret's name, with no namespace." }),
    ),
    tunnel: args.toggle('deploy-yurttunnel'),
    tunnelServerAddress: args.text('yurt-tunnel-server-address', orEmpty(HOST_AND_PORT)),
    serverAddr: args.list('server-addr', SERVER)?.map((address) => address.replace(/\/$/, '')),
    hubArgs: readHubArgs(args),
    bootstrapMode: args.choice('bootstrap-mode', BOOTSTRAP_MODES),
    cacheAgents: args.list('cache-agents', AGENT),
    tolerations: args.repeated('toleration', orEmpty(TOLERATION))?.filter(Boolean),
    readinessKeeper: args.toggle('readiness-keeper'),
    ...readAddOns(args),
    nodePool,
    poolFromLabel,
    autonomy: readAutonomy(args),
  };
}

/** What the DaemonSet would refuse is refused here, before it is on a thousand nodes. */
function readAddOns(args: Arguments): Partial<Settings> {
  const [notice, headers] = [args.text('termination-notice'), args.given('notice-header')?.filter(Boolean)];
  if (headers?.some((header) => /^@|^[^:]*(authorization|token|secret|key|cookie)/i.test(header))) {
    throw usageError(
      '--notice-header cannot carry a secret here: every node can read what convert records',
      'Use a notice file, written by a program that holds the secret.',
    );
  }
  noticeOf('termination-notice', notice || undefined, headers);
  if (
    notice &&
    !isUrl(notice) &&
    (!/^(?!\/var\/(run|lib)\/[^/]+$)(\/[^/]+){3,}$/.test(notice) || /\/\.\.?(\/|$)/.test(notice))
  ) {
    throw badValue(
      'termination-notice',
      notice,
      'Give a URL, or the full path of a file in a folder of its own, such as /run/ups/on-battery.',
    );
  }
  const evacuateArgs = args
    .repeated('evacuate-arg', {
      test: (arg) => /^(--|$)/.test(arg),
      hint: 'Give one flag, as --evacuate-arg=--NAME=VALUE.',
    })
    ?.filter(Boolean);
  for (const arg of evacuateArgs ?? []) plainArguments([arg], EVACUATION_FLAGS);
  evacuationOptions(plainArguments(evacuateArgs ?? [], EVACUATION_FLAGS), 'any');
  return {
    volumeGuard: args.toggle('volume-guard'),
    cloudDrivers: cloudDrivers(args),
    terminationNotice: notice,
    // Headers belong to their address, so a new one does not inherit them.
    noticeHeaders: notice === undefined ? headers : (headers ?? []),
    evacuateArgs,
  };
}

function readHubArgs(args: Arguments): string[] | undefined {
  const hubArgs = args.repeated('hub-arg');
  for (const arg of hubArgs ?? []) {
    // Only the name is shown, because the value may be a token.
    const name = /^-*([\w-]*)/.exec(arg)?.[1]?.replaceAll('_', '-') ?? '';
    const hint = RESERVED_HUB_FLAGS.get(name);
    if (hint) throw usageError(`--hub-arg cannot set --${name}`, hint);
    if (arg !== '' && !HUB_ARG.test(arg)) throw badValue('hub-arg', arg, HUB_ARG.hint);
  }
  return hubArgs?.filter(Boolean);
}

export function readAutonomy(args: Arguments): string | undefined {
  const text = args.text('autonomy-duration');
  if (text === undefined || text === 'forever' || text === 'off') return text;
  const ms = parseDuration(text);
  // OpenYurt reads zero as "never evict".
  if (ms === 0) return 'forever';
  if (ms !== undefined && ms >= 1000) return text;
  throw badValue(
    'autonomy-duration',
    text,
    'Give forever, off, or a duration of 1s or more such as 72h. There is no unit for days.',
  );
}
