// A cluster to debug by hand: npx tsx test/support/kubeadm/shell.ts [WORKER...]
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type KubeadmCluster, startKubeadmCluster, whyNoKubeadmCluster } from './index.js';

const quote = (...words: string[]): string => words.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(' ');

function wrappers({ sandbox, hosts, kubeconfig, kubectlCommand }: KubeadmCluster): Record<string, string> {
  const onHost = (action: string): string =>
    [
      'node=$1; shift',
      'case $node in',
      ...hosts.map((host) => `${quote(host.name)}) exec ${quote(...host.control, action)} "$@" ;;`),
      '*) echo "no such node: $node" >&2; exit 2 ;;',
      'esac',
    ].join('\n');
  return {
    kubectl: `exec ${quote(...sandbox.enter, ...kubectlCommand)} "$@"`,
    'in-net': `KUBECONFIG=${quote(kubeconfig)} exec ${quote(...sandbox.enter)} "$@"`,
    on: onHost('exec'),
    link: onHost('link'),
    power: onHost('power'),
  };
}

const skipReason = await whyNoKubeadmCluster();
if (skipReason) {
  console.error(`Cannot start a cluster: ${skipReason}`);
  process.exit(1);
}

const names = process.argv.slice(2);
const cluster = await startKubeadmCluster({ workers: names.length > 0 ? names : ['edge-1', 'edge-2'] });
const bin = join(cluster.sandbox.dir, 'bin');
await mkdir(bin);
for (const [name, text] of Object.entries(wrappers(cluster))) {
  await writeFile(join(bin, name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
}

console.log(`Ready after ${Math.round(process.uptime())} s, with the ${cluster.hub} hub.
Nodes: ${cluster.hosts.map((host) => host.name).join(' ')}
Commands: kubectl ARG... | in-net COMMAND... | on NODE COMMAND... | link NODE up|down | power NODE on|off
export PATH=${bin}:$PATH
To stop: Ctrl-C, or kill ${process.pid}`);

const keepAlive = setInterval(() => {}, 60_000);
await new Promise((resolve) => ['SIGINT', 'SIGTERM', 'SIGHUP'].forEach((signal) => process.on(signal, resolve)));
await cluster.stop();
clearInterval(keepAlive);
