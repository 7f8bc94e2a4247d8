import { X509Certificate } from 'node:crypto';
import { statfsSync } from 'node:fs';
import type { AgentView } from '../../agent/history/view.js';
import { isAnswered } from '../../agent/lan/host.js';
import { CLUSTER_CA, HUB_SERVING_PEM } from '../../agent/paths.js';
import { unitPid } from '../../agent/processes.js';
import { readText } from '../../agent/system.js';
import { findUplinkFault, type UplinkFault } from '../../agent/uplink/steps.js';
import { DAY_MS } from '../../cluster/nodes/horizon.js';
import { hasFinished } from '../../cluster/pods/images.js';
import { isoSeconds, shellLine, shortList } from '../../text.js';
import { containersNow } from './containers.js';
import { askAgent, nameOfPod, type ThisHost } from './host.js';

const UNITS = ['kubelet', 'yurthub', 'yurtctl-site'];
// The kubelet evicts pods below 10% of free disk, and deletes images below 15%.
const FULL_PERCENT = 85;
const SHORT_DAYS = 7;

/** `-o json` prints this as it is. */
export interface SiteStatus {
  node: string;
  pool: string | null;
  time: string;
  uplink: { isUp: boolean; server: string; downSince: string | null; fault: UplinkFault | null };
  stoppedUnits: string[];
  /** `peers` and `services` are null if the site agent does not report them. */
  peers: AgentView['peers'] | null;
  services: AgentView['services'] | null;
  pods: { name: string; state: 'ready' | 'running' | 'not ready' | 'not running'; address: string | null }[];
  disk: { path: string; usedPercent: number; freeBytes: number };
  certificates: { name: string; days: number }[];
  advice: string[];
}

export async function readSiteStatus(host: ThisHost): Promise<SiteStatus> {
  const isStopped = async (unit: string): Promise<boolean> =>
    !(await host.run(['systemctl', 'is-active', '--quiet', `${unit}.service`])).isOk;
  const [view, uplink, stopped] = await Promise.all([askAgent(), tryUplink(host), Promise.all(UNITS.map(isStopped))]);
  const { blocks, bavail, bsize } = statfsSync(host.kubeletRoot);
  const certificates = { kubelet: host.identity, hub: HUB_SERVING_PEM, 'cluster CA': CLUSTER_CA };
  const found = {
    ...{ node: host.nodeName, pool: host.pool || null, time: isoSeconds(Date.now()) },
    uplink: { ...uplink, downSince: uplink.isUp || !view?.offlineSince ? null : isoSeconds(view.offlineSince * 1000) },
    stoppedUnits: UNITS.filter((_, index) => stopped[index]),
    peers: view?.peers ?? null,
    services: view?.pods ? view.services.sort((a, b) => a.name.localeCompare(b.name)) : null,
    pods: podsOf(host, view),
    disk: { path: host.kubeletRoot, usedPercent: Math.ceil(100 - (100 * bavail) / blocks), freeBytes: bavail * bsize },
    certificates: Object.entries(certificates).flatMap(([name, path]) =>
      daysLeft(path).map((days) => ({ name, days })),
    ),
  };
  return { ...found, advice: adviceOn(found) };
}

/** Tests the uplink with the hub's own API server addresses and proxy. One server that answers is enough. */
async function tryUplink({ run }: ThisHost): Promise<Omit<SiteStatus['uplink'], 'downSince'>> {
  const unit = readText('/etc/systemd/system/yurthub.service') ?? '';
  const servers = /--server-addr=([^"\s]+)/.exec(unit)?.[1]?.split(',') ?? [];
  const hub = await unitPid(run, 'yurthub.service');
  const settings = (readText(`/proc/${hub ?? 0}/environ`) ?? '').split('\0');
  const setting = (name: string): string =>
    settings.find((line) => line.toUpperCase().startsWith(`${name}=`))?.slice(name.length + 1) ?? '';
  const proxy = setting('HTTPS_PROXY') ? { url: setting('HTTPS_PROXY'), except: setting('NO_PROXY') } : undefined;
  const faults = await Promise.all(
    servers.map((url) => findUplinkFault({ url, proxy, run, isAnswered, now: Date.now() })),
  );
  const best = Math.max(faults.indexOf(undefined), 0);
  return { isUp: faults.includes(undefined), server: servers[best] ?? '', fault: faults[best] ?? null };
}

export function podsOf(host: ThisHost, view: AgentView | undefined): SiteStatus['pods'] {
  const running = new Set(containersNow(host).map(({ pod, name }) => `${pod} ${name}`));
  return host.cache
    .pods()
    .filter((pod) => !hasFinished(pod))
    .map((pod): SiteStatus['pods'][number] => {
      const name = nameOfPod(pod);
      const live = view?.pods?.[pod.metadata.uid ?? ''];
      const runs = pod.spec?.containers.every((container) => running.has(`${name} ${container.name}`));
      const state = !runs ? 'not running' : !live ? 'running' : live.isReady ? 'ready' : 'not ready';
      return { name, state, address: live?.addresses[0] ?? pod.status?.podIP ?? null };
    })
    .sort((a, b) => a.name.localeCompare(b.name));
}

function daysLeft(path: string): number[] {
  try {
    return [Math.floor((Date.parse(new X509Certificate(readText(path) ?? '').validTo) - Date.now()) / DAY_MS)];
  } catch {
    return [];
  }
}

/** Returns what to do at this box, the most harmful problem first. */
export function adviceOn({
  uplink,
  stoppedUnits,
  peers,
  services,
  pods,
  disk,
  certificates,
}: Omit<SiteStatus, 'advice'>): string[] {
  const [troubled] = pods.filter(({ state }) => state.startsWith('not'));
  const dead = (peers ?? []).filter(({ state }) => state === 'dead').map(({ name }) => name);
  const silent = (peers ?? []).filter(({ state }) => state === 'silent').map(({ name }) => name);
  const short = (services ?? []).filter(({ ready, pods }) => ready < pods).map(({ name }) => name);
  const ending = certificates.filter(({ days }) => days < SHORT_DAYS);
  const onPod = (action: string): string => `\`${shellLine('yurtctl', 'site', action, troubled?.name ?? '')}\``;
  const advice = [
    stoppedUnits.length > 0 && `Start what has stopped: \`systemctl start ${stoppedUnits.join(' ')}\`.`,
    disk.usedPercent >= FULL_PERCENT && 'Free some disk space, since the kubelet stops pods when it runs out.',
    dead.length > 0 && `Check the power and the cable of: ${shortList(dead)}.`,
    troubled && `Read ${onPod('logs')}, and then try ${onPod('restart')}.`,
    !troubled &&
      dead.length === 0 &&
      short.length > 0 &&
      `Run this on the other boxes, which have pods that are not ready, of: ${shortList(short)}.`,
    silent.length > 0 && `Run this on these too, whose site agent is silent: ${shortList(silent)}.`,
    uplink.fault?.remedy,
    ending.length > 0 &&
      `Tell the operator that these certificates have ended, or soon will: ${ending.map(({ name }) => name).join(', ')}.`,
    !uplink.isUp && 'Do not revert this box: offline, it needs its hub to start pods.',
  ].filter((line) => typeof line === 'string');
  return advice.length > 0 ? advice : ['Nothing. All is well here.'];
}
