import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { shortHash } from '../hash.js';
import type { Manifest } from '../kube/types.js';
import { isUrl } from '../names.js';
import { POD_PROGRAMS } from '../package.js';
import { EVACUATOR, READINESS_KEEPER, VOLUME_GUARD } from './keys.js';
import { render } from './render.js';
import { hasReadinessKeeper, type Settings } from './settings.js';

const NOTICE_MOUNT = '/notice';

/** Each is PEM in base64. */
export interface WebhookCertificate {
  cert: string;
  key: string;
  /** What the API server is to trust. */
  trusted: string;
}

const NO_CERTIFICATE: WebhookCertificate = { cert: '', key: '', trusted: '' };

export function webhooksOf(settings: Settings): string[] {
  return [...(hasReadinessKeeper(settings) ? [READINESS_KEEPER] : []), ...(settings.volumeGuard ? [VOLUME_GUARD] : [])];
}

/** `values` are those that every template gets. */
export function renderAddOns(
  settings: Settings,
  values: object,
  certificates: ReadonlyMap<string, WebhookCertificate> | undefined,
): Manifest[] {
  const { volumeGuard, cloudDrivers, terminationNotice: notice, noticeHeaders, evacuateArgs } = settings;
  const withProgram = (name: string, more: object): Manifest[] => {
    const file = name.replace('yurtctl-', '');
    const program = readFileSync(new URL(`${file}.js`, POD_PROGRAMS), 'utf8');
    const certificate = certificates?.get(name) ?? NO_CERTIFICATE;
    return render(`add-ons/${file}`, { ...values, ...more, certificate, program, programHash: shortHash(program) });
  };
  const noticeArgs = isUrl(notice)
    ? [`--on-notice=${notice}`, ...noticeHeaders.map((header) => `--notice-header=${header}`)]
    : [`--on-notice=${posix.join(NOTICE_MOUNT, posix.basename(notice))}`];
  const evacuator = {
    args: [...noticeArgs, ...evacuateArgs],
    noticeFolder: isUrl(notice) ? '' : posix.dirname(notice),
    mayDelete: evacuateArgs.some((arg) => ['--force', '--force=true'].includes(arg)),
  };
  return [
    ...(hasReadinessKeeper(settings) ? withProgram(READINESS_KEEPER, {}) : []),
    ...(volumeGuard ? withProgram(VOLUME_GUARD, { driversArg: `--cloud-drivers=${cloudDrivers.join()}` }) : []),
    ...(notice === '' ? [] : withProgram(EVACUATOR, evacuator)),
  ];
}
