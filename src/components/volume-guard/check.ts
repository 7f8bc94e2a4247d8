import type { Check, Finding } from '../../checks/check.js';
import { certificateFinding } from '../../checks/own-webhooks.js';
import type { ConvertedInput } from '../../commands/check/components.js';
import type { PersistentVolume } from '../../kube/types.js';
import { VOLUME_GUARD } from '../../releases/keys.js';
import { sample } from '../../text.js';
import { isCloudVolume, isKeptOffEdge } from './volumes.js';

export const volumesCheck: Check<ConvertedInput> = {
  name: 'cloud-volumes',
  title: 'no cloud disk can draw a pod to an edge node',
  async test(input) {
    const { reader, inventory, mend } = input;
    const { settings } = inventory;
    const unguarded = (volume: PersistentVolume): string | undefined =>
      isCloudVolume(volume, settings.cloudDrivers) && !isKeptOffEdge(volume) ? volume.metadata.name : undefined;
    const { items } = await reader.list('/api/v1/persistentvolumes', {}, unguarded);

    const volumes: Finding = {
      severity: 'warning',
      message: `nothing keeps these volumes off the edge nodes: ${sample(items)}`,
      remedy: settings.volumeGuard
        ? 'One with no node affinity gets it at its next update, as by `kubectl annotate`. For the others, give their pods the node selector openyurt.io/is-edge-worker=false.'
        : 'Install the volume guard:',
      command: settings.volumeGuard ? undefined : mend('--volume-guard'),
    };
    const words = { whose: "the volume guard's", harm: 'new volumes pass unguarded' };
    return [
      items.length > 0 ? volumes : undefined,
      settings.volumeGuard ? await certificateFinding(input, VOLUME_GUARD, words) : undefined,
    ];
  },
};
