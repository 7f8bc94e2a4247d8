import { mustRun, run } from '../run.js';

export async function findCondaClient(): Promise<string | undefined> {
  for (const client of ['micromamba', 'mamba', 'conda']) {
    const result = await run(client, ['--version']).catch(() => undefined);
    if (result?.code === 0) return client;
  }
  return undefined;
}

/** Installs Kubernetes and etcd into `prefix`/bin. */
export async function installFromCondaForge(client: string, version: string, prefix: string): Promise<void> {
  const packages = [...['server', 'node', 'client'].map((part) => `kubernetes-${part}==${version}`), 'etcd'];
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  await mustRun(client, ['create', '--quiet', '--yes', '--prefix', prefix, ...channel, ...packages]);
}
