import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promtool } from '../support/binaries/debian.js';
import { Fleet } from '../support/fleet.js';
import { mustRun, run } from '../support/run.js';
import { ROOT, yurtctl } from '../support/yurtctl.js';

const NASTY = 'E0101 \x1b[2J\x00 <a href="x">]]> & \uffff';
const RULES = `${ROOT}docs/alerts.yaml`;
const DAY = 86_400;

let fleet: Fleet;
const as = (format: string, ...args: string[]) => yurtctl([...args, '-o', format, '--kubeconfig', fleet.cp.kubeconfig]);

function failOn(name: string) {
  const message = `outcome=rolled-back\nreason=HubNotReady\nmessage=the hub keeps exiting\njournal=yurthub: ${NASTY}\n`;
  fleet.sim.onServant(({ node }) => (node === name ? { exitCode: 42, message } : undefined));
}

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a', 'b', { name: 'dark', ready: false }]);
  failOn('b');
});
afterAll(() => fleet.stop());

describe('-o junit', () => {
  const schemas = process.env.JUNIT_SCHEMAS?.split(':') ?? [];
  /** Gives a way to ask the report by XPath, once xmllint has accepted it. */
  async function report(...args: string[]) {
    const result = await as('junit', ...args);
    for (const schema of schemas)
      await mustRun('xmllint', ['--noout', '--schema', schema, '-'], { input: result.stdout });
    const ask = async (path: string) =>
      (await mustRun('xmllint', ['--xpath', `string(${path})`, '-'], { input: result.stdout })).trim();
    const counted = await ask('concat(count(//testcase), count(//failure), count(//error), count(//skipped))');
    expect(await ask('concat(/*/@tests, /*/@failures, /*/@errors, /*/@skipped)')).toBe(counted);
    expect((await ask('count(//failure | //error)')) === '0').toBe(result.code === 0);
    return { ...result, ask };
  }

  test('a failed node has its journal and a remedy that names a command, as text and as XML', async () => {
    const { code, ask, stderr } = await report('convert', '--canary=0', '--max-failures=100%');
    expect(code).toBe(1);
    const shown = 'yurthub: E0101 \\u001b[2J\\u0000 <a href="x">]]> &';
    for (const text of [await ask('//testcase[@name="b"]/failure'), stderr]) {
      expect(text).toContain(shown);
      expect(text).toContain('`yurtctl logs b --unit hub --tail 200`');
    }
    expect(await ask('//testcase[@name="a"][not(*)]/@classname')).toBe('convert.edge');
    expect(await ask('//testcase[@name="dark"]/skipped/@message')).toBe('the node is not Ready');
  });

  test('check has a case for each check', async () => {
    const { ask } = await report('check');
    const { checks } = (await fleet.attempt('check')).json;
    expect(Number(await ask('count(//testcase)'))).toBe(checks.length);
    expect(await ask('//testcase[@name="conversions"]/failure')).toContain('HubNotReady');
  });

  test('so have a run that succeeds, and one that is refused', async () => {
    expect((await report('revert', '--edge-nodes=a', '--dry-run')).code).toBe(0);
    expect((await report('drill', '--edge-nodes=a', '--dry-run')).code).toBe(0);
    for (const line of [
      ['revert', '--edge-nodes=nowhere'],
      ['drill', '--<typo>'],
      ['check', '--context=none'],
    ]) {
      const { code, ask } = await report(...line);
      expect([code, await ask('//error/@type')]).toEqual([
        2,
        expect.stringMatching(/^(UnknownNode|Usage|Kubeconfig)$/),
      ]);
    }
  });
});

describe('-o prometheus', () => {
  const now = Math.floor(Date.now() / 1000);
  const iso = (seconds: number) => new Date(seconds * 1000).toISOString();
  const accepted = async (...args: string[]) => {
    const { stdout, code } = await as('prometheus', ...args);
    expect(await run(await promtool(), ['check', 'metrics'], { input: stdout })).toEqual({
      code: 0,
      stdout: '',
      stderr: '',
    });
    return { code, series: stdout.split('\n').filter((line) => /^yurtctl_/.test(line)) };
  };

  test('promtool accepts the metrics, and the example rules fire on them', async () => {
    const problem = { link: 'hub', reason: 'HubDown', message: '', hint: '' };
    const drill = {
      format: 1,
      id: 'x',
      startedAt: iso(now - 200 * DAY),
      durationSeconds: 1,
      reboot: false,
      asked: '',
      outcome: { links: {}, problem },
    };
    const annotations = {
      'yurtctl.openyurt.io/drill': JSON.stringify(drill),
      'yurtctl.openyurt.io/certificates': JSON.stringify({ format: 1, ends: { 'hub-serving': iso(now - DAY) } }),
    };
    await fleet.api.patch('/api/v1/nodes/a', { metadata: { annotations } });
    const [status, check] = [await accepted('status'), await accepted('check')];
    expect([status.code, check.code]).toEqual([0, 1]);
    const series = [...status.series, ...check.series];
    expect(series).toEqual(
      expect.arrayContaining([
        ...['converted', 'failed'].map((state) => `yurtctl_nodes{context="rig",pool="edge",state="${state}"} 1`),
        `yurtctl_offline_horizon_timestamp_seconds{context="rig",pool="edge",node="a"} ${now - DAY}`,
        `yurtctl_last_drill_timestamp_seconds{context="rig",pool="edge",node="a"} ${now - 200 * DAY}`,
      ]),
    );
    const samples = series.map((line) => /^(.*) (\S+)$/.exec(line)!.slice(1));
    expect(new Set(samples.map(([name]) => name)).size).toBe(samples.length);
    const used = (await readFile(RULES, 'utf8')).match(/yurtctl_\w+/g)!;
    expect(used.filter((name) => !series.some((line) => line.startsWith(`${name}{`)))).toEqual([]);

    // promtool's clock starts at 0, so the times are moved there.
    const input_series = samples.map(([name, value]) => ({
      series: name,
      values: `${Number(value) - (name.includes('_timestamp_') ? now : 0)}+0x300`,
    }));
    const firing = [
      'MetricsStale',
      'NodesFailed',
      'CheckFailed',
      'SiteWouldNotWorkOffline',
      'OfflineHorizonShort',
      'DrillFailed',
      'DrillOld',
    ];
    const promql_expr_test = [
      {
        expr: 'group by (alertname) (ALERTS{alertstate="firing", pool=~"edge|"})',
        eval_time: '270m',
        exp_samples: firing.map((name) => ({ labels: `{alertname="Yurtctl${name}"}`, value: 1 })),
      },
    ];
    const file = join(fleet.cp.dir, 'rules-test.json');
    await writeFile(
      file,
      JSON.stringify({ rule_files: [RULES], tests: [{ interval: '1m', input_series, promql_expr_test }] }),
    );
    await mustRun(await promtool(), ['check', 'rules', RULES]);
    await mustRun(await promtool(), ['test', 'rules', file]);
  });

  test('a cluster that cannot be read is a metric too, and any name of a context is a label', async () => {
    const { code, series } = await accepted('status', '--context=none');
    expect([code, series[0]]).toEqual([2, 'yurtctl_up{context="none",command="status"} 0']);

    const config = JSON.parse(await readFile(fleet.cp.kubeconfig, 'utf8'));
    config.contexts[0].name = config['current-context'] = 'a"b\\c\nd';
    const kubeconfig = join(fleet.cp.dir, 'odd.kubeconfig');
    await writeFile(kubeconfig, JSON.stringify(config));
    const { stdout } = await yurtctl(['status', '-o', 'prometheus', '--kubeconfig', kubeconfig]);
    expect(stdout).toContain('yurtctl_up{context="a\\"b\\\\c d",command="status"} 1');
  });
});
