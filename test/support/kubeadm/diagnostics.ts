import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { RunResult } from '../run.js';
import type { Host } from './host.js';

const QUERIES = [
  ['get', 'nodes', '--output=wide'],
  ['get', 'pods,jobs', '--all-namespaces', '--output=wide'],
  ['get', 'events', '--all-namespaces', '--field-selector=type=Warning', '--sort-by=.lastTimestamp'],
];

const HOST_REPORTS = {
  'failed units': 'systemctl --failed --no-legend',
  kubelet: 'journalctl --quiet --lines=25 --unit=kubelet',
  // Whatever a test installed, without the runtime's chatter.
  'other units': `journalctl --quiet --lines=5000 | grep -Ev ' (kubelet|containerd)\\[|cri-containerd|kubepods|\\.mount' | tail -n 60`,
  'pod logs': 'find /var/log/pods -name "*.log" ! -path "*/kube-system_etcd-*" -exec tail -v -n 15 {} +',
};

const LONGEST_LINE = 400;

/** What to read after a failure. Never throws, as it runs when things are broken. */
export async function collectDiagnostics(
  kubectl: (args: string[]) => Promise<RunResult>,
  hosts: Host[],
): Promise<string> {
  const sections = [
    ...QUERIES.map((query) => section(query.join(' '), kubectl([...query, '--request-timeout=5s']).then(bothStreams))),
    ...hosts.flatMap((host) => [
      section(`${host.name}: console`, readFile(join(host.dir, 'boot.log'), 'utf8')),
      ...Object.entries(HOST_REPORTS).map(([title, text]) =>
        section(`${host.name}: ${title}`, host.exec('timeout', ['10', 'sh', '-c', text]).then(bothStreams)),
      ),
    ]),
  ];
  return (await Promise.all(sections)).join('');
}

const bothStreams = ({ stdout, stderr }: RunResult): string => stdout + stderr;

async function section(title: string, pending: Promise<string>): Promise<string> {
  const text = (await pending.catch(String)).trimEnd();
  const lines = text.split('\n').map((line) => line.slice(0, LONGEST_LINE));
  return text && `===== ${title}\n${lines.join('\n')}\n`;
}
