// npm run demo [-- --keep]: converts and reverts a throwaway cluster.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { whyNoControlPlane } from './support/binaries/index.js';
import { Fleet } from './support/fleet.js';
import { IS_OLD_LINE } from './support/release-line.js';
import { podSpec, workload } from './support/workloads.js';
import { BIN } from './support/yurtctl.js';

const { keep } = parseArgs({ options: { keep: { type: 'boolean' } } }).values;

console.log('Starting a throwaway cluster. The first run downloads Kubernetes.');
console.log('Its control plane is real. Its nodes are simulated, so no hub runs and no host is changed.');
const whyNot = await whyNoControlPlane();
if (whyNot) {
  console.error(`The demo cannot run: ${whyNot}`);
  process.exit(1);
}

const shops = ['berlin', 'berlin', 'oslo'].map((site, index) => ({ name: `shop-${index + 1}`, labels: { site } }));
const fleet = await Fleet.start([{ name: 'control-plane', controlPlane: true }, ...shops]);

async function yurtctl(...args: string[]): Promise<void> {
  console.log(`\n$ yurtctl ${args.join(' ')}`);
  const child = spawn(process.execPath, [BIN, ...args, '--kubeconfig', fleet.cp.kubeconfig], { stdio: 'inherit' });
  const [code] = await once(child, 'exit');
  if (code !== 0) throw new Error(`yurtctl exited with ${code}`);
}

async function showNodes(): Promise<void> {
  const args = ['get', 'nodes', '-L', 'openyurt.io/is-edge-worker,apps.openyurt.io/nodepool'];
  console.log(`\n$ kubectl ${args.join(' ')}\n${(await fleet.cp.kubectl(...args)).trimEnd()}`);
}

try {
  await fleet.create(workload('DaemonSet', 'kube-proxy', podSpec('demo.invalid/kube-proxy'), 'kube-system'));
  await fleet.readyPods('kube-proxy', shops.length);
  await yurtctl('convert', ...(IS_OLD_LINE ? [] : ['--pool-from-label', 'site']), '--yes');
  await yurtctl('status');
  await showNodes();
  if (keep) {
    console.log(`\nThe cluster stays up, converted, until Ctrl-C. In another terminal:\n`);
    console.log(`  export KUBECONFIG=${fleet.cp.kubeconfig}\n  node bin/yurtctl.js revert --dry-run`);
    await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  } else {
    await yurtctl('revert', '--yes');
    await showNodes();
  }
} finally {
  await fleet.stop();
}
