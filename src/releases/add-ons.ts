import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { shortHash } from '../hash.js';
import type { Manifest } from '../kube/types.js';
import { isUrl } from '../names.js';
import { POD_PROGRAMS } from '../package.js';
import { EVACUATOR, VOLUME_GUARD } from './keys.js';
import { render } from './render.js';
import type { Settings } from './settings.js';

const NOTICE_MOUNT = '/notice';

/** Each is PEM in base64. */
export interface GuardCertificate {
  cert: string;
  key: string;
  /** What the API server is to trust. */
  trusted: string;
}

export const NO_CERTIFICATE: GuardCertificate = { cert: '', key: '', trusted: '' };

/** `values` are those that every template gets. */
export function renderAddOns(settings: Settings, values: object, certificate: GuardCertificate): Manifest[] {
  const { volumeGuard, cloudDrivers, terminationNotice: notice, noticeHeaders, evacuateArgs } = settings;
  const withProgram = (name: string, more: object): Manifest[] => {
    const file = name.replace('yurtctl-', '');
    const program = readFileSync(new URL(`${file}.js`, POD_PROGRAMS), 'utf8');
    return render(`add-ons/${file}`, { ...values, ...more, program, programHash: shortHash(program) });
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
    ...(volumeGuard
      ? withProgram(VOLUME_GUARD, { certificate, driversArg: `--cloud-drivers=${cloudDrivers.join()}` })
      : []),
    ...(notice === '' ? [] : withProgram(EVACUATOR, evacuator)),
  ];
}
