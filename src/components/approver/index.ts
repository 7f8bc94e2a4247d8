import type { Deployment } from '../../kube/types.js';
import { APPROVER } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import { hubArgValues } from '../../settings/hub.js';
import { component } from '../component.js';
import { programValues } from '../pod-program.js';
import type { Allowance } from './allowance.js';

function allowanceOf({ tunnel, hubArgs }: Settings): Allowance {
  return {
    tunnel,
    addresses: ['dummy-if-ip', 'node-ip'].flatMap((flag) => hubArgValues(hubArgs, flag)),
    // The manager's approver takes no others either.
    organizations: hubArgValues(hubArgs, 'hub-cert-organizations').filter((one) => one.startsWith('openyurt:tenant:')),
  };
}

function argsFor(settings: Settings): string[] {
  const { tunnel, addresses, organizations } = allowanceOf(settings);
  return [
    ...(tunnel ? ['--tunnel'] : []),
    ...(addresses.length > 0 ? [`--hub-addresses=${addresses.join()}`] : []),
    ...(organizations.length > 0 ? [`--hub-organizations=${organizations.join()}`] : []),
  ];
}

/** Takes the place of the manager's approver, which never asks who made a request. */
export const approver = component({
  rank: 38,
  isWanted: (settings) => settings.confineNodes,
  render: ({ settings, templates }) =>
    templates(['add-ons/approver'], { args: argsFor(settings), ...programValues('approver') }),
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
  // A mirror that was filled for an earlier yurtctl lacks its image, and must not stop a conversion.
  workloads: () => [
    {
      name: APPROVER,
      image: 'nodejs',
      on: 'cloud',
      whileDown:
        'only a running convert approves certificates, so no node can join and no hub can renew its own. See --nodejs-image',
    },
  ],
  async standIn(run, settings) {
    // The library that reads requests is large, and few runs need it.
    const { approveRequests } = await import('./approve.js');
    await approveRequests(run, allowanceOf(settings));
  },
});
