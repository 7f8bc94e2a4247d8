import { existsSync, statSync } from 'node:fs';
import { LOCAL_DNS } from '../../releases/keys.js';
import type { AgentConfig } from '../config.js';
import { familyOf, isAddress, withPort } from '../network.js';
import { namesIn } from '../processes.js';
import { readText } from '../system.js';

const POD_NAME = `${LOCAL_DNS}-`;
const ROUTE_FILE = 'volumes/kubernetes.io~downward-api/yurtctl-route/route';

type Folders = Pick<AgentConfig, 'podLogs' | 'kubeletRoot'>;

/** How queries for the cluster's DNS addresses are redirected to one local DNS pod. */
export interface DnsRoute {
  /** Each of the cluster's DNS addresses, with the pod's address of that family. */
  pairs: { from: string; to: string }[];
  port: number;
  /** The URL of the pod's readiness probe. */
  probe: string;
}

/**
 * The uids of this host's DNS pods. During an update the newer comes first, so that queries leave the older before it
 * ends.
 */
export function dnsPods({ podLogs, kubeletRoot }: Folders): string[] {
  const names = namesIn(podLogs).filter((name) => name.startsWith(`kube-system_${POD_NAME}`));
  const madeAt = (name: string): number => statSync(`${podLogs}/${name}`, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return names
    .sort((a, b) => madeAt(b) - madeAt(a))
    .map((name) => name.slice(name.lastIndexOf('_') + 1))
    .filter((uid) => existsSync(`${kubeletRoot}/pods/${uid}`));
}

/** Reads the route from two files of the kubelet's: the pod's downward API annotation, and its /etc/hosts. */
export function routeTo({ kubeletRoot }: Folders, uid: string): DnsRoute | undefined {
  const folder = `${kubeletRoot}/pods/${uid}`;
  const [, port, probePort, path = '', listed = ''] =
    /^(\d+) (\d+) (\/\S*) (.+)/.exec(readText(`${folder}/${ROUTE_FILE}`) ?? '') ?? [];
  const own = (readText(`${folder}/etc-hosts`) ?? '').split('\n').flatMap((line) => {
    const [address = '', name] = line.split(/\s+/);
    return name?.startsWith(POD_NAME) && isAddress(address) ? [address] : [];
  });
  const pairs = listed
    .split(' ')
    .filter(isAddress)
    .flatMap((from) => own.filter((to) => familyOf(to) === familyOf(from)).map((to) => ({ from, to })));
  return pairs[0] && { pairs, port: Number(port), probe: `http://${withPort(pairs[0].to, Number(probePort))}${path}` };
}
