import { type Flags, list, repeated, toggle, value } from '../flags/flag.js';

const cloudDrivers = list('More CSI drivers whose volumes attach only in the cloud');
const noticeHeader = repeated("A header for the notice's URL, as 'NAME: VALUE'; repeatable");

export const WEBHOOK_FLAGS: Flags = {
  'bind-address': value('Address to listen on', { shownDefault: '0.0.0.0' }),
  'secure-port': value('Port to listen on', { shownDefault: '2730' }),
  'tls-cert-file': value('Certificate, read again when it changes'),
  'tls-private-key-file': value('Its key'),
  'cloud-drivers': cloudDrivers,
  initializers: toggle('Also add the initializer pvlabel.kubernetes.io, for Kubernetes up to 1.13'),
};

/** Those that convert can pass on to its DaemonSet. */
export const EVACUATION_FLAGS: Flags = {
  within: value('Time until the node stops', { shownDefault: '2m' }),
  'system-pod-grace-period': value('The last part of that time, kept for system pods', {
    shownDefault: '30s, or half',
  }),
  'exclude-pods': list('Pods to leave, as NAMESPACE/NAME'),
  force: toggle('When time is short, delete the pods that a disruption budget protects'),
  taint: value('The mark, as KEY[=VALUE]:EFFECT', { shownDefault: 'yurtctl.openyurt.io/evacuating:NoSchedule' }),
  annotation: value('Mark the node by setting this annotation to true, and not by a taint'),
};

export const NOTICE_FLAGS: Flags = {
  'on-notice': value("Wait, and evacuate whenever this file exists or this URL gives a notice: true, AWS's or Azure's"),
  'notice-header': { ...noticeHeader, describe: `${noticeHeader.describe}. @FILE reads a secret one` },
};

export const EVACUATE_FLAGS: Flags = {
  ...EVACUATION_FLAGS,
  ...NOTICE_FLAGS,
  undo: toggle("Clear yurtctl's mark"),
  'dry-run': toggle('List the pods, and change nothing'),
};

export const ADD_ON_FLAGS: Flags = {
  'volume-guard': toggle('Keep pods that need a cloud disk off the edge nodes'),
  'cloud-drivers': cloudDrivers,
  'termination-notice': value(
    "Evacuate an edge node whenever this file exists on it, or this URL gives it a notice. '' removes that",
  ),
  'notice-header': noticeHeader,
  'evacuate-arg': repeated(
    "One more flag of evacuate, as --evacuate-arg=--within=5m; repeatable. '' clears those recorded",
  ),
};
