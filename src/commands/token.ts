import type { CommandRun } from '../cli/call.js';
import type { Command } from '../cli/command.js';
import { withContext } from '../cli/context.js';
import { EXIT } from '../cli/exit.js';
import { tableLines } from '../cli/screen.js';
import * as tokens from '../cluster/tokens/bootstrap-tokens.js';
import { joinCommandFor, readPublicInfo } from '../cluster/tokens/public-info.js';
import { GROUP } from '../cluster/tokens/servant-tokens.js';
import { formatDuration, parseDuration } from '../duration.js';
import { connected } from '../engine/connect.js';
import { readInventory } from '../engine/inventory.js';
import { beforeAnyChange, Refusal, usageError } from '../errors.js';
import { list, namesOf, notEmpty, toggle, value, withDefault } from '../flags/flag.js';
import { ANY_TEXT, anyOf, readAs, textThat } from '../flags/forms.js';
import { TOKEN } from '../host/config/schemas.js';
import { hasStatus } from '../kube/api-error.js';
import type { KubeClient } from '../kube/client.js';
import { shortList } from '../text.js';

const ACTIONS = ['create', 'list', 'delete'];
const ID_OR_TOKEN = /^[a-z0-9]{6}(\.[a-z0-9]{16})?$/;

const TTL = readAs((text) => {
  const ms = parseDuration(text) ?? -1;
  return ms === 0 || ms >= 1000 ? ms : undefined;
}, 'Give 0 for no expiry, or a duration of 1s or more such as 72h. There is no unit for days.');
const EXTRA_GROUP = textThat(
  /^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$/,
  'Give system:bootstrappers: and then lower-case letters, digits, colons or hyphens.',
);

/** The flags of `token create`, with kubeadm's defaults. */
const CREATE_FLAGS = {
  ttlMs: withDefault('24h', value('ttl', 'How long the token lasts; 0 for ever', TTL)),
  usages: withDefault(
    tokens.TOKEN_USAGES.join(),
    notEmpty(
      list('usages', 'What it may be used for', anyOf(tokens.TOKEN_USAGES)),
      'Give it a value, or leave it out.',
    ),
  ),
  groups: withDefault(GROUP, list('groups', 'Extra groups that it authenticates as', EXTRA_GROUP)),
  description: withDefault('', value('description', 'A note on what it is for', ANY_TEXT)),
  printsJoin: toggle('print-join-command', 'Print the whole `yurtctl join` line, and not only the token'),
};

// No error here quotes a word of the command line, since it may be a token.
export const tokenCommand: Command = {
  name: 'token',
  operands: { usage: 'create [TOKEN] | list | delete ID...', most: Number.MAX_SAFE_INTEGER, offers: ACTIONS },
  summary: 'Create, list or delete the bootstrap tokens with which nodes join',
  note: 'They are the same as those of kubeadm. Only create prints a secret.',
  groups: { Create: CREATE_FLAGS },
  examples: [
    ['create --ttl 2h --description shop-17', 'Print a new token'],
    ['create --print-join-command', 'Print the line that joins a new box'],
    ['list', 'Show the ID and expiry of each'],
    ['delete abcdef', 'Revoke one'],
  ],
  run(call) {
    const [action, operands] = [call.action(ACTIONS), call.args.words.slice(1)];
    if (action === 'create') return createToken(call, operands);
    const misplaced = namesOf(CREATE_FLAGS).find((name) => call.args.given(name));
    if (misplaced) throw usageError(`--${misplaced} is for token create only`, 'Leave it out.');
    return action === 'list' ? showTokens(call, operands) : deleteTokens(call, operands);
  },
};

async function createToken(
  call: CommandRun,
  [token = tokens.randomToken(), ...extra]: readonly string[],
): Promise<number> {
  if (extra.length > 0 || !TOKEN.test(token))
    throw usageError(
      'token create takes one token, or none',
      `Leave it out for a random one, or give ${TOKEN.expected}.`,
    );
  const { printsJoin, ...spec } = call.args.readAll(CREATE_FLAGS);
  if (printsJoin && !tokens.TOKEN_USAGES.every((usage) => spec.usages.includes(usage)))
    throw usageError('A token for joining needs both usages', 'Leave out --usages.');
  if (spec.usages.join() === 'signing') call.noEffect(['groups'], 'on a token that is not for authentication');
  const created = await withClient(call, async (client) => {
    const readJoinCommand = async (): Promise<string> =>
      joinCommandFor(await readPublicInfo(client), token, (await readInventory(client)) !== undefined);
    const joinCommand = printsJoin ? await beforeAnyChange(readJoinCommand) : undefined;
    const stored = await tokens.storeToken(client, token, spec).catch((error: unknown) => {
      throw hasStatus(error, 401, 403) ? new Refusal(error.code, error.message, error.hint) : error;
    });
    if (stored) return { ...stored, joinCommand };
    throw new Refusal('TokenExists', `Another token has the ID ${token.slice(0, 6)}`, 'Delete it, or use another ID.');
  });
  if (!(await call.deliver({ ok: true, command: 'token', token, ...created }, [created.joinCommand ?? token])))
    call.log(`warning: the token was created but not shown. \`yurtctl token delete ${created.id}\` revokes it.`);
  return EXIT.ok;
}

async function showTokens(call: CommandRun, operands: readonly string[]): Promise<number> {
  if (operands.length > 0) throw usageError('token list takes no argument', 'Leave it out.');
  // Tokens expire by the API server's clock, not by ours.
  const { found, now } = await withClient(call, async (client) => ({
    found: await beforeAnyChange(() => tokens.listTokens(client)),
    now: client.serverNow(),
  }));
  return call.report({ tokens: found }, tableOf(found, now));
}

/** An unknown ID is refused, since a typing mistake must not pass for a revoked token. */
async function deleteTokens(call: CommandRun, operands: readonly string[]): Promise<number> {
  if (operands.length === 0 || !operands.every((word) => ID_OR_TOKEN.test(word)))
    throw usageError('token delete takes tokens or their IDs', `A token is ${TOKEN.expected}. Its ID is the first 6.`);
  const ids = [...new Set(operands.map((word) => word.slice(0, 6)))];
  await withClient(call, async (client, signal) => {
    const known = new Set((await beforeAnyChange(() => tokens.listTokens(client))).map(({ id }) => id));
    const unknown = ids.filter((id) => !known.has(id));
    if (unknown.length > 0) {
      const hint = 'Nothing was deleted. `yurtctl token list` shows the IDs.';
      throw new Refusal('UnknownToken', `The cluster has no token ${shortList(unknown)}`, hint);
    }
    for (const id of ids) {
      signal.throwIfAborted();
      await tokens.deleteToken(client, id);
    }
  });
  const lines = ids.map((id) => `bootstrap token "${id}" deleted`);
  return call.report({ deleted: ids }, lines);
}

function withClient<T>(call: CommandRun, work: (client: KubeClient, signal: AbortSignal) => Promise<T>): Promise<T> {
  return withContext(call, (context) =>
    connected(context, async (client) => {
      context.signal.throwIfAborted();
      return work(client, context.signal);
    }),
  );
}

function tableOf(found: readonly tokens.TokenSummary[], now: number): string[] {
  const lifeLeft = (expires: string): string =>
    Date.parse(expires) > now ? formatDuration(Date.parse(expires) - now) : '<expired>';
  const rows = [
    ['ID', 'TTL', 'EXPIRES', 'USAGES', 'GROUPS', 'DESCRIPTION'],
    ...found.map(({ id, expires, usages, groups, description }) =>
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
