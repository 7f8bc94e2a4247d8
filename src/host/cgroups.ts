import { existsSync } from 'node:fs';
import { Refusal } from '../errors.js';
import { minorOf } from './versions.js';

const FIRST_MINOR_WITHOUT_V1 = 35;

export const hasCgroupV1 = (): boolean => existsSync('/sys/fs/cgroup/memory/memory.limit_in_bytes');

/** On cgroup v1 a kubelet from 1.35 exits at once. kubeadm would report that minutes later, with the host changed. */
export function requireUsableCgroups(kubelet: string, { isV1, allowsV1 }: { isV1: boolean; allowsV1: boolean }): void {
  if (!isV1 || allowsV1 || minorOf(kubelet) < FIRST_MINOR_WITHOUT_V1) return;
  throw new Refusal(
    'HostUnfit',
    `This host uses cgroup v1, on which kubelet ${kubelet} does not start`,
    'Boot it with systemd.unified_cgroup_hierarchy=1. To stay on v1, set failCgroupV1: false in the KubeletConfiguration, and give --ignore-preflight-errors=SystemVerification.',
  );
}
