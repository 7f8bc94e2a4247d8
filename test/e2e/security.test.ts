import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { Intruders } from '../support/security/intruders.js';
import { allowedAmong, type Expectation, shouldBeAllowed, TRIALS } from '../support/security/trials.js';
import { waitFor } from '../support/wait.js';

const OWN_NFT = '/usr/local/sbin/nft';
const CLOSED = { isConverted: true };
const LOCAL_TRIALS = TRIALS.filter(({ isLocal }) => isLocal);

// Each test goes on from where the one before it left the cluster.
describe(`what a node, a join token and a pod may do, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let intruders: Intruders;
  let filesBefore: Record<string, string>;

  async function expectTable(expectation: Expectation, trials = TRIALS) {
    const due = trials.filter((trial) => shouldBeAllowed(trial, expectation)).map(({ name }) => name);
    expect(await allowedAmong(trials, intruders, expectation)).toEqual(due);
  }
  async function whileOffline(work: () => Promise<void>) {
    await cluster.rig.setSiteLink(false);
    try {
      await work();
    } finally {
      await cluster.rig.setSiteLink(true);
      for (const host of cluster.rig.workers) await cluster.waitUntilWorking(host, 'hub');
    }
  }
  const convert = async (...flags: string[]) => {
    const run = await cluster.run('convert', '--canary=0', ...flags);
    await cluster.readyPods('k8s-app=kube-proxy', 3);
    return run;
  };
  const openings = async () =>
    Object.keys(complaintsIn(await cluster.attempt('check'))).filter((name) => name.startsWith('security'));
  const withTunnel = (...names: string[]) => (cluster.rig.hasTunnel ? names : []);
  const kubeProxyIsOnHub = () =>
    waitFor('kube-proxy to be on the agent', () =>
      intruders.host
        .sh(`ss --no-header --tcp --numeric --processes state established | grep kube-proxy | awk '{ print $3 }' |
        while read -r own; do ss --no-header --tcp --numeric state established sport :10278 dport ":\${own##*:}"; done | grep .`),
    );

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['edge-1', 'edge-2']);
    intruders = await Intruders.arrive(cluster);
    filesBefore = await intruders.host.snapshotFiles();
  });
  afterAll(() => cluster?.stop());

  test('before a conversion', () => expectTable({ isConverted: false }));

  test('after a default one, nothing more than the hub and join need', async () => {
    const { json } = await convert(...withTunnel('-t'));
    expect(json.warnings).toEqual([expect.stringContaining('has no CoreDNS')]);
    await intruders.restartPod();
    expect(await openings()).toEqual([]);
    await expectTable(CLOSED);
    await kubeProxyIsOnHub();
    expect(await intruders.drawsCloudComponent()).toBe(false);
    if (cluster.rig.hasTunnel) {
      const exec = ['exec', '--namespace=bank', 'edge-2', '--', 'cat', '/secret/pin'];
      expect(await waitFor('the tunnel', () => cluster.rig.kubectl(...exec))).toBe('1234');
      expect(await intruders.execsThroughTunnel()).toBe(false);
    }
  });

  test('nor offline, where the cache answers', () =>
    whileOffline(async () => {
      const asKubelet = 'curl --silent --fail --max-time 5 --user-agent kubelet';
      const read = `${asKubelet} http://127.0.0.1:10261/api/v1/namespaces/bank/secrets/edge-1`;
      expect(await waitFor('the cache to answer the host', () => intruders.host.sh(read))).toContain(btoa('1234'));
      await expectTable(CLOSED, LOCAL_TRIALS);
    }));

  test('no component was denied anything by RBAC', async () => {
    const denied = (await cluster.rig.auditEvents()).filter(
      ({ responseStatus, user, userAgent }) =>
        responseStatus?.code === 403 && /yurt|tunnel/.test(`${user.username} ${userAgent}`),
    );
    expect(denied.map(({ user, verb, requestURI }) => `${user.username} ${verb} ${requestURI}`)).toEqual([]);
  });

  test("no pod reaches the hub while the host's rules are gone, which check finds, and which come back", async () => {
    // The agent would write them again at once.
    const input = '#!/bin/sh\n[ "$1" != -f ] && exec /usr/sbin/nft "$@"\n';
    await intruders.host.sh(`cat >${OWN_NFT}; chmod +x ${OWN_NFT}; nft delete table ip yurtctl-hub`, { input });
    try {
      await expectTable(CLOSED, LOCAL_TRIALS);
      const run = await cluster.attempt('check', '--on-nodes', '--edge-nodes=edge-1');
      expect(complaintsIn(run)['offline-hosts']).toMatch(/^failed: HubRulesMissing/);
    } finally {
      await intruders.host.sh(`rm ${OWN_NFT}`);
    }
    await waitFor('the rules', () => intruders.host.sh('nft list table ip yurtctl-hub'));
  });

  test('without --confine-nodes, each gets any certificate, and check says so', async () => {
    await convert('--no-confine-nodes');
    await expectTable({ isConverted: true, lacking: ['confine-nodes'] });
    expect(await openings()).toEqual(['security-certificates', 'security-placement', ...withTunnel('security-tunnel')]);
    if (cluster.rig.hasTunnel) {
      // The agents have not noticed that the outage ended their connections.
      await cluster.rig.kubectl(
        'delete',
        'pods',
        '-n',
        'kube-system',
        '-l',
        'app.kubernetes.io/name=yurt-tunnel-agent',
      );
      await waitFor('the tunnel to run a command', () => intruders.execsThroughTunnel());
    }
    expect(await intruders.drawsCloudComponent()).toBe(true);
  });

  test('without the other two, a pod acts as its node, offline too', async () => {
    const lacking: Expectation['lacking'] = ['confine-nodes', 'private-hub', 'hub-namespace'];
    const { json } = await convert('--no-private-hub', '--hub-namespace=kube-system');
    expect(json.nodes.find(({ name }: Json) => name === 'edge-1').restartPods).toContainEqual(
      expect.stringContaining('kube-proxy'),
    );
    await intruders.restartPod();
    await waitFor('its Service to lead to the hub', () => intruders.podFetches('https://10.96.0.1/api'));
    await expectTable({ isConverted: true, lacking });
    await whileOffline(async () => {
      const cached = LOCAL_TRIALS.filter(({ closedBy, name }) => closedBy && name.includes('Secret'));
      const all = async () => (await allowedAmong(cached, intruders, CLOSED)).length === cached.length;
      await waitFor('the cache to give the Secret away', all);
    });
  });

  test("check's commands close it all again, and restart the pod that held the hub's address", async () => {
    const { checks } = (await cluster.attempt('check')).json;
    const commands = checks.filter(({ group }: Json) => group === 'Security').flatMap(({ findings }: Json) => findings);
    for (const command of new Set<string>(commands.map((finding: Json) => finding.command))) {
      for (const line of command.split(' && ')) {
        const words = line.split(' ').filter((word) => !word.startsWith('--kubeconfig'));
        await convert(...words.slice(2));
      }
    }
    await cluster.readyPods('app=intruder', 1);
    expect(await openings()).toEqual([]);
    await waitFor('the API', () => intruders.podFetches('--header "$TOKEN" $API/api'));
    await expectTable(CLOSED);
    await kubeProxyIsOnHub();
  });

  test('revert leaves the host, its rules and its routes as they were', async () => {
    await cluster.run('revert', '--canary=0');
    await cluster.waitForFiles(intruders.host, filesBefore);
    const rules = 'nft list ruleset; iptables-save; ip route';
    for (const host of cluster.rig.hosts) expect(await host.sh(rules)).not.toMatch(/yurtctl-hub|proto 149|10263/);
    await expectTable({ isConverted: false });
  });
});
