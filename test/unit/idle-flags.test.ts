import { expect, test } from '@jest/globals';
import { runInProcess } from '../support/in-process.js';

async function outcomeOf(line: string) {
  const { code, stderr } = await runInProcess(line.split(' '));
  return { code, idle: [...stderr.matchAll(/^warning: --(\S+) has no effect /gm)].map(([, name]) => name) };
}

// Exit code 2 is for the kubeconfig or the certificate, which are not there.
test.each([
  ['manifests --yurthub-image=a.test/hub:1', 0, ['yurthub-image']],
  ['manifests --yurt-controller-manager-image=a.test/m:1', 0, ['yurt-controller-manager-image']],
  ['manifests --yurt-tunnel-server-address=a.test:1', 0, ['yurt-tunnel-server-address']],
  ['manifests --yurt-tunnel-agent-image=a.test/t:1', 0, ['yurt-tunnel-agent-image']],
  ['manifests -t --yurt-tunnel-server-address=a.test:1 --yurt-tunnel-agent-image=a.test/t:1', 0, []],
  ['manifests --node-pool=edge -t=false --openyurt-version=v1.7.0 --yurthub-image=', 0, []],
  ['manifests --node-pool=oslo --cache-agents=x --image-pull-secret=s --toleration=a:NoSchedule', 0, []],
  ['images --openyurt-version=v0.6.1 --yurt-manager-image=a.test/m:1', 0, ['yurt-manager-image']],
  ['images --volume-guard --cloud-drivers=a.test', 0, ['cloud-drivers']],
  [
    'images --termination-notice=http://127.0.0.1/x --notice-header=A:b --evacuate-arg=--force',
    0,
    ['notice-header', 'evacuate-arg'],
  ],
  ['images -t --image-registry=a.test --yurthub-image=a.test/hub:1 --kubeconfig=any', 0, []],
  ['completion bash -o json', 0, ['output']],
  ['completion bash -o text', 0, []],
  ['version -o yaml', 0, []],
  ['webhook -o yaml', 2, ['output']],
  ['evacuate a --undo --force --taint=a:NoSchedule --within=1m', 2, ['within', 'force', 'taint']],
  ['evacuate a --undo=false --force', 2, []],
  ['check rbac -n shop', 2, ['namespace']],
  ['check rbac ds/agent -n shop', 2, []],
  ['token create --usages=signing --groups=system:bootstrappers:a', 2, ['groups']],
  ['token create --groups=system:bootstrappers:a', 2, []],
])('`%s` exits with %i, and warns of %j', async (line, code, idle) => {
  expect(await outcomeOf(line)).toEqual({ code, idle });
});
