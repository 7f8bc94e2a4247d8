import { isDeepStrictEqual } from 'node:util';
import {
  changeHolds,
  describeScope,
  type Hold,
  HOLDS_UNREAD,
  type HoldScope,
  isPlaced,
  type NewHold,
} from '../../cluster/nodes/holds.js';
import { Refusal } from '../../errors.js';
import { notEmpty, value } from '../../flags/flag.js';
import { textThat } from '../../flags/forms.js';
import type { Change } from '../../results.js';
import { type Session, signatureOf } from '../change-cluster.js';
import type { Facts } from '../facts.js';
import { isNarrowed, type Selection } from '../options.js';
import { selectedIn } from './selection.js';

const LONGEST_REASON = 200;
const REASON = textThat((text) => text.length <= LONGEST_REASON, `Give at most ${LONGEST_REASON} characters.`);

export const HOLD_REASON = notEmpty(
  value('reason', 'Why the nodes are held, for whoever finds them so', REASON),
  'Say why, such as a ticket number.',
);

/** What a hold on this selection covers. A hold on a pool, or on the fleet, also covers nodes that join later. */
export function scopeOf(facts: Facts, selection: Selection): HoldScope {
  if (facts.areHoldsUnread)
    throw new Refusal(
      'Forbidden',
      `No hold can be changed, since ${HOLDS_UNREAD}`,
      'See `yurtctl manifests --role operator`.',
    );
  const nodes = selectedIn(facts, selection).flatMap(({ name }): HoldScope['nodes'] => {
    const { role, pool = '' } = facts.places.get(name) ?? {};
    return role === 'cloud' ? [] : [[name, pool]];
  });
  const isByPool = !isNarrowed({ ...selection, inPools: undefined });
  return { nodes, pools: (isByPool && selection.inPools) || [], fleet: !isNarrowed(selection) };
}

/** Returns the hold, or undefined if existing holds cover it already, so that a rerun writes nothing. */
export function unlessPlaced(holds: readonly Hold[], hold: NewHold): NewHold | undefined {
  // A file's hold ends with its entry, and a revert's with a convert, so neither can replace an explicit hold.
  const alike = holds.filter(
    ({ reason, reverts, isOfFile, isUntilSelected }) =>
      reason === hold.reason && reverts === hold.reverts && !isOfFile && !isUntilSelected,
  );
  return isPlaced(alike, hold) ? undefined : hold;
}

export function placeHold(session: Session, hold: NewHold): Promise<void> {
  return changeHolds(session.client, [], [{ ...hold, ...signatureOf(session), except: [] }]);
}

/** The --reason arguments for a suggested command. A reason that begins with a dash needs `=`, or reads as a flag. */
export function reasonFlag(reason: string): string[] {
  return reason.startsWith('-') ? [`--reason=${reason}`] : ['--reason', reason];
}

/** The changes to show in a plan, given each hold and what is left of it. */
export function holdChanges(fates: readonly { hold: Hold; rest: readonly Hold[] }[]): Change[] {
  return fates
    .filter(({ hold, rest }) => !isDeepStrictEqual(rest, [hold]))
    .map(({ hold, rest: [left] }) => ({ setting: 'hold', from: describeScope(hold), to: left && describeScope(left) }));
}
