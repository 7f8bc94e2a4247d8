import { randomInt } from 'node:crypto';
import { YurtctlError } from '../../errors.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient, KubeReader } from '../../kube/client.js';
import { collectionPath, objectPath } from '../../kube/paths.js';
import type { Secret } from '../../kube/types.js';
import { APP_NAME, NAMESPACE, SERVANT_APP } from '../../releases/keys.js';
import { isoSeconds } from '../../text.js';

export const SECRETS = { apiVersion: 'v1', kind: 'Secret', namespace: NAMESPACE };
export const TYPE = 'bootstrap.kubernetes.io/token';
export const GROUP = 'system:bootstrappers:kubeadm:default-node-token';
const ALPHABET = 'abcdefghijklmnopqrstuvwxyz0123456789';
const SPARE_MS = 5 * 60_000;
const SHORTEST_LIFE_MS = 60 * 60_000;

/** A bootstrap token without its secret half, which only ever travels inside the Secret. */
export interface TokenInfo {
  name: string;
  expiresAt: number;
}

/** Returns undefined for a token with which a hub could not ask for its certificate. */
export function usableToken({ metadata, data = {} }: Secret): TokenInfo | undefined {
  const field = (key: string): string => Buffer.from(data[key] ?? '', 'base64').toString();
  const usable =
    metadata.deletionTimestamp === undefined &&
    metadata.name === `bootstrap-token-${field('token-id')}` &&
    /^[a-z0-9]{6}\.[a-z0-9]{16}$/.test(`${field('token-id')}.${field('token-secret')}`) &&
    field('usage-bootstrap-authentication') === 'true' &&
    field('auth-extra-groups').split(',').includes(GROUP);
  const expiresAt = field('expiration') === '' ? Infinity : Date.parse(field('expiration'));
  return usable && !Number.isNaN(expiresAt) ? { name: metadata.name, expiresAt } : undefined;
}

export function mayTokensRequestCertificates(reader: KubeReader): Promise<boolean> {
  const resourceAttributes = { verb: 'create', group: 'certificates.k8s.io', resource: 'certificatesigningrequests' };
  return reader.isAllowedFor({ groups: [GROUP], resourceAttributes });
}

export const TOKEN_RBAC_HINT = `Bind the ClusterRole system:node-bootstrapper to the group ${GROUP}, as kubeadm does.`;

/** Finds or creates a bootstrap token for the servants, and reuses it for as long as it would outlast a Job. */
export class TokenSource {
  private latest: Promise<TokenInfo | undefined> = Promise.resolve(undefined);

  constructor(
    private readonly client: KubeClient,
    private readonly jobTimeoutMs: number,
  ) {}

  async secretName(): Promise<string> {
    const next = this.latest
      .catch(() => undefined)
      .then((token) => (token && this.lastsLongEnough(token) ? token : this.findOrCreate()));
    this.latest = next;
    return (await next).name;
  }

  private lastsLongEnough({ expiresAt }: TokenInfo): boolean {
    // A Job may start at the end of its timeout, and then run for as long again.
    return expiresAt > this.client.serverNow() + 2 * this.jobTimeoutMs + SPARE_MS;
  }

  private async findOrCreate(): Promise<TokenInfo> {
    if (!(await mayTokensRequestCertificates(this.client))) {
      throw new YurtctlError('TokenNotAllowed', 'Bootstrap tokens may not request certificates here', TOKEN_RBAC_HINT);
    }
    const { items } = await this.client.list(collectionPath(SECRETS), { fieldSelector: `type=${TYPE}` }, usableToken);
    return items.find((token) => this.lastsLongEnough(token)) ?? this.create();
  }

  private async create(): Promise<TokenInfo> {
    const id = randomText(6);
    const name = `bootstrap-token-${id}`;
    const expiresAt = this.client.serverNow() + SHORTEST_LIFE_MS + 2 * this.jobTimeoutMs;
    const stringData = {
      description: 'Lets YurtHub request its first certificate. Created by yurtctl.',
      'token-id': id,
      'token-secret': randomText(16),
      expiration: isoSeconds(expiresAt),
      'usage-bootstrap-authentication': 'true',
      'auth-extra-groups': GROUP,
    };
    const secret = { metadata: { name, labels: { [APP_NAME]: SERVANT_APP } }, type: TYPE, stringData };
    const created = await unlessStatus(this.client.create(collectionPath(SECRETS), secret), 409);
    return created ? { name, expiresAt } : this.findOrCreate();
  }
}

/** Deletes the tokens that any run of yurtctl created for its servants. */
export async function deleteOwnTokens(client: KubeClient): Promise<void> {
  const query = { fieldSelector: `type=${TYPE}`, labelSelector: `${APP_NAME}=${SERVANT_APP}` };
  // A caller who may not list Secrets has created no token.
  const own = await unlessStatus(
    client.list(collectionPath(SECRETS), query, ({ metadata }: Secret) => metadata),
    403,
  );
  for (const { name, uid } of own?.items ?? []) await client.delete(objectPath({ ...SECRETS, name }), { uid });
}

export function randomText(length: number): string {
  return Array.from({ length }, () => ALPHABET.charAt(randomInt(ALPHABET.length))).join('');
}
