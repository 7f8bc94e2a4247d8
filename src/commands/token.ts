import * as tokens from '../cluster/tokens/bootstrap-tokens.js';
import { connect, type Context } from '../engine/connect.js';
import { beforeAnyChange, Refusal } from '../errors.js';
import { hasStatus } from '../kube/api-error.js';
import type { KubeClient } from '../kube/client.js';
import { sample } from '../text.js';

export function createToken(
  context: Context,
  spec: tokens.TokenSpec,
  token = tokens.randomToken(),
): Promise<tokens.TokenSummary & { token: string }> {
  return withClient(context, async (client) => {
    const stored = await tokens.storeToken(client, token, spec).catch((error: unknown) => {
      throw hasStatus(error, 401, 403) ? new Refusal(error.code, error.message, error.hint) : error;
    });
    if (stored) return { token, ...stored };
    throw new Refusal('TokenExists', `Another token has the ID ${token.slice(0, 6)}`, 'Delete it, or use another ID.');
  });
}

/** `now` is by the server's clock, which is the one that ends a token. */
export function listTokens(context: Context): Promise<{ tokens: tokens.TokenSummary[]; now: number }> {
  return withClient(context, async (client) => ({
    tokens: await beforeAnyChange(() => tokens.listTokens(client)),
    now: client.serverNow(),
  }));
}

/** An unknown ID is refused, since a typing mistake must not pass for a revoked token. */
export function deleteTokens(context: Context, ids: readonly string[]): Promise<void> {
  return withClient(context, async (client) => {
    const known = new Set((await beforeAnyChange(() => tokens.listTokens(client))).map(({ id }) => id));
    const unknown = ids.filter((id) => !known.has(id));
    if (unknown.length > 0) {
      const hint = 'Nothing was deleted. `yurtctl token list` shows the IDs.';
      throw new Refusal('UnknownToken', `The cluster has no token ${sample(unknown)}`, hint);
    }
    for (const id of ids) {
      context.signal.throwIfAborted();
      await tokens.deleteToken(client, id);
    }
  });
}

async function withClient<T>(context: Context, work: (client: KubeClient) => Promise<T>): Promise<T> {
  const { client, close } = await beforeAnyChange(() => connect(context));
  try {
    context.signal.throwIfAborted();
    return await work(client);
  } finally {
    close();
  }
}
