import { list, orElse, toggle, type Values } from '../../flags/flag.js';
import { ANY_TEXT } from '../../flags/forms.js';

export const APPROVER_FLAGS = {
  tunnel: toggle('tunnel', "Approve the tunnel's certificates too"),
  addresses: orElse('', list('hub-addresses', "More addresses that a hub's certificate may have", ANY_TEXT)),
  organizations: orElse('', list('hub-organizations', "More groups that a hub's identity may have", ANY_TEXT)),
};

/** What the operator's settings add to the rules. */
export type Allowance = Values<typeof APPROVER_FLAGS>;
