import { isCloudVolume, isKeptOffEdge } from '../addons/volumes.js';
import { readGuardCertificate, RENEW_WITHIN_MS } from '../cluster/guard-certificate.js';
import { unlessStatus } from '../kube/api-error.js';
import type { PersistentVolume } from '../kube/types.js';
import { sample } from '../text.js';
import type { Check, Finding } from './check.js';
import type { ConvertedInput } from './components.js';

export const volumesCheck: Check<ConvertedInput> = {
  name: 'cloud-volumes',
  title: 'no cloud disk can draw a pod to an edge node',
  async test({ reader, inventory: { settings } }) {
    const unguarded = (volume: PersistentVolume): string | undefined =>
      isCloudVolume(volume, settings.cloudDrivers) && !isKeptOffEdge(volume) ? volume.metadata.name : undefined;
    const { items } = await reader.list('/api/v1/persistentvolumes', {}, unguarded);
    const certificate = settings.volumeGuard ? await unlessStatus(readGuardCertificate(reader), 403) : undefined;
    const leftMs = (certificate?.expiresAt ?? Infinity) - reader.serverNow();

    const volumes: Finding = {
      severity: 'warning',
      message: `nothing keeps these volumes off the edge nodes: ${sample(items)}`,
      remedy: settings.volumeGuard
        ? 'One with no node affinity gets it at its next update, as by `kubectl annotate`. For the others, give their pods the node selector openyurt.io/is-edge-worker=false.'
        : 'Run `yurtctl convert --volume-guard`.',
    };
    const expiry: Finding = {
      severity: leftMs > 0 ? 'warning' : 'error',
      message: `the volume guard's certificate ${leftMs > 0 ? 'is about to expire' : 'has expired, so new volumes pass unguarded'}`,
      remedy: 'Run `yurtctl convert` to renew it.',
    };
    return [...(items.length > 0 ? [volumes] : []), ...(leftMs < RENEW_WITHIN_MS ? [expiry] : [])];
  },
};
