import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient, KubeReader } from '../../kube/client.js';
import { collectionPath, objectPath } from '../../kube/paths.js';
import type { Secret } from '../../kube/types.js';
import { isoSeconds } from '../../text.js';
import { randomText, SECRETS, TYPE, usableToken } from './servant-tokens.js';

export const TOKEN_USAGES = ['signing', 'authentication'] as const;

const NAME_PREFIX = 'bootstrap-token-';
const USAGE_PREFIX = 'usage-bootstrap-';

export interface TokenSpec {
  /** Zero for a token that never expires. */
  ttlMs: number;
  usages: readonly string[];
  groups: readonly string[];
  description: string;
}

/** All that may be shown of an operator's token: it lacks the secret half. */
export interface TokenSummary {
  id: string;
  expires: string | null;
  usages: string[];
  groups: string[];
  description: string;
}

export function randomToken(): string {
  return `${randomText(6)}.${randomText(16)}`;
}

export async function listTokens(reader: KubeReader): Promise<TokenSummary[]> {
  const slim = (secret: Secret): TokenSummary | undefined =>
    secret.metadata.name.startsWith(NAME_PREFIX) ? summaryOf(secret) : undefined;
  return (await reader.list(collectionPath(SECRETS), { fieldSelector: `type=${TYPE}` }, slim)).items;
}

/** Returns a whole token, secret and all, with which a node could join for another hour at least. */
export async function findJoinToken(reader: KubeReader): Promise<string | undefined> {
  const ifFit = (secret: Secret): string | undefined => {
    const isFit =
      (usableToken(secret)?.expiresAt ?? 0) > reader.serverNow() + 3_600_000 &&
      summaryOf(secret).usages.includes('signing');
    return isFit ? `${fieldOf(secret, 'token-id')}.${fieldOf(secret, 'token-secret')}` : undefined;
  };
  return (await reader.list(collectionPath(SECRETS), { fieldSelector: `type=${TYPE}` }, ifFit)).items[0];
}

/**
 * Returns undefined if another token has this ID. Finding the same token is no error: a response may have been lost.
 */
export async function storeToken(
  client: KubeClient,
  token: string,
  spec: TokenSpec,
): Promise<TokenSummary | undefined> {
  const [id = '', secretHalf] = token.split('.');
  const expiration = isoSeconds(client.serverNow() + spec.ttlMs);
  const stringData = {
    'token-id': id,
    'token-secret': secretHalf,
    ...(spec.ttlMs > 0 && { expiration }),
    ...(spec.description && { description: spec.description }),
    ...(spec.groups.length > 0 && { 'auth-extra-groups': spec.groups.join(',') }),
    ...Object.fromEntries(spec.usages.map((usage) => [USAGE_PREFIX + usage, 'true'])),
  };
  const body = { metadata: { name: NAME_PREFIX + id }, type: TYPE, stringData };
  const stored =
    (await unlessStatus(client.create<Secret>(collectionPath(SECRETS), body), 409)) ??
    (await client.get<Secret>(pathOf(id)));
  return fieldOf(stored, 'token-secret') === secretHalf ? summaryOf(stored) : undefined;
}

export async function deleteToken(client: KubeClient, id: string): Promise<void> {
  await client.delete(pathOf(id), {});
}

function pathOf(id: string): string {
  return objectPath({ ...SECRETS, name: NAME_PREFIX + id });
}

function summaryOf(secret: Secret): TokenSummary {
  return {
    id: secret.metadata.name.slice(NAME_PREFIX.length),
    expires: fieldOf(secret, 'expiration') || null,
    usages: TOKEN_USAGES.filter((usage) => fieldOf(secret, USAGE_PREFIX + usage) === 'true').sort(),
    groups: fieldOf(secret, 'auth-extra-groups').split(',').filter(Boolean),
    description: fieldOf(secret, 'description'),
  };
}

function fieldOf({ data = {} }: Secret, key: string): string {
  return Buffer.from(data[key] ?? '', 'base64').toString();
}
