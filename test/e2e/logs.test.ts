import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { leaksIn, unpack } from '../support/bundle.js';
import { differingPaths, EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { plantedIn, SHAPELESS } from '../support/planted.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';
import { BIN, succeeded } from '../support/yurtctl.js';

const COLLECTORS = '?labelSelector=app.kubernetes.io/name=yurtctl-courier';
const AS_LOGS_PRINTS = 'journalctl --quiet --all --utc --output short-iso-precise';

describe(`logs from a host that takes no connection, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let host: Host;
  let plainFiles: Record<string, string>;

  const line = (args: string[]) => [BIN, 'logs', 'edge', ...args, '--kubeconfig', cluster.rig.kubeconfig];
  const attempt = (args: string[]) => cluster.rig.run(process.execPath, line(args));
  const logs = async (...args: string[]) => succeeded(await attempt(args)).stdout;
  const collectors = async () =>
    (
      await Promise.all(['/api/v1/pods', '/apis/batch/v1/jobs'].map((path) => cluster.rig.getJson(path + COLLECTORS)))
    ).flatMap(({ items }) => items);
  const nothingIsLeft = () => waitFor('the log collectors to go', async () => (await collectors()).length === 0);

  /** Writes to the journal as that unit, which must be one that the host does not run. */
  async function logAs(unit: string, command: string, lastLine: string, input?: string) {
    await host.sh(`cat >/run/to-log; systemd-run --quiet --unit=${unit} sh -c '${command}; exec sleep 1d'`, { input });
    await waitFor(`the journal of ${unit}`, () => host.sh(`journalctl --all -u ${unit} -n 1 | grep -aF '${lastLine}'`));
  }

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['edge']);
    [host] = cluster.rig.workers;
    await host.sh('nft --file -', {
      input:
        'table inet nat-box { chain in { type filter hook input priority 0; iifname eth0 ct state new drop; }; }\n',
    });
    plainFiles = await host.snapshotFiles();
  });
  afterAll(() => cluster?.stop());

  test("it has a crashed pod's previous log, which kubectl cannot get", async () => {
    const script = `[ ! -e /state/ran ] || { echo second; echo life; exec sleep 1d; }
      touch /state/ran; head -c 40000 /dev/zero | tr '\\0' x; printf '\\n\\033[2Jpanic: größe\\n'; exit 3`;
    const spec = podSpec(cluster.rig.images.busybox, { nodeName: 'edge', volumes: [{ name: 'state', emptyDir: {} }] });
    Object.assign(spec.containers[0], {
      command: ['sh', '-c', script],
      volumeMounts: [{ name: 'state', mountPath: '/state' }],
    });
    await cluster.rig.apply(barePod('till', spec));
    await waitFor('its second life', async () => {
      const [{ restartCount, state }] = (await cluster.rig.getJson('/api/v1/namespaces/default/pods/till')).status
        .containerStatuses;
      return restartCount === 1 && state.running;
    });

    await expect(cluster.rig.kubectl('logs', 'till', '--previous', '--request-timeout=3s')).rejects.toThrow(
      /deadline|time(d )?out/i,
    );
    expect(await logs('--pod=default/till', '--previous')).toBe(`${'x'.repeat(40_000)}\n\x1b[2Jpanic: größe\n`);
    expect(await logs('--pod=till', '-c', 'main', '--since=1h', '--tail=1')).toBe('life\n');

    const shell = [process.execPath, ...line(['--pod=till', '-p', '--tail=1'])].join(' ');
    const onTerminal = await cluster.rig.run('script', ['--quiet', '--return', '--command', shell, '/dev/null']);
    expect(onTerminal.stdout).toContain('\\u001b[2Jpanic: größe');
    expect(onTerminal.stdout).not.toContain('\x1b[2J');
  });

  test('--since, with rotated files and with --tail', async () => {
    await host.sh(`cd /var/log/pods/default_till_*/main
      echo '2020-01-01T00:00:00.1Z stdout F oldest' | gzip >1.log.20200101-000000.gz
      echo '2020-01-02T00:00:00.1Z stderr F older' >1.log.20200102-000000`);
    expect(await logs('--pod=till')).toBe('oldest\nolder\nsecond\nlife\n');
    expect(await logs('--pod=till', '--since=30d')).toBe('second\nlife\n');
    await host.sh('seq 3 | systemd-cat --identifier yurtctl-servant; journalctl --sync');
    expect(await logs('--unit=servant', '--since=99999d', '--tail=2')).toMatch(/^.*: 2\n.*: 3\n$/);
  });

  test('a journal of 20 MB comes byte for byte, and nobody else can read it on its way', async () => {
    await logAs(
      'crio',
      'head -c 15000000 /dev/urandom | base64 -w 4000; printf "\\377\\033[1m\\tthe end\\n"',
      'the end',
    );
    const file = join(cluster.rig.sandbox.dir, 'journal');
    const fetching = cluster.rig.run('sh', [
      '-c',
      `exec "$@" >${file}`,
      'sh',
      process.execPath,
      ...line(['--unit=runtime']),
    ]);
    const piece = await waitFor(
      'a piece in the pod',
      async () => (await collectors())[0].metadata.annotations['yurtctl.openyurt.io/parcel'],
    );
    const bytes = Buffer.from(piece.split(' ')[2], 'base64');
    expect(() => gunzipSync(bytes, { finishFlush: 2 })).toThrow();
    succeeded(await fetching);

    // The runtime has gone on logging, about the log collector too.
    const got = await readFile(file);
    const there = await host.sh(`${AS_LOGS_PRINTS} -u crio -u containerd | head -c ${got.length} | sha256sum`);
    expect(got.length).toBeGreaterThan(20e6);
    expect(got.includes(Buffer.from('\xff\x1b[1m', 'latin1'))).toBe(true);
    expect((await cluster.rig.run('sha256sum', [], { input: got })).stdout).toBe(there);
  });

  test('a run that is killed in mid-transfer leaves nothing, in the cluster or on the host', async () => {
    await nothingIsLeft();
    const pidFile = join(cluster.rig.sandbox.dir, 'logs.pid');
    const running = cluster.rig.run('sh', [
      '-c',
      `echo $$ >${pidFile}; exec "$@"`,
      'sh',
      process.execPath,
      ...line(['--unit=runtime']),
    ]);
    await waitFor(
      'a piece in the pod',
      async () => (await collectors())[0].metadata.annotations['yurtctl.openyurt.io/parcel'],
    );
    await cluster.rig.run('sh', ['-c', `kill -KILL "$(cat ${pidFile})"`]);
    expect((await running).code).toBe(137);
    await nothingIsLeft();
    expect(differingPaths(plainFiles, await host.snapshotFiles())).toEqual([]);
    const writes = (await cluster.rig.auditEvents()).filter(
      ({ userAgent, verb }) => userAgent?.startsWith('yurtctl/') && !/get|list|watch/.test(verb),
    );
    expect(new Set(writes.map(({ objectRef }) => objectRef?.resource))).toEqual(new Set(['jobs']));
  });

  test('a host that cannot seal its logs sends none, and an image that cannot be had is named', async () => {
    await host.sh('ln -s /bin/false /usr/local/bin/openssl');
    const [unsealed, unpulled] = await Promise.all([attempt([]), attempt(['--image=rig.invalid/none:1'])]);
    await host.sh('rm /usr/local/bin/openssl');
    expect(unsealed).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining('openssl failed') });
    expect(unpulled).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining('Give --image') });
  });

  test("a failed conversion shows the hub's last words, and the command that it names has the rest", async () => {
    const crash =
      'echo "I0101 starting"; echo "E0101 no such cache, token=hunter2hunter2" >&2; echo "Usage: yurthub"; exit 1';
    await cluster.rig.addHubImage(
      'rig.invalid/crashing:1',
      `#!/bin/sh\ncase "$*" in *--server-addr*) ${crash} ;; esac\n`,
    );
    const failure = (await cluster.attempt('convert', '--yurthub-image=rig.invalid/crashing:1')).node('edge');
    expect(failure.journal).toEqual([
      'yurthub: E0101 no such cache, token=[hidden]',
      expect.stringContaining('status=1/FAILURE'),
    ]);
    expect(await cluster.rig.kubectl('get', 'pods,nodes', '-A', '-o', 'json')).not.toContain('hunter2');
    const [, flags] = /`yurtctl logs edge ([^`]*)`/.exec(failure.hint)!;
    expect(await logs(...flags.split(' '))).toContain('I0101 starting');
    expect(await logs('--unit=servant', '--since=10m')).toMatch(/yurtctl-servant\[\d+\]: HubNotReady/);
  });

  test("a bundle of the converted host has none of the secrets in the host's sources", async () => {
    await cluster.run('convert');
    await cluster.rig.kubectl(
      '-n',
      'kube-system',
      'create',
      'secret',
      'generic',
      'door',
      `--from-literal=phrase=${SHAPELESS}`,
    );
    const textOf = (source: string) => `${plantedIn(source).lines.join('\n')}\n`;
    // What a unit runs to reload logs as that unit, and restarts nothing.
    for (const unit of ['kubelet', 'yurthub', 'yurtctl-guard']) {
      const script = `cat >/run/${unit}.txt; mkdir -p /run/systemd/system/${unit}.service.d; cd /run/systemd/system/${unit}.service.d
        printf '[Service]\\nExecReload=cat /run/${unit}.txt\\n' >reload.conf; systemctl daemon-reload; systemctl reload ${unit}`;
      await host.sh(script, { input: textOf(unit) });
      await waitFor(`the journal of ${unit}`, () => host.sh(`journalctl -u ${unit} | grep 'planted in ${unit}'`));
    }
    await logAs('docker', 'cat /run/to-log', 'planted in docker', textOf('docker'));
    await host.sh(
      `mkdir -p /run/systemd/system/kubelet.service.d; sed 's/^/# /' >/run/systemd/system/kubelet.service.d/planted.conf; systemctl daemon-reload`,
      { input: textOf('a unit') },
    );
    await cluster.rig.controlPlane.sh(
      `sed "s/^/$(date -u +%FT%T.0Z) stdout F /" >>$(ls /var/log/pods/*_yurt-manager-*/*/*.log | tail -n 1)`,
      { input: textOf('the manager') },
    );

    const sources = {
      ...{
        kubelet: /edge\/kubelet/,
        yurthub: /edge\/hub/,
        docker: /edge\/runtime/,
        'yurtctl-guard': /edge\/servant/,
      },
      ...{ 'a unit': /edge\/host/, 'the manager': /^logs\/yurt-manager/ },
    };
    // The manager's log comes through the API server, and then with its own node's.
    for (const [index, nodes] of [['edge'], ['control-plane', 'edge']].entries()) {
      const file = join(cluster.rig.sandbox.dir, `bundle-${index}.tar.gz`);
      const { json } = await cluster.run(
        'support-bundle',
        `--edge-nodes=${nodes}`,
        `--output-file=${file}`,
        '--tail=1000',
      );
      expect([json.nodes, json.gaps]).toEqual([nodes, []]);
      const files = await unpack(file);
      expect(leaksIn(files, sources)).toEqual([]);
      expect(files['nodes/edge/certificates.txt']).toMatch(/yurthub-server-current.pem\n(.*\n)+ {2}notAfter=/);
      expect(files['nodes/edge/host.txt']).toMatch(/^current:hub-/m);
    }
  });

  test('a node whose uplink has just gone gets a clear answer', async () => {
    await host.setLink(false);
    const { code, stderr } = await attempt([]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/edge (does not answer|is offline)/)]);
  });
});
