import { statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import * as v from 'valibot';
import { YurtctlError } from '../../errors.js';
import { quoted } from '../../text.js';
import type { UserEntry } from './kubeconfig-file.js';
import { readAllowedCommands } from './kuberc.js';
import { causeOf } from './local-files.js';
import type { Declared, Program, Target } from './target.js';

const DEFAULT_API = 'client.authentication.k8s.io/v1beta1';
const CLUSTER_EXTENSION = 'client.authentication.k8s.io/exec';

export interface Login {
  token?: string;
  cert?: string;
  key?: string;
  expiresAt: number;
}

const optionalText = v.nullish(v.string(), '');
const replySchema = v.object({
  apiVersion: optionalText,
  status: v.object({
    token: optionalText,
    clientCertificateData: optionalText,
    clientKeyData: optionalText,
    expirationTimestamp: optionalText,
  }),
});

type Exec = NonNullable<UserEntry['exec']>;

/** client-node's own runner hides prompts, sets no KUBERNETES_EXEC_INFO, and runs once for each parallel request. */
export async function runExecPlugin(
  target: Target,
  exec: Declared<Exec>,
  authority: string | undefined,
  signal: AbortSignal,
): Promise<Login> {
  const { command = '', apiVersion = DEFAULT_API, interactiveMode } = exec;
  const failure = (why: string, hint = 'Run it by itself to see why, or log in again.'): YurtctlError =>
    new YurtctlError('Kubeconfig', `The login command ${quoted(command)} of ${exec.file} ${why}`, hint);

  const path = locate(command, exec.dir, target.env.PATH);
  const allowed = target.kuberc && (await readAllowedCommands(target.kuberc));
  if (allowed && !allowed.some((entry) => locate(entry, '.', target.env.PATH) === path)) {
    const hint = 'If you trust it, put it in credentialPluginAllowlist there, with credentialPluginPolicy: Allowlist.';
    throw failure(`is forbidden by ${target.kuberc?.path ?? ''}`, hint);
  }

  const prepare: Program['prepare'] = (hasTerminal) => {
    if (interactiveMode === 'Always' && !hasTerminal) throw new Error('it needs a terminal (interactiveMode: Always)');
    const interactive = hasTerminal && interactiveMode !== 'Never';
    const cluster = exec.provideClusterInfo ? clusterInfo(target, authority) : undefined;
    const info = JSON.stringify({ kind: 'ExecCredential', apiVersion, spec: { cluster, interactive } });
    const own = Object.fromEntries(exec.env.map(({ name, value }) => [name, value]));
    return { env: { ...target.env, ...own, KUBERNETES_EXEC_INFO: info }, usesStdin: interactive };
  };
  const output = await target
    .runProgram({ command: path, args: exec.args, prepare, signal })
    .catch((error: unknown) => {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw failure(`failed: ${causeOf(error)}`);
      throw failure('was not found', exec.installHint?.trim() ?? 'Install it, or correct the kubeconfig.');
    });

  // No error quotes the output, since it holds credentials.
  const reply = v.safeParse(v.pipe(v.string(), v.trim(), v.parseJson(), replySchema), output);
  if (!reply.success) throw failure('did not print an ExecCredential in JSON');
  if (exec.apiVersion && reply.output.apiVersion && reply.output.apiVersion !== exec.apiVersion) {
    throw failure(`did not answer in ${exec.apiVersion}`, "Update the command, or the kubeconfig's exec.apiVersion.");
  }
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = reply.output.status;
  if (!cert !== !key || !(token || cert)) throw failure('gave neither a token nor a certificate with its key');
  const expiresAt = Date.parse(expirationTimestamp) || Infinity;
  return { token: token || undefined, ...(cert && { cert, key }), expiresAt };
}

/** kubectl searches its own PATH, where Node would search the one that the kubeconfig sets for the command. */
function locate(command: string, dir: string, searchPath = ''): string {
  if (/[\\/]/.test(command)) return resolve(dir, command);
  const candidates = searchPath.split(delimiter).filter(Boolean);
  return candidates.map((folder) => resolve(folder, command)).find(isProgram) ?? command;
}

function isProgram(path: string): boolean {
  try {
    const stats = statSync(path);
    return stats.isFile() && (stats.mode & 0o111) !== 0;
  } catch {
    return false;
  }
}

function clusterInfo({ cluster }: Target, authority: string | undefined): object {
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'certificate-authority-data': authority && Buffer.from(authority).toString('base64'),
    'proxy-url': cluster['proxy-url'],
    'disable-compression': cluster['disable-compression'] || undefined,
    config: cluster.extensions?.find(({ name }) => name === CLUSTER_EXTENSION)?.extension ?? null,
  };
}
