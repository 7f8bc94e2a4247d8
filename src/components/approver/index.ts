import { isForeignEdge, readRecord } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { objectPath } from '../../kube/paths.js';
import type { Deployment } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { APPROVER, NAMESPACE } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import { hubArgValues } from '../../settings/hub.js';
import { shortList } from '../../text.js';
import { component } from '../component.js';
import { programValues } from '../pod-program.js';
import type { Allowance } from './allowance.js';

const PRIVATE_HUBS = '--private-hubs';
const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment', namespace: NAMESPACE, name: APPROVER };

/** `hasOpenHubs`: some hub may still need a serving certificate from the cluster's CA, even with --private-hub. */
export interface ApproverObservation {
  hasOpenHubs: boolean;
}

function wordsOf(deployment: Deployment | undefined): string[] {
  const [container] = deployment?.spec?.template.spec?.containers ?? [];
  return [...(container?.command ?? []), ...(container?.args ?? [])];
}

export const approvesHubs = (deployment: Deployment | undefined): boolean =>
  !wordsOf(deployment).includes(PRIVATE_HUBS);

/** Returns the nodes whose hub may ask the cluster to renew its serving certificate, as another tool's hub does. */
export function withoutHostCa<N extends NodeInfo>(nodes: readonly N[]): N[] {
  return nodes.filter((node) => {
    const { record, damage } = readRecord(node);
    return damage !== undefined || isForeignEdge(node) || (record?.role === 'edge' && record.certifiedAt === undefined);
  });
}

function allowanceOf({ tunnel, hubArgs, release, privateHub }: Settings, seen?: ApproverObservation): Allowance {
  return {
    tunnel,
    privateHubs: privateHub && !seen?.hasOpenHubs,
    legacy: releaseNamed(release).hasLegacySigner,
    addresses: ['dummy-if-ip', 'node-ip'].flatMap((flag) => hubArgValues(hubArgs, flag)),
    // yurt-manager's approver accepts no other organizations either.
    organizations: hubArgValues(hubArgs, 'hub-cert-organizations').filter((one) => one.startsWith('openyurt:tenant:')),
  };
}

function argsFor(settings: Settings, seen?: ApproverObservation): string[] {
  const { tunnel, legacy, privateHubs, addresses, organizations } = allowanceOf(settings, seen);
  return [
    ...(tunnel ? ['--tunnel'] : []),
    ...(legacy ? ['--legacy'] : []),
    ...(privateHubs ? [PRIVATE_HUBS] : []),
    ...(addresses.length > 0 ? [`--hub-addresses=${addresses.join()}`] : []),
    ...(organizations.length > 0 ? [`--hub-organizations=${organizations.join()}`] : []),
  ];
}

/** Approves certificate requests in place of yurt-manager's approver, which never checks who made a request. */
export const approver = component<Settings, ApproverObservation>({
  rank: 38,
  isWanted: (settings) => settings.confineNodes,
  // A node can write its own record. So a record may delay --private-hubs, but only the operator's settings undo it.
  async observe(reader, _, { nodes, pilot }) {
    const live = await reader.find<Deployment>(objectPath(DEPLOYMENT));
    return { hasOpenHubs: pilot?.privateHub === false || (approvesHubs(live) && withoutHostCa(nodes).length > 0) };
  },
  render: ({ settings, seen, release: { hasLegacySigner }, templates }) =>
    templates(['add-ons/approver'], { args: argsFor(settings, seen), hasLegacySigner, ...programValues('approver') }),
  warnings({ settings, steps }) {
    const theirs = steps.find(
      ({ ref, action }) => action === 'keep' && ref.kind === 'Deployment' && ref.name === APPROVER,
    );
    const live = theirs?.live as Deployment | undefined;
    const needed = theirs ? argsFor(settings, { hasOpenHubs: true }) : [];
    const lacking = needed.filter((arg) => !wordsOf(live).includes(arg));
    return [
      !settings.privateHub &&
        !approvesHubs(live) &&
        `Deployment ${APPROVER} is someone else's, so take ${PRIVATE_HUBS} out of its arguments yourself, or no hub gets its certificate.`,
      lacking.length > 0 &&
        `Deployment ${APPROVER} is someone else's, so add ${lacking.join(' ')} to its arguments yourself, or some certificates stay pending.`,
    ];
  },
  workloads: () => [{ name: APPROVER, image: 'nodejs', on: 'cloud' }],
  precondition(_, { given, recorded, nodes }) {
    const others = recorded && given.confineNodes === undefined ? nodes.filter(isForeignEdge) : [];
    if (others.length === 0) return undefined;
    return {
      instead: { confineNodes: false },
      warning: `--confine-nodes stays off, because hubs that another tool installed could not renew their certificates: ${shortList(others.map(({ name }) => name))}. Revert those nodes first.`,
      isOpening: true,
    };
  },
});
