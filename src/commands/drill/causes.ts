import type { DrillRecord } from '../../cluster/nodes/drill-record.js';
import type { HubNode } from '../../engine/nodes/on-hubs.js';
import type { Problem } from '../../results.js';
import { hasFeature, startsWithoutPull, whyUnsupportedOn } from '../../servant/features.js';
import { type Feature, flagOf } from '../../settings/site.js';
import { shortList } from '../../text.js';

/** What a drill tests. Each link depends on those before it, so the first broken one is the one to fix. */
export const LINKS = ['hub', 'pods', 'addresses', 'names', 'services', 'probes', 'ready', 'kept'] as const;
export type Link = (typeof LINKS)[number];

/** What is known of a node's drill, for explaining a failure. */
export interface DrillContext {
  node: HubNode;
  record: DrillRecord;
  probes: readonly string[];
}

/** Why a link broke, with the name of the check that would have found it beforehand, if any. */
type Cause = Problem & { check?: string };

const AGAIN = 'Run the same command again.';
const SITE_LOG = 'See `yurtctl logs NODE --unit agent --tail 200`, and run `yurtctl check --on-nodes`.';

const UNFINISHED: Readonly<Record<string, Problem>> = {
  'not-started': { reason: 'DrillNotStarted', message: 'the host gave up waiting for the word to start', hint: AGAIN },
  'not-cut': {
    reason: 'NotCut',
    message: 'the host could not set up the cut',
    hint: 'See `yurtctl logs NODE --unit servant --tail 200`.',
  },
  leaked: {
    reason: 'CutLeaked',
    message: 'the host still reached the API server, so the drill proves nothing',
    hint: 'Look for a proxy on its LAN, a second uplink that took over, or a firewall that reloaded.',
  },
  'not-judged': {
    reason: 'NotJudged',
    message: "the drill's trials crashed or hung on the host",
    hint: 'See `yurtctl logs NODE --unit servant --tail 200`.',
  },
  'not-withheld': {
    reason: 'NotWithheld',
    message: 'the gateway and the nameservers could not be taken away',
    hint: 'The host needs an IPv4 default route within 30 s of its boot. See `yurtctl logs NODE --unit servant --tail 200`.',
  },
  'not-rebooted': {
    reason: 'NotRebooted',
    message: 'the host did not reboot',
    hint: 'See `yurtctl logs NODE --unit servant --tail 200`.',
  },
};

/** Explains a drill that did not complete. `ended` is from the host's report, and is undefined if there is none. */
export function unfinished(ended: string | undefined): Problem {
  if (ended === undefined) return { reason: 'NoReport', message: 'the node is Ready, but gave no report', hint: AGAIN };
  const message = 'a power cut, or a stop of its service, ended the drill early';
  return (
    (Object.hasOwn(UNFINISHED, ended) && UNFINISHED[ended]) || { reason: 'DrillInterrupted', message, hint: AGAIN }
  );
}

export function inconclusive(link: Link): Problem {
  return {
    reason: 'Inconclusive',
    message: `none of its ${link} worked or could be seen before the cut, so the drill proves nothing`,
    hint: 'Fix that online first. Where a NetworkPolicy is the cause, give a --probe that its pods may call.',
  };
}

export function causeOf(link: Link, broken: readonly string[], circumstances: DrillContext): Cause {
  const { node, probes } = circumstances;
  const some = shortList(broken, 3);
  switch (link) {
    case 'hub':
      if (!broken.includes('yurthub') && broken.includes('yurtctl-site'))
        return { reason: 'AgentDown', message: 'the site agent did not answer offline', hint: SITE_LOG };
      return {
        reason: 'HubDown',
        message: 'the hub was not ready offline',
        hint: 'See `yurtctl logs NODE --unit hub --tail 200`, and run `yurtctl check`.',
      };
    case 'pods':
      return causeOfLostPods(broken, circumstances);
    case 'addresses':
      return {
        reason: 'AddressChanged',
        message: `${some} came back with another address, to which no Service leads`,
        ...remedyBy(node, 'keepPodIps', 'offline-addresses'),
      };
    case 'names':
      return {
        reason: 'NamesLost',
        message: `${some} did not resolve`,
        ...remedyBy(node, 'localDns', 'offline-names'),
      };
    case 'services':
      return {
        reason: 'ServiceSilent',
        message: `Service ${some} did not answer every call`,
        hint: hasFeature(node.record, 'readinessKeeper')
          ? `One of its pods did not listen, or the site agent led calls astray. If a peer failed too, fix that first. ${SITE_LOG}`
          : `Without ${flagOf('readinessKeeper')}, calls go to its pods outside the site too. Or one of its pods did not listen. If a peer failed too, fix that first.`,
      };
    case 'probes':
      return {
        reason: 'ProbeFailed',
        message: `${shortList(
          broken.map((index) => probes[Number(index)] ?? index),
          3,
        )} did not answer`,
        hint: 'It is outside the site, or needs something that is. For a network of the site behind a router, give --site-cidr.',
      };
    case 'ready':
      return {
        reason: 'NotReadyAfterDrill',
        message: 'the host is back, but the node is not Ready',
        hint: 'See `yurtctl logs NODE --unit kubelet,hub --tail 200`.',
      };
    case 'kept':
      return {
        reason: 'PodEvicted',
        message: `${some} was evicted or deleted`,
        hint: 'Unless a rollout did that, run `yurtctl check`, and see `kubectl get events -A`.',
      };
  }
}

function causeOfLostPods(broken: readonly string[], { node, record }: DrillContext): Cause {
  const some = shortList(broken, 3);
  if (!record.reboot) {
    const hint =
      'See `yurtctl logs NODE --pod NAMESPACE/NAME --previous`. It, or its liveness probe, needs something outside the site.';
    return { reason: 'PodRestarted', message: `${some} stopped or restarted during the cut`, hint };
  }
  const pulling = broken.filter((name) => record.pods?.some((pod) => pod.name === name && pod.pullsAlways));
  if (pulling.length > 0 && !startsWithoutPull(node)) {
    const message = `${shortList(pulling, 3)} did not come back, as it has imagePullPolicy Always`;
    return { reason: 'ImagePullAlways', message, hint: 'Set imagePullPolicy to IfNotPresent.', check: 'offline-pulls' };
  }
  const lost = { reason: 'PodNotBack', message: `${some} did not come back after the reboot, or kept crashing` };
  // From Kubernetes 1.35 the kubelet uses streaming watches, which the hub cannot answer offline.
  if (node.kubeletMinor >= 35 && !hasFeature(node.record, 'offlineStart'))
    return { ...lost, ...remedyBy(node, 'offlineStart', 'offline-start') };
  const hint =
    'Run `yurtctl check --on-nodes`, and see `yurtctl logs NODE --pod NAMESPACE/NAME --previous`. If it only starts slowly, give a longer --duration.';
  return { ...lost, hint };
}

function remedyBy({ record }: HubNode, feature: Feature, check: string): Pick<Cause, 'hint' | 'check'> {
  if (hasFeature(record, feature)) return { hint: SITE_LOG };
  const whyUnsupported = whyUnsupportedOn(record, feature);
  const flag = flagOf(feature);
  return {
    check,
    hint: whyUnsupported
      ? `${flag} was left out, because ${whyUnsupported}.`
      : `It lacks ${flag}. Give that to convert.`,
  };
}
