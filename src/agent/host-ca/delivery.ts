import { X509Certificate } from 'node:crypto';
import { uptime } from 'node:os';
import * as v from 'valibot';
import { type HostNetworkProcess, namesIn } from '../processes.js';
import { StateFile } from '../state-file.js';
import { readText } from '../system.js';

// Kubernetes puts this ConfigMap in every namespace, and in every pod's token volume.
const ROOT_CA = 'kube-root-ca.crt';
const CONFIG_MAPS = /^\/api\/v1\/namespaces\/[^/]+\/configmaps(?:\/([^/]+))?$/;
const TICKS_IN_A_SECOND = 100;

export function asksForRootCa(path: string, query: URLSearchParams): boolean {
  const [isRead, name] = CONFIG_MAPS.exec(path) ?? [];
  return isRead !== undefined && (name === ROOT_CA || query.get('fieldSelector') === `metadata.name=${ROOT_CA}`);
}

/**
 * Adds this host's CA to those that its pods trust, as the kubelet reads them. The cluster and the cache never see it.
 */
export class CaDelivery {
  readonly certificate: string;
  /** The uptime of the first delivery in this boot. */
  private readonly stateFile: StateFile<number>;
  private since?: number;

  constructor(
    caPem: string,
    private readonly folders: { kubelet: string; memory: string },
  ) {
    this.certificate = new X509Certificate(caPem).toString();
    this.stateFile = new StateFile(`${folders.memory}/host-ca.json`, v.number());
    this.since = this.stateFile.read();
  }

  /** `json` is a ConfigMap, a list of them or a watch's event. */
  readonly addTo = (json: string): string =>
    JSON.stringify(JSON.parse(json), (key, value: unknown) => {
      if (key !== 'ca.crt' || typeof value !== 'string') return value;
      if (this.since === undefined) this.stateFile.write((this.since = uptime()));
      return `${value.trimEnd()}\n${this.certificate}`;
    });

  isInVolumeOf(pod: string): boolean {
    const volumes = `${this.folders.kubelet}/pods/${pod}/volumes/kubernetes.io~projected`;
    return namesIn(volumes).some((name) => readText(`${volumes}/${name}/ca.crt`)?.includes(this.certificate));
  }

  /** Whether the process started after its pod got the CA. A program reads its CAs only at startup. */
  isReadBy({ pod, startTicks }: Pick<HostNetworkProcess, 'pod' | 'startTicks'>): boolean {
    return startTicks >= (this.since ?? Infinity) * TICKS_IN_A_SECOND && this.isInVolumeOf(pod);
  }
}
