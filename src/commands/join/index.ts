import type { Command } from '../../cli/command.js';
import { readSettings } from '../../engine/settings.js';
import { usageError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import { list, orElse, toggle, value, type Values } from '../../flags/flag.js';
import { oneOf, textThat, UNCHECKED } from '../../flags/forms.js';
import { CA_HASH, ENDPOINT, TOKEN } from '../../host/config/schemas.js';
import { isLabelKey } from '../../names.js';
import type { NodeResult } from '../../results.js';
import type { Settings } from '../../settings/core.js';
import { IMAGE_FLAGS } from '../../settings/images.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { formOf, HOST_FLAGS, onThisHost } from '../host-command.js';
import { join } from './steps.js';

const RESERVED_LABEL =
  /^(?!([^/]*\.)?(node|kubelet)\.kubernetes\.io\/|topology\.kubernetes\.io\/(zone|region)=)([^/]*\.)?(kubernetes|k8s)\.io\//;
const LABEL = textThat(
  (text) => /^[^=]+=[\w.-]{0,63}$/.test(text) && isLabelKey(text.replace(/=.*/, '')) && !RESERVED_LABEL.test(text),
  'Give KEY=VALUE. A kubelet may not set most keys of kubernetes.io, such as node-role.',
);

const FLAGS = {
  token: value('token', 'Bootstrap token. Put it in --cfg to keep it out of the process list', UNCHECKED),
  caCertHashes: list('discovery-token-ca-cert-hash', "sha256:HASH of the cluster's CA", formOf(CA_HASH)),
  skipsCaVerification: toggle('discovery-token-unsafe-skip-ca-verification', 'Trust whatever server answers'),
  role: orElse('edge', value('node-type', 'edge or cloud', oneOf(['edge', 'cloud']))),
  nodePool: { ...NODE_SETTINGS.nodePool, describe: 'NodePool to join, which must exist', shownDefault: 'as recorded' },
  labels: list('node-labels', 'Labels for the Node, as KEY=VALUE', LABEL),
  yurthub: { ...IMAGE_FLAGS.yurthub, describe: 'Image to take the hub from', shownDefault: 'as recorded' },
  ...HOST_FLAGS,
};

export interface JoinOptions extends Omit<Values<typeof FLAGS>, 'skipsCaVerification'> {
  endpoint?: string;
  /** Absent unless the flag is given, so that the file's value stands. */
  skipsCaVerification?: boolean;
  settings: Partial<Settings>;
}

export const joinCommand: Command = {
  name: 'join',
  operands: { usage: '[HOST:PORT]', most: 1 },
  summary: 'Add this host to a cluster, as an edge node or a cloud node',
  note: 'It needs root, systemd and a running container runtime, and installs the rest.',
  groups: { Options: FLAGS },
  examples: [
    ['192.0.2.1:6443 --token TOKEN --discovery-token-ca-cert-hash sha256:HASH', 'As init printed it'],
    ['--cfg node.yaml --node-pool berlin --artifacts /media/usb', 'With no download'],
  ],
  run: (call) =>
    onThisHost(call, async (context) => {
      const node = await join(context, joinOptions(call.args));
      return { document: { nodes: [node] }, lines: [joinLine(node)] };
    }),
};

function joinOptions(args: Arguments): JoinOptions {
  const [endpoint, options] = [args.words[0]?.replace(/^https:\/\/|\/$/g, ''), args.readAll(FLAGS)];
  const { token, role, nodePool } = options;
  // Neither is quoted, since a token may have been put in the wrong place.
  if (endpoint !== undefined && !ENDPOINT.test(endpoint))
    throw usageError('The endpoint is not HOST:PORT', "Give the API server's address, such as 192.0.2.1:6443.");
  if (token !== undefined && !TOKEN.test(token)) throw usageError('Invalid --token', `It must be ${TOKEN.expected}.`);
  if (role === 'cloud' && nodePool) throw usageError('--node-pool is for edge nodes', 'Leave it out.');
  const { skipsCaVerification } = args.readGiven(FLAGS);
  return { ...options, endpoint, skipsCaVerification, settings: readSettings(args) };
}

function joinLine({ name, role, pool, state }: NodeResult): string {
  const what = `${role === 'edge' ? 'an edge' : 'a cloud'} node${pool ? ` in pool ${pool}` : ''}`;
  return state === 'unchanged' ? `${name} is already ${what}. Nothing to change.` : `${name} has joined as ${what}.`;
}
