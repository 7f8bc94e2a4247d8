import { list, toggle, type Values, withDefault } from '../../flags/flag.js';
import { ANY_TEXT } from '../../flags/forms.js';

export const APPROVER_FLAGS = {
  tunnel: toggle('tunnel', "Approve the tunnel's certificates too"),
  legacy: toggle('legacy', 'Approve what OpenYurt v0.6.1 asks of the legacy signer, and nothing else'),
  privateHubs: toggle('private-hubs', "Approve no hub's serving certificate, since each host signs its own"),
  addresses: withDefault('', list('hub-addresses', "More addresses that a hub's certificate may have", ANY_TEXT)),
  organizations: withDefault('', list('hub-organizations', "More groups that a hub's identity may have", ANY_TEXT)),
};

/** What the approver may approve beyond its built-in rules, according to the operator's settings. */
export type Allowance = Values<typeof APPROVER_FLAGS>;
