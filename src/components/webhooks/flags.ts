import { isIP } from 'node:net';
import { usageError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import { value, type Values, withDefault } from '../../flags/flag.js';
import { FILE, mapped, textThat } from '../../flags/forms.js';

const ADDRESS = textThat((text) => isIP(text) !== 0, 'Give an IP address.');
const PORT = textThat(
  (text) => /^\d{1,5}$/.test(text) && Number(text) < 65536,
  'Give a port, or 0 for any that is free.',
);

export const LISTENER_FLAGS = {
  address: withDefault('0.0.0.0', value('bind-address', 'Address to listen on', ADDRESS)),
  port: withDefault('2730', value('secure-port', 'Port to listen on', mapped(PORT, Number))),
  certFile: withDefault('', value('tls-cert-file', 'Certificate, read again when it changes', FILE)),
  keyFile: withDefault('', value('tls-private-key-file', 'Its key', FILE)),
};

export type Listener = Values<typeof LISTENER_FLAGS>;

export function readListener(args: Arguments): Listener {
  const listener = args.readAll(LISTENER_FLAGS);
  if (listener.certFile && listener.keyFile) return listener;
  throw usageError('The webhook needs a certificate', 'Give --tls-cert-file and --tls-private-key-file.');
}
