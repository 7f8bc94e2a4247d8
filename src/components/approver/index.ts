import { isForeignEdge } from '../../cluster/nodes/conversion.js';
import type { Deployment } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { APPROVER } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import { hubArgValues } from '../../settings/hub.js';
import { sample } from '../../text.js';
import { component } from '../component.js';
import { programValues } from '../pod-program.js';
import type { Allowance } from './allowance.js';

function allowanceOf({ tunnel, hubArgs, release }: Settings): Allowance {
  return {
    tunnel,
    legacy: releaseNamed(release).hasLegacySigner,
    addresses: ['dummy-if-ip', 'node-ip'].flatMap((flag) => hubArgValues(hubArgs, flag)),
    // The manager's approver takes no others either.
    organizations: hubArgValues(hubArgs, 'hub-cert-organizations').filter((one) => one.startsWith('openyurt:tenant:')),
  };
}

function argsFor(settings: Settings): string[] {
  const { tunnel, legacy, addresses, organizations } = allowanceOf(settings);
  return [
    ...(tunnel ? ['--tunnel'] : []),
    ...(legacy ? ['--legacy'] : []),
    ...(addresses.length > 0 ? [`--hub-addresses=${addresses.join()}`] : []),
    ...(organizations.length > 0 ? [`--hub-organizations=${organizations.join()}`] : []),
  ];
}

/** Takes the place of the manager's approver, which never asks who made a request. */
export const approver = component({
  rank: 38,
  isWanted: (settings) => settings.confineNodes,
  render: ({ settings, release: { hasLegacySigner }, templates }) =>
    templates(['add-ons/approver'], { args: argsFor(settings), hasLegacySigner, ...programValues('approver') }),
  warnings({ settings, steps }) {
    const theirs = steps.find(
      ({ ref, action }) => action === 'keep' && ref.kind === 'Deployment' && ref.name === APPROVER,
    );
    const [container] = (theirs?.live as Deployment | undefined)?.spec?.template.spec?.containers ?? [];
    const words = [...(container?.command ?? []), ...(container?.args ?? [])];
    const lacking = theirs ? argsFor(settings).filter((arg) => !words.includes(arg)) : [];
    return [
      lacking.length > 0 &&
        `Deployment ${APPROVER} is someone else's, so add ${lacking.join(' ')} to its arguments yourself, or some certificates stay pending.`,
    ];
  },
  workloads: () => [{ name: APPROVER, image: 'nodejs', on: 'cloud' }],
  veto(_, { given, recorded, nodes }) {
    const others = recorded && given.confineNodes === undefined ? nodes.filter(isForeignEdge) : [];
    if (others.length === 0) return undefined;
    return {
      instead: { confineNodes: false },
      warning: `--confine-nodes stays off, because hubs that another tool installed could not renew their certificates: ${sample(others.map(({ name }) => name))}. Revert those nodes first.`,
      isOpening: true,
    };
  },
});
