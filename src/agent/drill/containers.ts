import { join } from 'node:path';
import { namesIn } from '../processes.js';
import { type DrilledHost, readOn } from './host.js';

export interface Container {
  /** NAMESPACE/NAME */
  pod: string;
  name: string;
  id: string;
  pid: number;
}

// CRI-O's monitor has a cgroup that is named after the container, but is in none of its namespaces.
const ID_IN_CGROUP = /(?<!conmon-|[0-9a-f])[0-9a-f]{64}/g;
const LOG_LINK = /^([^_]+)_([^_]+)_(.+)-([0-9a-f]{64})\.log$/;

/** Lists containers without the API server or a CRI client, by their ids in log file names and in cgroups. */
export function runningContainers(host: DrilledHost): Container[] {
  const pids = new Map<string, number>();
  for (const pid of namesIn(join(host.root, 'proc')).map(Number).filter(Number.isInteger)) {
    for (const [id] of readOn(host, `/proc/${pid}/cgroup`).matchAll(ID_IN_CGROUP))
      pids.set(id, Math.min(pid, pids.get(id) ?? pid));
  }
  return namesIn(join(host.root, 'var/log/containers')).flatMap((link) => {
    const [, pod = '', namespace = '', name = '', id = ''] = LOG_LINK.exec(link) ?? [];
    const pid = pids.get(id);
    return pid === undefined ? [] : [{ pod: `${namespace}/${pod}`, name, id, pid }];
  });
}
