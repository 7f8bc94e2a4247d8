import type { Host } from '../kubeadm/index.js';
import { waitFor } from '../wait.js';
import type { BadLinks, Link } from './bad-link.js';
import type { Chain } from './chain.js';
import * as mishaps from './mishaps.js';

const LINKS: Link[] = [{ roundTripMs: 2400 }, { roundTripMs: 5000 }, { lossPercent: 10 }, { kbitPerSecond: 64 }];

export interface SoakOptions {
  /** Gives a number from 0 up to 1. */
  random: () => number;
  /** Without these two, a soak has neither bad links nor full disks. */
  badLinks?: BadLinks;
  withOwnDisk?: Host;
}

/** One seeded mix of faults at one store. It ends each fault, and touches nothing else. Gives what it did. */
export async function soakOnce(chain: Chain, { random, badLinks, withOwnDisk }: SoakOptions): Promise<string> {
  const { cluster, stores } = chain;
  const pick = <T>(items: readonly T[]): T => items[Math.floor(random() * items.length)];
  const store = pick([chain.north, [chain.south]]);
  const [box, link] = [pick(store), badLinks && random() < 0.25 ? pick(LINKS) : undefined];
  const isFull = !link && box === withOwnDisk && random() < 0.5;
  const dhcp = link ? undefined : pick([undefined, 'gateway', 'address'] as const);
  const dead = random() < 0.4 ? store.find((host) => host !== box) : undefined;
  const damages = Array.from(
    { length: 3 },
    () => [pick(Object.keys(mishaps.DAMAGES)), pick(['', 'kubelet/pods.v1.core']), random()] as const,
  );
  const alive = store.filter((host) => host !== dead);
  const did = [
    link ? JSON.stringify(link) : 'cut',
    `power cut of ${box.name}`,
    dhcp && `no ${dhcp}`,
    dead && `${dead.name} dead`,
    isFull && 'full disk',
  ];

  try {
    await chain.dial(stores, 'stock');
    if (link) for (const host of store) await badLinks!.set(host, link);
    else await cluster.rig.setSiteLink(false, store);
    if (dhcp) await mishaps.stopDhcp(box, dhcp);
    await Promise.all([box.powerOff(), dead?.powerOff()]);
    if (dhcp) mishaps.emptyResolver(box);
    for (const [damage, folder, where] of damages) {
      const files = mishaps.cachedFiles(box, folder).filter((path) => !/\/(events\.|tmp_)/.test(path));
      const path = files[Math.floor(where * files.length)];
      mishaps.DAMAGES[damage](path);
      did.push(`${path.split(mishaps.CACHE)[1]} ${damage}`);
    }
    await box.powerOn();
    // On a bad link a store may call the other or keep to itself, so only the end is judged.
    if (link) await waitFor(`the pods of ${box.name}`, () => mishaps.runsShop(box), { timeoutMs: 300_000 });
    else await chain.waitUntilAnswered(alive, ['stock'], alive);
    if (isFull) {
      await mishaps.fillDisk(box);
      await waitFor('the shop to be evicted', async () => !(await mishaps.runsShop(box)));
      await mishaps.freeDisk(box);
      await chain.waitUntilAnswered(alive, ['stock'], alive);
    }

    await dead?.powerOn();
    if (dhcp) await mishaps.startDhcp(box);
    if (link) for (const host of store) await badLinks!.set(host);
    else await cluster.rig.setSiteLink(true, store);
    await chain.waitUntilAnswered(stores, ['stock'], stores);
    for (const host of stores) {
      const hasHub = async () => (await cluster.isReady(host)) && (await cluster.kubeletPeers(host)).join() === '10277';
      await waitFor(`${host.name} to be Ready behind its hub`, hasHub);
      await chain.waitUntilNamesAreLocal(host);
    }
  } catch (error) {
    throw new Error(`After ${did.filter(Boolean).join(', ')}: ${(error as Error).message}`, { cause: error });
  }
  return did.filter(Boolean).join(', ');
}
