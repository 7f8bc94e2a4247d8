import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { Intruders } from '../support/security/intruders.js';
import { allowedAmong, type Expectation, PRICES, SECRET, shouldBeAllowed, TRIALS } from '../support/security/trials.js';
import { waitFor } from '../support/wait.js';

const OWN_NFT = '/usr/local/sbin/nft';
const IN_HUB_SLICE = 'systemd-run --quiet --scope --slice=system-yurtctl.slice';
const CLOSED = { isConverted: true };
const LOCAL_TRIALS = TRIALS.filter(({ isLocal }) => isLocal);

// Each test goes on from where the one before it left the cluster.
describe(`what a node, a join token, a pod, a host's user and a peer may do, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let intruders: Intruders;
  let way: 'hub' | 'hub without agent' = 'hub';
  let filesBefore: Record<string, string>;

  async function expectTable(expectation: Expectation, trials = TRIALS) {
    const due = trials.filter((trial) => shouldBeAllowed(trial, expectation)).map(({ name }) => name);
    expect(await allowedAmong(trials, intruders, expectation)).toEqual(due);
  }
  async function whileOffline(work: () => Promise<void>) {
    await cluster.rig.setSiteLink(false);
    try {
      // Until the hub has noticed the cut, most requests only hang, which a trial would take for a refusal.
      const read = `${IN_HUB_SLICE} curl --silent --fail --max-time 2 --user-agent kubelet http://127.0.0.1:10261${SECRET}`;
      const answers = await waitFor('the cache to answer each time', () =>
        intruders.host.sh(`${read}; ${read}; ${read}`),
      );
      expect(answers).toContain(btoa('1234'));
      await work();
    } finally {
      await cluster.rig.setSiteLink(true);
      for (const host of cluster.rig.workers) await cluster.waitUntilWorking(host, way);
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

  test("a hub's certificate is trusted on its own host alone, and a caller that would refuse it meets the API server", async () => {
    const { host, neighbour } = intruders;
    const { items } = await cluster.rig.getJson('/apis/certificates.k8s.io/v1/certificatesigningrequests');
    const ofHubs = ({ metadata, spec }: Json) =>
      !metadata.name.startsWith('trial-') &&
      spec.username.startsWith('system:node:') &&
      spec.usages.includes('server auth');
    expect(items.filter(ofHubs)).toEqual([]);
    const input = await host.sh('openssl x509 -in /var/lib/yurtctl/hub/root/pki/yurthub-server-current.pem');
    const verify =
      'openssl verify -CAfile "$(ls /var/lib/kubelet/pods/*/volumes/*projected/*/ca.crt | head -n 1)" 2>&1 || true';
    expect([await host.sh(verify, { input }), await neighbour.sh(verify, { input })]).toEqual([
      'stdin: OK\n',
      expect.stringContaining('verification failed'),
    ]);

    const issuer = (curl: string, ca: string) =>
      `${curl} --verbose --silent --cacert ${ca} https://10.96.0.1/version 2>&1 | sed -n 's/.*issuer: CN *= *//p' | grep . || echo refused`;
    expect(await intruders.runs('hostNetwork pod', issuer('curl', '$CA'))).toBe('yurtctl host CA');
    expect(await intruders.runs('pod', issuer('curl', '$CA'))).toBe('kubernetes');
    expect(await intruders.runs('host user', issuer('curl', '/etc/kubernetes/pki/ca.crt'))).toBe('kubernetes');
    const asNode = '--cacert /etc/kubernetes/pki/ca.crt --cert /var/lib/kubelet/pki/kubelet-client-current.pem';
    expect(await host.sh(`curl --silent --fail ${asNode} https://10.96.0.1/api/v1/nodes/edge-1`)).toContain('podCIDR');
    const withOwnCa = `sed '/END CERT/q' $CA >/tmp/own.crt; cp "$(command -v curl)" /tmp/curl
      for try in 1 2 3; do ${issuer('/tmp/curl', '/tmp/own.crt')}; done`;
    expect(await intruders.runs('hostNetwork pod', withOwnCa)).toBe('refused\nrefused\nkubernetes');
  });

  test('nor offline, where the cache answers', () => whileOffline(() => expectTable(CLOSED, LOCAL_TRIALS)));

  test('a Secret leaves the disk with its last pod', async () => {
    const { neighbour } = intruders;
    const copies = async () =>
      (await neighbour.sh(`grep -rl ${btoa('1234')} /var/lib/yurtctl/hub /var/lib/yurtctl/site || true`)).split('\n')
        .length - 1;
    await waitFor('the cache and its spare', async () => (await copies()) === 2);
    const { spec } = await cluster.rig.getJson('/api/v1/namespaces/bank/pods/edge-2');
    await cluster.rig.kubectl('delete', 'pod', '--namespace=bank', 'edge-2', '--grace-period=1');
    await waitFor('both to go', async () => (await copies()) === 0, { timeoutMs: 60_000 });
    const metadata = { name: 'edge-2', namespace: 'bank', labels: { app: 'vault' } };
    await cluster.rig.apply({ apiVersion: 'v1', kind: 'Pod', metadata, spec });
    await cluster.readyPods('app=vault', 2);
  });

  test('no component was denied anything by RBAC', async () => {
    const denied = (await cluster.rig.auditEvents()).filter(
      ({ responseStatus, user, userAgent }) =>
        responseStatus?.code === 403 && /yurt|tunnel/.test(`${user.username} ${userAgent}`),
    );
    expect(denied.map(({ user, verb, requestURI }) => `${user.username} ${verb} ${requestURI}`)).toEqual([]);
  });

  test("nobody reaches the hub while the host's rules are gone, which check finds, and which come back", async () => {
    // The agent would write them again at once.
    const input = '#!/bin/sh\n[ "$1" != -f ] && exec /usr/sbin/nft "$@"\n';
    await intruders.host.sh(`cat >${OWN_NFT}; chmod +x ${OWN_NFT}; nft delete table ip yurtctl-hub`, { input });
    try {
      // Each table that a firewall's flush could take.
      await intruders.host.sh(
        'nft list tables | grep yurtctl | while read -r table; do nft "delete $table" || true; done',
      );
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

  test('with --no-private-hub a pod gets its own cached reads offline, and nothing more', async () => {
    const { json } = await convert(
      '--confine-nodes',
      '--no-private-hub',
      '--hub-namespace=kube-system',
      '--cache-agents=till',
    );
    expect(json.nodes.find(({ name }: Json) => name === 'edge-1').restartPods).toContainEqual(
      expect.stringContaining('kube-proxy'),
    );
    await intruders.restartPod();
    const readsPrices = (api: string) =>
      intruders.fetches('pod', `--user-agent till --header "$TOKEN" ${api}${PRICES}`);
    await waitFor('its Service to lead to the agent', () =>
      intruders.host.sh('iptables-save | grep 169.254.2.1:10278'),
    );
    expect(await readsPrices('https://10.96.0.1')).toBe(true);
    await expectTable({ isConverted: true, lacking: ['private-hub', 'hub-namespace'] });
    expect(await openings()).toContain('security-api-server-name');
    await whileOffline(async () => {
      await waitFor('the cache to answer the pod', () => readsPrices('$API'));
      await expectTable(CLOSED, LOCAL_TRIALS);
    });
  });

  test('with no site agent, any pod or user acts as its node, offline too', async () => {
    await convert(
      '--no-confine-nodes',
      '--no-local-dns',
      '--no-keep-pod-ips',
      '--no-offline-start',
      '--no-readiness-keeper',
    );
    way = 'hub without agent';
    await waitFor('its Service to lead to the hub', () => intruders.fetches('pod', 'https://10.96.0.1/api'));
    await expectTable({ isConverted: true, lacking: ['confine-nodes', 'site-agent', 'hub-namespace'] });
    await whileOffline(async () => {
      const cached = LOCAL_TRIALS.filter(
        ({ closedBy, name }) => (closedBy && name.includes('Secret')) || name.includes('borrows'),
      );
      const all = async () => (await allowedAmong(cached, intruders, CLOSED)).length === cached.length;
      await waitFor('the cache to give it all away', all);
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
    await cluster.readyPods('app=intruder', 2);
    expect(await openings()).toEqual([]);
    await waitFor('the API', () => intruders.fetches('pod', '--header "$TOKEN" $API/api'));
    await expectTable(CLOSED);
    await kubeProxyIsOnHub();
  });

  test('revert leaves the host, its rules and its routes as they were', async () => {
    await cluster.run('revert', '--canary=0');
    await cluster.waitForFiles(intruders.host, filesBefore);
    const rules = 'nft list ruleset; iptables-save; ip route';
    for (const host of cluster.rig.hosts) expect(await host.sh(rules)).not.toMatch(/yurtctl-|proto 149|10263/);
    await expectTable({ isConverted: false });
  });
});
