import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { resolve } from 'node:path';
import { messageOf, YurtctlError } from '../../errors.js';
import { isoSeconds, quoted } from '../../text.js';
import { type Login, runExecPlugin } from './exec-plugin.js';
import type { ClusterEntry, UserEntry } from './kubeconfig-file.js';
import { causeOf, LocalFiles, looksLikeContent } from './local-files.js';
import type { Declared, Target } from './target.js';
import { parseCertificate, publicAuthorities, type TlsOptions, tlsOptions } from './tls.js';

// How often kubectl reads a tokenFile again.
const TOKEN_FILE_MS = 60_000;

type PemField = 'certificate-authority' | 'client-certificate' | 'client-key';

export interface Credentials {
  tls: TlsOptions;
  headers: OutgoingHttpHeaders;
  /** The CAs that may have signed the certificate of an https:// proxy. */
  proxyAuthorities?: string[];
  expiresAt: number;
}

/** Reads the target's files, and runs its login command if it has one. */
export class CredentialSource {
  private readonly files = new LocalFiles();
  private lastFileToken: string | undefined;

  constructor(private readonly target: Target) {}

  async load(signal: AbortSignal): Promise<Credentials> {
    const { target } = this;
    const { cluster, user, server, proxy } = target;
    // Like kubectl, send no credentials in the clear.
    if (server.protocol !== 'https:') return { tls: {}, headers: impersonation(user), expiresAt: Infinity };

    const authority = await this.withKubeconfigError(cluster, async () => {
      const pem = await this.pem(cluster, 'certificate-authority');
      if (pem !== undefined) parseCertificate(pem, 'certificate-authority');
      return pem;
    });
    const viaTls = proxy?.protocol === 'https:';
    const roots = authority === undefined || viaTls ? await publicAuthorities(target, this.files) : [];
    const ca = authority === undefined ? roots : [authority];

    return this.withKubeconfigError(user ?? cluster, async () => {
      const { token, cert, key, expiresAt }: Login = user
        ? await this.login(user, authority, signal)
        : { expiresAt: Infinity };
      const authorization = user && (await authorizationOf(user, token));
      const validTo = cert && new Date(parseCertificate(cert, 'the client certificate').validTo);
      // The server would only say "Unauthorized".
      if (validTo && validTo.getTime() < Date.now() && !authorization) {
        throw new Error(`the client certificate expired on ${isoSeconds(validTo.getTime())}`);
      }
      return {
        tls: tlsOptions(target, { ca, cert, key }),
        headers: { ...(authorization && { Authorization: authorization }), ...impersonation(user) },
        proxyAuthorities: viaTls ? [...new Set([...ca, ...roots])] : undefined,
        expiresAt,
      };
    });
  }

  private async login(user: Declared<UserEntry>, authority: string | undefined, signal: AbortSignal): Promise<Login> {
    const { file, dir, exec } = user;
    const cert = await this.pem(user, 'client-certificate');
    const key = cert && (await this.pem(user, 'client-key'));
    const token = await this.token(user);
    // As in kubectl, any other credential switches the login command off.
    if (exec && !token && !cert && !user.username) {
      return runExecPlugin(this.target, { ...exec, file, dir }, authority, signal);
    }
    return { token, cert, key, expiresAt: user.tokenFile ? Date.now() + TOKEN_FILE_MS : Infinity };
  }

  /** tokenFile wins over token. While the file cannot be read, as when it is being replaced, the last token is used. */
  private async token({ token, tokenFile, dir }: Declared<UserEntry>): Promise<string | undefined> {
    if (!tokenFile) return token?.trim();
    try {
      const text = (await this.read('tokenFile', dir, tokenFile)).trim();
      if (text === '') throw new Error(`tokenFile ${resolve(dir, tokenFile)} is empty`);
      return (this.lastFileToken = text);
    } catch (error) {
      const fallback = this.lastFileToken ?? token?.trim();
      if (fallback === undefined) throw error;
      return fallback;
    }
  }

  private async pem(entry: Declared<ClusterEntry & UserEntry>, field: PemField): Promise<string | undefined> {
    const [data, path] = [entry[`${field}-data`], entry[field]];
    if (data === undefined) return path === undefined ? undefined : this.read(field, entry.dir, path);
    if (!/^[\w+/=\s-]+$/.test(data) || data.includes('-----')) throw new Error(`${field}-data is not base64`);
    return Buffer.from(data, 'base64').toString();
  }

  private async read(field: string, dir: string, path: string): Promise<string> {
    return this.files.read(resolve(dir, path)).catch((error: unknown) => {
      if (looksLikeContent(path)) throw new Error(`${field} holds a file's content, not its path`);
      throw new Error(`${field} ${resolve(dir, path)}: ${causeOf(error)}`);
    });
  }

  /** Names the kubeconfig in any error. That is no Refusal, since credentials are reloaded in the middle of a run. */
  private async withKubeconfigError<T>({ file }: Declared<object>, work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (error instanceof YurtctlError) throw error;
      throw new YurtctlError(
        'Kubeconfig',
        `Cannot load the credentials of context ${quoted(this.target.context)} from ${file}: ${messageOf(error)}`,
        'Renew the credentials or correct the file, or pass another with --kubeconfig.',
      );
    }
  }
}

async function authorizationOf(entry: UserEntry, token: string | undefined): Promise<string | undefined> {
  if (token && /[^ -~]/.test(token)) throw new Error('the token has a line break or another character that none has');
  const { username, password = '', 'auth-provider': provider } = entry;
  if (username) return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
  if (token) return `Bearer ${token}`;
  if (!provider) return undefined;
  // client-node is large, and only an auth-provider needs it.
  const { KubeConfig } = await import('@kubernetes/client-node/dist/config.js');
  // Spending the refresh token would end kubectl's session, since the new one is not written back.
  const authProvider = { ...provider, config: { ...provider.config, 'refresh-token': undefined } };
  const config = new KubeConfig();
  config.loadFromOptions({
    clusters: [],
    users: [{ name: 'target', authProvider }],
    contexts: [{ name: 'target', cluster: '', user: 'target' }],
    currentContext: 'target',
  });
  const options: RequestOptions & { headers: { Authorization?: string } } = { headers: {} };
  // A provider's error can quote a token, so it is reported as a missing header.
  await config.applyToHTTPSOptions(options).catch(() => undefined);
  if (options.headers.Authorization) return options.headers.Authorization;
  throw new Error(`auth-provider ${quoted(provider.name)} has no valid token; a kubectl command may renew it`);
}

function impersonation(user: UserEntry | undefined): OutgoingHttpHeaders {
  const headers = Object.entries({
    'Impersonate-User': user?.as,
    'Impersonate-Uid': user?.['as-uid'],
    'Impersonate-Group': user?.['as-groups'],
  });
  for (const [key, values] of Object.entries(user?.['as-user-extra'] ?? {})) {
    const escaped = key.replace(/[^\w!#$&'*+.^`|~-]/gu, (char) =>
      Buffer.from(char).toString('hex').replace(/../g, '%$&'),
    );
    headers.push([`Impersonate-Extra-${escaped}`, values]);
  }
  // Node writes one byte for each character of a header, and the server reads UTF-8.
  const inUtf8 = (value: string): string => Buffer.from(value).toString('latin1');
  return Object.fromEntries(
    headers.flatMap(([name, value]) => (value?.length ? [[name, [value].flat().map(inUtf8)]] : [])),
  );
}
