import { TOKEN_USAGES, type TokenSpec, type TokenSummary } from '../cluster/tokens/bootstrap-tokens.js';
import { GROUP } from '../cluster/tokens/servant-tokens.js';
import { createToken, deleteTokens, listTokens } from '../commands/token.js';
import { formatDuration, parseDuration } from '../duration.js';
import { usageError } from '../errors.js';
import { type Arguments, badValue } from '../flags/arguments.js';
import { didYouMean } from '../text.js';
import type { OutputFormat } from './documents.js';
import { EXIT } from './exit.js';
import { TOKEN_FLAGS } from './flags.js';
import { type Io, writeLines } from './io.js';
import { Screen, tableLines } from './screen.js';
import { withContext } from './simple-command.js';

const ACTIONS = ['create', 'list', 'delete'];
const TOKEN = /^[a-z0-9]{6}\.[a-z0-9]{16}$/;
const ID_OR_TOKEN = /^[a-z0-9]{6}(\.[a-z0-9]{16})?$/;
const FORM = '6 lower-case letters or digits, a dot, and 16 more';

export async function runToken(args: Arguments, format: OutputFormat, io: Io): Promise<number> {
  const { document, lines, ifUnseen = [] } = await perform(args, io);
  const isSeen = await new Screen(io).deliver(format, { ok: true, command: 'token', ...document }, lines);
  if (!isSeen) writeLines(io.stderr, ifUnseen);
  return EXIT.ok;
}

// No error here quotes a word of the command line, since it may be a token.
async function perform(args: Arguments, io: Io): Promise<{ document: object; lines: string[]; ifUnseen?: string[] }> {
  const [action = '', ...operands] = args.words;
  if (!ACTIONS.includes(action)) {
    const hint = `${action && didYouMean(action, ACTIONS)}See \`${io.programName} token --help\`.`;
    throw usageError('token needs one of: create, list, delete', hint);
  }
  if (action === 'create') {
    if (operands.length > 1 || !operands.every((token) => TOKEN.test(token))) {
      throw usageError('token create takes one token, or none', `Leave it out for a random one, or give ${FORM}.`);
    }
    const spec = readSpec(args);
    const created = await withContext(args, io, (context) => createToken(context, spec, operands[0]));
    const unseen = `warning: the token was created but not shown. \`yurtctl token delete ${created.id}\` revokes it.`;
    return { document: created, lines: [created.token], ifUnseen: [unseen] };
  }

  const misplaced = Object.keys(TOKEN_FLAGS).find((name) => args.raw(name) !== undefined);
  if (misplaced) throw usageError(`--${misplaced} is for token create only`, 'Leave it out.');
  if (action === 'list') {
    if (operands.length > 0) throw usageError('token list takes no argument', 'Leave it out.');
    const { tokens, now } = await withContext(args, io, listTokens);
    return { document: { tokens }, lines: tableOf(tokens, now) };
  }
  if (operands.length === 0 || !operands.every((word) => ID_OR_TOKEN.test(word))) {
    throw usageError('token delete takes tokens or their IDs', `A token is ${FORM}. Its ID is the first 6.`);
  }
  const ids = [...new Set(operands.map((word) => word.slice(0, 6)))];
  await withContext(args, io, (context) => deleteTokens(context, ids));
  return { document: { deleted: ids }, lines: ids.map((id) => `bootstrap token "${id}" deleted`) };
}

/** The defaults are kubeadm's. */
function readSpec(args: Arguments): TokenSpec {
  const ttl = args.text('ttl') ?? '24h';
  const ttlMs = parseDuration(ttl);
  if (ttlMs === undefined || (ttlMs > 0 && ttlMs < 1000)) {
    throw badValue(
      'ttl',
      ttl,
      'Give 0 for no expiry, or a duration of 1s or more such as 72h. There is no unit for days.',
    );
  }
  const known: readonly string[] = TOKEN_USAGES;
  const usages =
    args.list('usages', { test: (usage) => known.includes(usage), hint: `Use any of: ${known.join(', ')}.` }) ?? known;
  if (usages.length === 0) throw usageError('--usages is empty', 'Give it a value, or leave it out.');
  const groups = args.list('groups', {
    test: (group) => /^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$/.test(group),
    hint: 'Give system:bootstrappers: and then lower-case letters, digits, colons or hyphens.',
  });
  return { ttlMs, usages, groups: groups ?? [GROUP], description: args.text('description') ?? '' };
}

function tableOf(tokens: readonly TokenSummary[], now: number): string[] {
  const lifeLeft = (expires: string): string =>
    Date.parse(expires) > now ? formatDuration(Date.parse(expires) - now) : '<expired>';
  const rows = [
    ['ID', 'TTL', 'EXPIRES', 'USAGES', 'GROUPS', 'DESCRIPTION'],
    ...tokens.map(({ id, expires, usages, groups, description }) =>
      [
        id,
        expires ? lifeLeft(expires) : '<forever>',
        expires ?? '<never>',
        usages.join(),
        groups.join(),
        description,
      ].map((cell) => cell || '<none>'),
    ),
  ];
  return tableLines(rows);
}
