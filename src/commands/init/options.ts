import type { ConvertOptions } from '../../conversion/options.js';
import { toggle, value, type Values } from '../../flags/flag.js';
import { CIDR } from '../../host/config/schemas.js';
import { formOf, HOST_FLAGS, NEW_CLUSTER_FLAGS } from '../host-command.js';

export const FLAGS = {
  podSubnet: value('pod-network-cidr', 'Range of the pod addresses; required here or in the file', formOf(CIDR)),
  converts: toggle('convert', 'Also install OpenYurt and its pool, so that nodes can join as edge nodes'),
  dryRun: toggle('dry-run', 'Print the files and commands, and change nothing'),
  ...NEW_CLUSTER_FLAGS,
  ...HOST_FLAGS,
};

export interface InitOptions extends Values<typeof FLAGS> {
  /** The conversion's options. Set only with --convert. */
  conversion?: ConvertOptions;
}
