import { list, toggle, value, type Values, withDefault } from '../../flags/flag.js';
import { oneOf, textThat, UNCHECKED } from '../../flags/forms.js';
import { CA_HASH } from '../../host/config/schemas.js';
import { isLabelKey } from '../../names.js';
import type { Settings } from '../../settings/core.js';
import { IMAGE_FLAGS } from '../../settings/images.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { formOf, HOST_FLAGS } from '../host-command.js';

const RESERVED_LABEL =
  /^(?!([^/]*\.)?(node|kubelet)\.kubernetes\.io\/|topology\.kubernetes\.io\/(zone|region)=)([^/]*\.)?(kubernetes|k8s)\.io\//;
const LABEL = textThat(
  (text) => /^[^=]+=[\w.-]{0,63}$/.test(text) && isLabelKey(text.replace(/=.*/, '')) && !RESERVED_LABEL.test(text),
  'Give KEY=VALUE. A kubelet may not set most keys of kubernetes.io, such as node-role.',
);

export const FLAGS = {
  token: value('token', 'Bootstrap token. Put it in --cfg to keep it out of the process list', UNCHECKED),
  caCertHashes: list('discovery-token-ca-cert-hash', "sha256:HASH of the cluster's CA", formOf(CA_HASH)),
  skipsCaVerification: toggle('discovery-token-unsafe-skip-ca-verification', 'Trust whatever server answers'),
  role: withDefault('edge', value('node-type', 'edge or cloud', oneOf(['edge', 'cloud']))),
  nodePool: { ...NODE_SETTINGS.nodePool, describe: 'NodePool to join, which must exist', shownDefault: 'as recorded' },
  labels: list('node-labels', 'Labels for the Node, as KEY=VALUE', LABEL),
  yurthub: { ...IMAGE_FLAGS.yurthub, describe: 'Image to take the hub from', shownDefault: 'as recorded' },
  ...HOST_FLAGS,
};

export interface JoinOptions extends Omit<Values<typeof FLAGS>, 'skipsCaVerification'> {
  endpoint?: string;
  /** Undefined unless the flag is given, so that the configuration file's value applies. */
  skipsCaVerification?: boolean;
  settings: Partial<Settings>;
}
