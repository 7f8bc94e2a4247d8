import { flagOf, unitPid } from '../processes.js';
import type { Run } from '../system.js';

/** The running containerd's pid and settings. */
export interface Containerd {
  pid: number;
  /** The folder in which containerd stores images. */
  root: string;
  sandboxImage: string;
  confDir: string;
  binDirs: string[];
  /** The folder that has a subfolder for each running sandbox. */
  tasks: string;
  /** Why pods' addresses cannot be kept with this containerd. */
  whyUnsupported?: string;
}

export const NOT_CONTAINERD = 'the runtime is not containerd.service';

/** Returns undefined while containerd is not running, as early in a boot. */
export async function readContainerd(run: Run): Promise<Containerd | 'other-runtime' | undefined> {
  const [other, pid] = await Promise.all([
    run(['systemctl', 'is-active', '--quiet', 'crio.service', 'cri-docker.service']),
    unitPid(run, 'containerd.service'),
  ]);
  if (other.isOk) return 'other-runtime';
  if (pid === undefined) return undefined;
  const path = flagOf(pid, 'config');
  // In 2.0.0 to 2.0.5, `dump` gives defaults for a file of version 2. Before 2.0 there is no `migrate`.
  for (const verb of ['migrate', 'dump']) {
    const { isOk, stdout } = await run([`/proc/${pid}/exe`, ...(path ? ['--config', path] : []), 'config', verb]);
    if (isOk && stdout.includes('state')) return { pid, ...parseDump(stdout) };
  }
  return undefined;
}

/** `containerd config dump` prints each setting on a line of its own. Their sections differ from version to version. */
export function parseDump(dump: string): Omit<Containerd, 'pid'> {
  const setting = (key: string): string[] =>
    [...dump.matchAll(new RegExp(`^ *${key} *= *(.*)`, 'gm'))].flatMap(
      ([, value = '']) => value.match(/[^\s"',[\]]+/g) ?? [],
    );
  const lacksCri = setting('disabled_plugins').some((name) => /(^|\.)cri$/.test(name));
  const hasManyNetworks = setting('max_conf_num').join() !== '1';
  return {
    root: setting('root')[0] ?? '',
    sandboxImage: setting('sandbox(?:_image)?')[0] ?? '',
    confDir: setting('conf_dir')[0] ?? '',
    binDirs: setting('bin_dirs?'),
    tasks: `${setting('state')[0] ?? ''}/io.containerd.runtime.v2.task/k8s.io`,
    whyUnsupported: lacksCri
      ? NOT_CONTAINERD
      : hasManyNetworks
        ? 'containerd attaches pods to several networks'
        : undefined,
  };
}
