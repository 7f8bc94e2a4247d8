// Loaded only to complete a value, so that --help does not wait for these imports.
import { CHECK_NAMES } from '../checks/check.js';
import { TOKEN_USAGES } from '../cluster/tokens/bootstrap-tokens.js';
import { RESTART_MODES } from '../plan/options.js';
import { RELEASE_VERSIONS } from '../releases/index.js';
import { BOOTSTRAP_MODES } from '../releases/settings.js';
import type { CommandSpec } from './command-specs.js';

export type Values = readonly string[] | 'files' | 'folders';

const FORMATS = ['text', 'json', 'yaml'];
const CHECKS = [...CHECK_NAMES, 'all'];

/** By `--FLAG`, or by `COMMAND --FLAG` where commands differ. */
export const FLAG_VALUES: ReadonlyMap<string, Values> = new Map<string, Values>([
  ['--output', FORMATS],
  ['get nodes --output', [...FORMATS, 'wide']],
  ['--restart-pods', RESTART_MODES],
  ['--bootstrap-mode', BOOTSTRAP_MODES],
  ['--openyurt-version', RELEASE_VERSIONS],
  ['--autonomy-duration', ['forever', 'off']],
  // On init, join and reset, the checks are kubeadm's.
  ['convert --ignore-preflight-errors', CHECKS],
  ['revert --ignore-preflight-errors', CHECKS],
  ['--sort-by', ['name', 'cpu', 'memory']],
  ['--usages', TOKEN_USAGES],
  ['--cni', ['flannel', 'none']],
  ['--node-type', ['edge', 'cloud']],
  ['--kubeconfig', 'files'],
  ['--cfg', 'files'],
  ['--cri-socket', 'files'],
  ['--on-notice', 'files'],
  ['--tls-cert-file', 'files'],
  ['--tls-private-key-file', 'files'],
  ['--artifacts', 'folders'],
  ['--cert-dir', 'folders'],
]);

export function valuesOf(command: CommandSpec['name'] | undefined, flag: string): Values {
  return FLAG_VALUES.get(`${command ?? ''} --${flag}`) ?? FLAG_VALUES.get(`--${flag}`) ?? [];
}
