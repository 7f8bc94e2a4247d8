import type { Command } from '../../cli/command.js';
import { readSettings } from '../../engine/settings.js';
import { usageError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import { ENDPOINT, TOKEN } from '../../host/config/schemas.js';
import type { NodeResult } from '../../results.js';
import { onThisHost } from '../host-command.js';
import { FLAGS, type JoinOptions } from './options.js';
import { join } from './steps.js';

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
  // These errors quote neither the endpoint nor the token, since a token may have been put in the wrong place.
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
