import { HOST_LOCK } from '../paths.js';
import { flagOf, unitPid } from '../processes.js';
import { readText, type Run } from '../system.js';

/** How the running kubelet was started. An operator may change that at any of its restarts. */
export interface KubeletSetup {
  resolvConf: string;
  /** Its arguments and its configuration file, without comments. */
  text: string;
}

/** Returns undefined if no kubelet is running. */
export async function readKubelet(run: Run): Promise<KubeletSetup | undefined> {
  const pid = await unitPid(run, 'kubelet.service');
  if (pid === undefined) return undefined;
  const config = (readText(flagOf(pid, 'config') ?? '') ?? '').replace(/#.*/g, '');
  const [, configured] = /\bresolvConf"? *: *["']?([^"',}\s]*)/.exec(config) ?? [];
  return {
    resolvConf: flagOf(pid, 'resolv-conf') ?? configured ?? '/etc/resolv.conf',
    text: `${readText(`/proc/${pid}/cmdline`) ?? ''}\n${config}`,
  };
}

/** Returns false if the restart fails, or while a servant or the guard holds the host's lock. */
export async function restartKubelet(run: Run): Promise<boolean> {
  return (await run(['flock', '--nonblock', HOST_LOCK, 'systemctl', 'try-restart', 'kubelet.service'])).isOk;
}
