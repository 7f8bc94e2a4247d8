import type { Check, Finding } from '../../findings/check.js';
import { toggle } from '../../flags/flag.js';
import type { ObjectRef, PersistentVolume } from '../../kube/types.js';
import { flagValuesOf, podOf } from '../../settings/recovery.js';
import { defineSetting } from '../../settings/setting.js';
import { shortList } from '../../text.js';
import { type CheckInput, component, type SettingsWith } from '../component.js';
import { certificateFinding, ownWebhook } from '../webhooks/own-webhook.js';
import { GUARD_FLAGS } from './review.js';
import { isCloudVolume, isKeptOffEdge } from './volumes.js';

const VOLUME_GUARD = 'yurtctl-volume-guard';

const OWN_SETTINGS = {
  volumeGuard: defineSetting(toggle('volume-guard', 'Keep pods that need a cloud disk off the edge nodes'), false, {
    recover: (objects) => podOf(objects, VOLUME_GUARD) !== undefined,
  }),
  cloudDrivers: defineSetting(GUARD_FLAGS.cloudDrivers, [], {
    recover: (objects) => flagValuesOf(podOf(objects, VOLUME_GUARD), '--cloud-drivers')[0]?.split(',').filter(Boolean),
  }),
};
type GuardSettings = SettingsWith<typeof OWN_SETTINGS>;

const volumesCheck: Check<CheckInput<GuardSettings>> = {
  name: 'cloud-volumes',
  title: 'no cloud disk can draw a pod to an edge node',
  problem: 'cloud disks may draw pods to edge nodes',
  async test(input) {
    const { reader, settings, repairCommand } = input;
    const unguarded = (volume: PersistentVolume): string | undefined =>
      isCloudVolume(volume, settings.cloudDrivers) && !isKeptOffEdge(volume) ? volume.metadata.name : undefined;
    const { items } = await reader.list('/api/v1/persistentvolumes', {}, unguarded);

    const volumes: Finding = {
      severity: 'warning',
      message: `nothing keeps these volumes off the edge nodes: ${shortList(items)}`,
      remedy: settings.volumeGuard
        ? 'One with no node affinity gets it at its next update, as by `kubectl annotate`. For the others, give their pods the node selector openyurt.io/is-edge-worker=false.'
        : 'Install the volume guard:',
      command: settings.volumeGuard ? undefined : repairCommand('--volume-guard'),
    };
    const words = { whose: "the volume guard's", harm: 'new volumes pass unguarded' };
    return [
      items.length > 0 ? volumes : undefined,
      settings.volumeGuard ? await certificateFinding(input, VOLUME_GUARD, words) : undefined,
    ];
  },
};

/** Whether the object holds part of the guard's Secret, so that only someone who may read Secrets can compare it. */
export const holdsGuardCertificate = ({ kind, name }: ObjectRef): boolean =>
  name === VOLUME_GUARD && kind.startsWith('Mutating');

export const volumeGuard = component({
  rank: 50,
  settings: OWN_SETTINGS,
  isWanted: (settings) => settings.volumeGuard,
  ...ownWebhook<GuardSettings>('volume-guard', {
    values: ({ cloudDrivers }) => ({ driversArg: `--cloud-drivers=${cloudDrivers.join()}` }),
  }),
  warnings: ({ settings }) => [
    settings.cloudDrivers.length > 0 &&
      !settings.volumeGuard &&
      '--cloud-drivers has no effect without --volume-guard.',
  ],
  checks: { Cluster: [volumesCheck] },
});
