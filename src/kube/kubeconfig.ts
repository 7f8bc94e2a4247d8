import { delimiter, dirname, join, resolve } from 'node:path';
import { didYouMean, quoted, sample } from '../text.js';
import type { ClusterEntry, KubeconfigFile, UserEntry } from './kubeconfig-file.js';
import { kubeconfigError, readKubeconfigFile } from './kubeconfig-file.js';

export interface KubeconfigSource {
  kubeconfig?: string;
  context?: string;
  env: Readonly<Record<string, string | undefined>>;
  homeDir: string;
}

/** An entry with the folder that its relative paths start from. */
export type Declared<T> = T & { dir: string };

export interface Target {
  context: string;
  server: URL;
  cluster: Declared<ClusterEntry>;
  user?: Declared<UserEntry>;
}

/** Picks the cluster and user as kubectl does: the flag, then $KUBECONFIG, then the home folder; the first file wins. */
export async function resolveTarget(source: KubeconfigSource): Promise<Target> {
  const files = await readFiles(source);
  const where = files.map(({ path }) => path).join(', ');
  const contexts = files.flatMap((file) => file.contexts);
  const names = contexts.map(({ name }) => name);
  const choose = names.length > 0 ? `Pass --context with one of: ${sample(names)}.` : 'Pass another with --kubeconfig.';

  const contextName = source.context || files.map((file) => file['current-context']).find(Boolean);
  if (!contextName) throw kubeconfigError(`No current context is set in ${where}`, choose);
  const context = contexts.find(({ name }) => name === contextName)?.context;
  if (!context) {
    throw kubeconfigError(`No context ${quoted(contextName)} in ${where}`, didYouMean(contextName, names) + choose);
  }

  const cluster = firstDeclared(files, (file) => file.clusters.find(({ name }) => name === context.cluster)?.cluster);
  if (!cluster?.server) {
    throw kubeconfigError(
      `Context ${quoted(contextName)} names cluster ${quoted(context.cluster)}, which has no server in ${where}`,
      `Correct the file. ${choose}`,
    );
  }
  const user = firstDeclared(files, (file) => file.users.find(({ name }) => name === context.user)?.user);
  return { context: contextName, server: parseServer(cluster.server, where), cluster, user };
}

async function readFiles({ kubeconfig, env, homeDir }: KubeconfigSource): Promise<KubeconfigFile[]> {
  const listed = (env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const paths = kubeconfig ? [kubeconfig] : listed.length > 0 ? listed : [join(homeDir, '.kube', 'config')];
  const files = (await Promise.all([...new Set(paths)].map(readKubeconfigFile))).filter((file) => file !== undefined);
  if (files.length > 0) return files;
  throw kubeconfigError(
    `No kubeconfig at ${paths.join(', ')}`,
    kubeconfig ? 'Check the path given to --kubeconfig.' : 'Pass --kubeconfig FILE, or set KUBECONFIG.',
  );
}

function firstDeclared<T extends object>(
  files: KubeconfigFile[],
  pick: (file: KubeconfigFile) => T | null | undefined,
): Declared<T> | undefined {
  for (const file of files) {
    const entry = pick(file);
    if (entry) return { ...entry, dir: dirname(resolve(file.path)) };
  }
  return undefined;
}

function parseServer(server: string, where: string): URL {
  const url = URL.canParse(server) ? new URL(server) : undefined;
  if (url?.protocol !== 'https:' && url?.protocol !== 'http:') {
    throw kubeconfigError(`The cluster's server in ${where} is not a URL`, 'Write it as https://HOST:PORT.');
  }
  // The address is printed, so it must hold no credentials.
  url.username = url.password = '';
  return url;
}
