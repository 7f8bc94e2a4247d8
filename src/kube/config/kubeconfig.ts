import { existsSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { unescape } from 'node:querystring';
import { didYouMean, quoted, shortList } from '../../text.js';
import { serverOfPod, SERVICE_ACCOUNT } from '../pod-route.js';
import { kubeconfigError, type KubeconfigFile, readKubeconfigFile } from './kubeconfig-file.js';
import { kubercOf } from './kuberc.js';
import { looksLikeContent } from './local-files.js';
import { proxyFor } from './proxy-choice.js';
import type { Declared, KubeconfigSource, Target } from './target.js';

type Choice = Pick<Target, 'context' | 'namespace' | 'cluster' | 'user'>;

/** Picks the cluster and user as kubectl does: the flag, then $KUBECONFIG, then the home folder, then the pod. */
export async function resolveTarget(source: KubeconfigSource): Promise<Target> {
  const { env, runProgram } = source;
  const { context, namespace, cluster, user } = await choose(source);
  const server = parseServer(cluster);
  const proxy = proxyFor(server, cluster, env);
  // Like kubectl, let credentials in the address win. The address is printed, so it must not keep them.
  const login = { username: unescape(server.username), password: unescape(server.password) };
  server.username = server.password = '';
  const { file, dir } = cluster;
  const basic = { file, dir, ...user, token: undefined, tokenFile: undefined, 'auth-provider': undefined, ...login };
  const target = { context, namespace, server, proxy, cluster, user: login.username ? basic : user, env, runProgram };
  refuseContradictions(target);
  return { ...target, kuberc: kubercOf(source) };
}

async function choose(source: KubeconfigSource): Promise<Choice> {
  const named = namedPaths(source);
  const paths = named.length > 0 ? named : [join(source.homeDir, '.kube', 'config')];
  const files = (await Promise.all(paths.map(readKubeconfigFile))).filter((file) => file !== undefined);
  const context = source.context || files.map((file) => file['current-context']).find(Boolean);
  // Unlike kubectl, do not use the pod if a named file is missing or empty: in CI, that is the runner's cluster.
  const pod = context || named.length > 0 ? undefined : serviceAccount(source.env);
  if (pod) return pod;
  if (files.length > 0) return fromFiles(files, context);
  throw kubeconfigError(
    `No kubeconfig at ${paths.join(', ')}`,
    source.kubeconfig ? 'Check the path given to --kubeconfig.' : 'Pass --kubeconfig FILE, or set KUBECONFIG.',
  );
}

function namedPaths({ kubeconfig, env }: KubeconfigSource): string[] {
  const given = kubeconfig || (env.KUBECONFIG ?? '');
  const paths = kubeconfig ? [kubeconfig] : [...new Set(given.split(delimiter).filter(Boolean))];
  if (looksLikeContent(given) && !paths.some((path) => existsSync(path))) {
    throw kubeconfigError(
      `${kubeconfig ? '--kubeconfig' : 'KUBECONFIG'} holds a file's content or a line break, not a path`,
      'Save the kubeconfig in a file, and give its path.',
    );
  }
  return paths;
}

function serviceAccount(env: KubeconfigSource['env']): Choice | undefined {
  const server = serverOfPod(env);
  if (!server || !existsSync(join(SERVICE_ACCOUNT, 'token'))) return undefined;
  const place = { file: "the pod's ServiceAccount", dir: SERVICE_ACCOUNT };
  const authority = existsSync(join(SERVICE_ACCOUNT, 'ca.crt')) ? 'ca.crt' : undefined;
  return {
    context: 'in-cluster',
    cluster: { ...place, server, 'certificate-authority': authority },
    user: { ...place, tokenFile: 'token' },
  };
}

function fromFiles(files: readonly KubeconfigFile[], contextName: string | undefined): Choice {
  const where = files.map(({ path }) => path).join(', ');
  const contexts = files.flatMap((file) => file.contexts);
  const names = [...new Set(contexts.map(({ name }) => name))];
  const others =
    names.length > 0 ? `Pass --context with one of: ${shortList(names)}.` : 'Pass another with --kubeconfig.';
  if (!contextName) throw kubeconfigError(`No current context is set in ${where}`, others);
  const context = contexts.find(({ name }) => name === contextName)?.context;
  if (!context) {
    throw kubeconfigError(`No context ${quoted(contextName)} in ${where}`, didYouMean(contextName, names) + others);
  }

  // The first file to declare a name wins whole, even with an empty entry.
  const [cluster] = files.flatMap((file) =>
    file.clusters.filter(({ name }) => name === context.cluster).map((entry) => declared(entry.cluster, file)),
  );
  const [user] = files.flatMap((file) =>
    file.users.filter(({ name }) => name === context.user).map((entry) => declared(entry.user, file)),
  );
  const incomplete = (what: string): Error =>
    kubeconfigError(`Context ${quoted(contextName)} names ${what} in ${where}`, `Correct the file. ${others}`);
  if (!cluster?.server) throw incomplete(`cluster ${quoted(context.cluster)}, which has no server`);
  if (context.user && !user && !/^http:/i.test(cluster.server)) {
    throw incomplete(`user ${quoted(context.user)}, who is not`);
  }
  return { context: contextName, namespace: context.namespace, cluster, user };
}

function declared<T extends object>(entry: T | null | undefined, { path }: KubeconfigFile): Declared<Partial<T>> {
  const fields: Partial<T> = entry ?? {};
  return { ...fields, file: path, dir: dirname(resolve(path)) };
}

function parseServer({ server = '', file }: Target['cluster']): URL {
  if (/^https?:\/\//i.test(server) && URL.canParse(server)) return new URL(server);
  throw kubeconfigError(`The cluster's server in ${file} is not a URL`, 'Write it as https://HOST:PORT.');
}

/** Refuses, as kubectl does, settings that leave it unclear who the caller is, or whom to trust. */
function refuseContradictions({ context, server, cluster, user }: Target): void {
  const refuseIf = (found: unknown, { file }: Declared<object>, problem: string): void => {
    if (found) throw kubeconfigError(`Context ${quoted(context)} has ${problem} in ${file}`, 'Correct the file.');
  };
  const authority = cluster['certificate-authority'] ?? cluster['certificate-authority-data'];
  const isInsecure = server.protocol === 'https:' && cluster['insecure-skip-tls-verify'];
  refuseIf(isInsecure && authority, cluster, 'both a certificate authority and insecure-skip-tls-verify');
  if (!user) return;
  const certificate = user['client-certificate'] ?? user['client-certificate-data'];
  const extras = user['as-uid'] ?? (user['as-groups']?.length || Object.keys(user['as-user-extra'] ?? {}).length);
  refuseIf((user.token ?? user.tokenFile) && (user.username ?? user.password), user, 'both a token and a password');
  refuseIf(user.exec && user['auth-provider'], user, 'both exec and auth-provider');
  refuseIf(user.exec && !user.exec.command, user, 'exec with no command');
  refuseIf(certificate && !(user['client-key'] ?? user['client-key-data']), user, 'a client certificate with no key');
  refuseIf(extras && !user.as, user, 'as-uid, as-groups or as-user-extra without as');
}
