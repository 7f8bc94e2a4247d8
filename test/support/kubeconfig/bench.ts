import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { dump } from 'js-yaml';
import type { Json } from '../control-plane/index.js';
import { createAuthority } from '../control-plane/pki.js';
import { run } from '../run.js';
import { BIN } from '../yurtctl.js';
import { Recorder } from './servers.js';

export const EXEC_V1 = 'client.authentication.k8s.io/v1';

export interface Setup {
  /** By path in the working folder. Objects are written as YAML. */
  files?: Record<string, string | Buffer | object>;
  /** Without these two, KUBECONFIG names the file `config`. */
  args?: string[];
  env?: Record<string, string | undefined>;
  /** A bash command that runs "$@". */
  shell?: string;
}

export type Bench = Awaited<ReturnType<typeof startBench>>;

/** Servers, certificates and a clean folder and environment in which to run a Kubernetes client. */
export async function startBench() {
  const recorder = new Recorder();
  const root = mkdtempSync(join(tmpdir(), 'yurtctl-kubeconfig-'));
  const [ca, otherCa] = [await createAuthority('ca'), await createAuthority('other-ca')];
  const serving = (...hosts: string[]) => ca.issue({ commonName: 'server', hosts });
  // Go never uses a proxy for a loopback address. 0.0.0.0 is not one by name, and yet it reaches only loopback.
  const usual = await serving('127.0.0.1', 'localhost', '0.0.0.0');
  const namedKeys = await serving('api.test', '192.0.2.1');
  const ports = {
    a: await recorder.server('a', usual),
    b: await recorder.server('b', usual),
    named: await recorder.server('named', namedKeys),
    plain: await recorder.server('plain'),
    fallback: await recorder.server('fallback'),
    proxy: await recorder.httpProxy('proxy'),
    otherProxy: await recorder.httpProxy('other-proxy'),
    tlsProxy: await recorder.httpProxy('tls-proxy', usual),
    socks: await recorder.socksProxy('socks'),
  };
  const url = (name: keyof typeof ports, host = '127.0.0.1', scheme = 'https') => `${scheme}://${host}:${ports[name]}`;
  const cluster = (name: keyof typeof ports = 'a') => ({
    server: url(name),
    'certificate-authority-data': btoa(ca.cert),
  });

  /** A whole kubeconfig, all of whose entries have this name. */
  const config = (user: Json = { token: 'one' }, overrides: Json = {}, name = 'x') => ({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster: { ...cluster(), ...overrides } }],
    users: [{ name, user }],
  });

  function prepare({ files = {} }: Setup): string {
    const dir = mkdtempSync(join(root, 'case-'));
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(dir, path)), { recursive: true });
      const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
      writeFileSync(join(dir, path), isRaw ? content : yaml(content), { mode: 0o700 });
    }
    return dir;
  }

  async function runClient(client: keyof Recorder['seen'], command: string[], setup: Setup) {
    const dir = prepare(setup);
    const env = {
      ...Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined])),
      PATH: `${dir}/bin:${process.env.PATH}`,
      HOME: join(dir, 'home'),
      KUBECONFIG: 'config',
      // kubectl's last resort is this, in place of localhost:8080.
      KUBERNETES_MASTER: url('fallback', '127.0.0.1', 'http'),
      ...setup.env,
    };
    recorder.seen[client].length = 0;
    const argv = ['--norc', '-c', setup.shell ?? 'exec "$@"', 'bash', ...command, ...(setup.args ?? [])];
    return { ...(await run('bash', argv, { cwd: dir, env })), dir, seen: recorder.seen[client].splice(0) };
  }

  return {
    recorder,
    ca,
    otherCa,
    namedKeys,
    alice: await ca.issue({ commonName: 'alice' }),
    bob: await ca.issue({ commonName: 'bob' }),
    ports,
    url,
    cluster,
    config,
    prepare,
    runClient,
    yurtctl: (setup: Setup) => runClient('yurtctl', [process.execPath, BIN, 'cluster-info'], setup),
    stop() {
      recorder.close();
      rmSync(root, { recursive: true, force: true });
    },
  };
}

export const yaml = (data: object) => dump(JSON.parse(JSON.stringify(data)), { lineWidth: -1 });

export const execUser = (more: Json = {}) => ({
  exec: { apiVersion: EXEC_V1, command: './login', interactiveMode: 'IfAvailable', ...more },
});

/** A login command. The shell expands variables in the status. */
export function loginScript(status: Json, { before = '', apiVersion = EXEC_V1 } = {}): string {
  return `#!/bin/sh\n${before}\ncat <<END\n${JSON.stringify({ kind: 'ExecCredential', apiVersion, status })}\nEND\n`;
}
