import * as v from 'valibot';
import { toggle, value } from '../flags/flag.js';
import { oneOf } from '../flags/forms.js';
import { APPROVER, HUB_CONFIG, NAMESPACE, PUBLIC_NAMESPACE } from '../releases/keys.js';
import type { Release } from '../releases/release.js';
import { podOf } from './recovery.js';
import { defineSetting } from './setting.js';

export const HUB_NAMESPACES = [PUBLIC_NAMESPACE, NAMESPACE] as const;

const isIn = ({ isHubConfinable }: Release): boolean => isHubConfinable;

export const confineNodes = defineSetting(
  toggle('confine-nodes', 'Approve a certificate only for whoever asks, and let no edge node draw a cloud component'),
  true,
  { recover: (objects) => podOf(objects, APPROVER) !== undefined },
);

export const privateHub = defineSetting(
  toggle('private-hub', 'Leave ordinary pods on their direct path to the API; offline they then have none'),
  true,
  { isIn, initialIn: isIn },
);

export const hubNamespace = defineSetting(
  value('hub-namespace', `Where ${HUB_CONFIG} lives; every node may read the ConfigMaps there`, oneOf(HUB_NAMESPACES)),
  PUBLIC_NAMESPACE,
  {
    isIn,
    schema: v.picklist(HUB_NAMESPACES),
    initialIn: (release) => (isIn(release) ? undefined : NAMESPACE),
    recover: (objects) =>
      HUB_NAMESPACES.find((one) =>
        objects.some(({ metadata }) => metadata.name === HUB_CONFIG && metadata.namespace === one),
      ) ?? NAMESPACE,
  },
);

export const SECURITY_FLAGS = { confineNodes, privateHub, hubNamespace };
