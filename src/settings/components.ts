import { list, repeated, value } from '../flags/flag.js';
import { orEmpty, textThat } from '../flags/forms.js';
import { isObjectName } from '../names.js';
import { HUB_CONFIG, TUNNEL_AGENT } from '../releases/keys.js';
import { HOST_AND_PORT } from './addresses.js';
import { agentsIn, agentsOf } from './cache-agents.js';
import { IMAGE_FLAGS, IMAGE_SETTINGS } from './images.js';
import { flagValuesOf, podOf } from './recovery.js';
import { defineSetting } from './setting.js';
import { addedTolerations, parseToleration } from './tolerations.js';

// An invalid name is hidden in the error, because the usual mistake is to give the credentials themselves.
export const SECRET_NAME = textThat(isObjectName, "Give a Secret's name, with no namespace.", () => '[hidden]');
const TOLERATION = textThat(
  (text) => parseToleration(text) !== undefined,
  'Give KEY[=VALUE][:EFFECT], such as dedicated:NoSchedule, once for each taint.',
);
const AGENT = textThat(/^([\w.-]+|\*)$/, 'Give the part of a User-Agent before its first slash, such as cilium-agent.');

/** The settings that shape what `manifests` prints. Every template gets them. An add-on has its own in its folder. */
export const COMPONENT_SETTINGS = {
  imagePullSecret: defineSetting(
    value('image-pull-secret', 'Secret in kube-system with the credentials for the registry', orEmpty(SECRET_NAME)),
    '',
    { recover: (objects) => podOf(objects, () => true)?.imagePullSecrets?.[0]?.name },
  ),
  tunnelServerAddress: defineSetting(
    value(
      'yurt-tunnel-server-address',
      'HOST:PORT at which edge nodes reach the tunnel server',
      orEmpty(HOST_AND_PORT),
    ),
    '',
    {
      shownDefault: 'its NodePort',
      recover: (objects) => flagValuesOf(podOf(objects, TUNNEL_AGENT), '--tunnelserver-addr')[0],
    },
  ),
  tolerations: defineSetting(
    repeated(
      'toleration',
      "A taint that the components on cloud nodes tolerate, as KEY[=VALUE][:EFFECT]; repeatable. '' clears those recorded",
      TOLERATION,
    ),
    [],
    { recover: (objects) => addedTolerations(podOf(objects, ({ kind }) => kind === 'Deployment')) },
  ),
  cacheAgents: defineSetting(
    list('cache-agents', 'More User-Agents whose API replies the hub keeps for offline use', AGENT),
    [],
    {
      shownDefault: 'those of Calico or Cilium, if found',
      recover: (objects) => agentsIn(agentsOf(objects.find(({ metadata }) => metadata.name === HUB_CONFIG))),
    },
  ),
};

export const COMPONENT_FLAGS = { ...IMAGE_SETTINGS, ...IMAGE_FLAGS, ...COMPONENT_SETTINGS };
