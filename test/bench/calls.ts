import { setTimeout as sleep } from 'node:timers/promises';
import { HUB_UNDER_TEST } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { Chain, LOST, now } from '../support/site/chain.js';
import { DNS_UNDER_TEST, NETWORK_UNDER_TEST } from '../support/site/cluster-services.js';
import { benchAgentCosts } from './agent-costs.js';
import { atMost, note } from './scoreboard.js';

// The tills call four times a second, and a call meets a given pod at random.
const SAMPLING_SECONDS = 3;
// The hub has not noticed the cut yet, which is the slower case.
const DARK_AFTER_SECONDS = 30;

/** For how long calls fail after each kind of fault: first on plain Kubernetes, then on the same hosts converted. */
export async function benchCalls(): Promise<void> {
  note('against', `${HUB_UNDER_TEST}, ${NETWORK_UNDER_TEST} and ${DNS_UNDER_TEST}`);
  const chain = await Chain.open({ patience: 2, probeSeconds: 1 });
  const { cluster, north, south, plain, stores } = chain;
  try {
    await chain.dial(cluster.rig.workers, 'stock');
    await chain.waitUntilAnswered(stores, ['stock'], stores);
    note('plain: a box dies, seconds', await boxDies(chain, stores));
    note('plain: a probe fails, seconds', await probeFails(chain, stores));

    await chain.convert();
    await chain.waitUntilAnswered(stores, ['stock'], stores);
    atMost('online: a box dies, seconds', await boxDies(chain, stores), 5);
    atMost('online: a probe fails, seconds', await probeFails(chain, stores), 3);

    const cutAt = now();
    await cluster.rig.setSiteLink(false, north);
    atMost('a cut, at the dark site, seconds', await lastLoss(chain, cutAt, north, north), 10);
    const [atOther, atPlain] = await Promise.all([south, plain].map((till) => lastLoss(chain, cutAt, [till], [south])));
    note('a cut, at the plain node, seconds', atPlain);
    atMost('a cut, at the other site, seconds', atOther, atPlain + SAMPLING_SECONDS);
    await sleep(Math.max(0, cutAt + DARK_AFTER_SECONDS - now()) * 1000);
    atMost('dark: a probe fails, seconds', await probeFails(chain, north), 3);
    atMost('dark: a box dies, seconds', await boxDies(chain, north), 5);

    const backAt = now();
    await cluster.rig.setSiteLink(true, north);
    await chain.waitUntilAnswered(stores, ['stock'], stores);
    const lost = (await chain.endedCalls(backAt, stores)).filter(({ answer }) => answer === LOST);
    atMost('calls lost at the reconnection', lost.length, 0);

    await chain.dial([]);
    await benchAgentCosts(cluster, north[0]);
  } finally {
    await cluster.stop();
  }
}

/** Seconds from then to the start of the last call that these tills lost, once only these servers answer them. */
async function lastLoss(chain: Chain, since: number, tills: Host[], servers: Host[]): Promise<number> {
  await chain.waitUntilAnswered(tills, ['stock'], servers);
  const lost = (await chain.endedCalls(since, tills)).filter(({ answer }) => answer === LOST);
  return Math.max(0, ...lost.map(({ at }) => at - since));
}

async function boxDies(chain: Chain, servers: Host[]): Promise<number> {
  const [survivor, victim] = chain.north;
  const since = now();
  await victim.powerOff();
  const seconds = await lastLoss(
    chain,
    since,
    [survivor],
    servers.filter((host) => host !== victim),
  );
  await victim.powerOn();
  await chain.waitUntilAnswered(chain.north, ['stock'], servers);
  return seconds;
}

/** From the second miss, with which the probe fails. A counter on the host tells when the kubelet sends it. */
async function probeFails(chain: Chain, servers: Host[]): Promise<number> {
  const [, victim] = chain.north;
  const since = now();
  await chain.setHealth(victim, false);
  const counter =
    'chain out { type filter hook output priority 0; oifname cni0 tcp dport 8080 tcp flags == syn counter; }';
  const untilSecondMiss = `nft -f -; until nft list table ip misses | grep -q 'packets [2-9]'; do sleep 0.02; done
    cat /proc/uptime; nft delete table ip misses`;
  const failedAt = parseFloat(await victim.sh(untilSecondMiss, { input: `table ip misses {\n${counter}\n}\n` }));
  const seconds = await lastLoss(
    chain,
    since,
    chain.north,
    servers.filter((host) => host !== victim),
  );
  await chain.setHealth(victim, true);
  await chain.waitUntilAnswered(chain.north, ['stock'], servers);
  return Math.max(0, since + seconds - failedAt);
}
